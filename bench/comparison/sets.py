"""The data sets and their splits. docs/comparisons.md gives their sources."""

from typing import NamedTuple

import numpy as np

from viewfuse.evaluation import Split, make_splits

OLDER_SETS = {
    "rosmap": "ROSMAP",
    "gut_cancer": "Gut cancer",
    "gut_infants": "Infants' gut",
    "coronary": "Coronary",
    "prokaryotes": "Prokaryotes",
    "postures": "Postures",
    "tweets": "Tweets",
    "reviews": "Reviews",
    "activities": "Activities",
}
NEWER_SETS = {
    "ibd": "IBD",
    "gastrectomy": "Gastrectomy",
    "alzheimer": "Alzheimer",
    "patchseq": "Patch-seq",
    "infarction": "Infarction",
    "hydraulic": "Hydraulic",
    "shoppers": "Shoppers",
}
FIELD_SETS = NEWER_SETS | OLDER_SETS
BENCHMARKS = {"handwritten": "Handwritten", "cub": "CUB", "scene15": "Scene15", "pie": "PIE"}
SETS = FIELD_SETS | BENCHMARKS
FAMILIES = {
    "newer field sets": NEWER_SETS,
    "older field sets": OLDER_SETS,
    "benchmarks": BENCHMARKS,
}
N_RANDOM_SPLITS = 5


class DataSet(NamedTuple):
    views: list[np.ndarray]
    y: np.ndarray
    groups: np.ndarray | None
    fold: np.ndarray | None  # run k tests on the rows where this is k, and trains on all others

    @classmethod
    def read(cls, path):
        with np.load(path) as arrays:
            views = [arrays[f"view{i}"] for i in range(sum(k.startswith("view") for k in arrays))]
            return cls(views, arrays["y"], arrays.get("groups"), arrays.get("fold"))

    @property
    def X(self):
        return np.hstack(self.views)

    @property
    def view_sizes(self):
        return tuple(view.shape[1] for view in self.views)

    def splits(self, validation=False):
        """With `validation`, a quarter of each split's training rows replaces its test rows."""
        if validation:
            return [self._within(split.train, run) for run, split in enumerate(self.splits())]
        if self.fold is None:
            return make_splits(self.y, groups=self.groups, n_runs=N_RANDOM_SPLITS)
        rows = np.arange(len(self.y))
        return [
            Split(rows[self.fold != run], rows[:0], rows[self.fold == run])
            for run in range(self.fold.max() + 1)
        ]

    def _within(self, rows, seed):
        groups = None if self.groups is None else self.groups[rows]
        (split,) = make_splits(
            self.y[rows], groups=groups, n_runs=1, test_share=0.25, random_state=seed
        )
        return Split(*(rows[part] for part in split))
