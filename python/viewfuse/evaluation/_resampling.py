"""The Bayesian bootstrap over subjects (Rubin, 1981): each draw gives every subject a weight.

Unlike drawing subjects with replacement, it never loses a rare class. A score is a function of
weighted sums, so all the draws take one matrix product.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

N_DRAWS = 1000
ENDS = (0.025, 0.975)
# The time and memory of the draws are bounded by these two, and not by the number of rows.
_MOST_SUBJECTS = 1000
_MOST_THRESHOLDS = 200


class Draws(NamedTuple):
    weights: np.ndarray  # (draws, subjects)
    subjects: np.ndarray  # (N,) each row's column of `weights`

    @classmethod
    def exact(cls, counted: np.ndarray) -> Self:
        """One draw, which is the sample itself: the (N,) rows that are `counted`."""
        return cls(np.array([[0.0, 1.0]]), counted.astype(np.intp))

    @classmethod
    def random(cls, groups: np.ndarray, rng: np.random.Generator) -> Self:
        """From (N,) codes. Many subjects are bundled at random, which keeps a sum's variance."""
        subjects = (rng.permutation(groups.max() + 1) % _MOST_SUBJECTS)[groups]
        return cls(rng.standard_exponential((N_DRAWS, subjects.max() + 1), np.float32), subjects)

    def sums(self, values: np.ndarray, bins: np.ndarray, n_bins: int) -> np.ndarray:
        """(draws, n_bins): the weighted sum of the rows' values in each bin."""
        rows, shape = np.flatnonzero(values), (n_bins, self.weights.shape[1])
        cells = values[rows].astype(self.weights.dtype), (bins[rows], self.subjects[rows])
        return (sparse.csr_array(cells, shape) @ self.weights.T).T

    def areas(self, is_true: np.ndarray, score: np.ndarray) -> np.ndarray:
        """(2, draws): the AUROC and the average precision."""
        cuts = np.unique(-score[is_true])
        if len(self.weights) == 1 or len(cuts) <= _MOST_THRESHOLDS:
            return self._areas_at(cuts, is_true, score)
        # Fewer thresholds show how the areas vary, and the whole sample shows what they leave out.
        few, whole = cuts[:: len(cuts) // _MOST_THRESHOLDS + 1], self.exact(np.ones_like(is_true))
        lost = whole._areas_at(cuts, is_true, score) - whole._areas_at(few, is_true, score)
        return self._areas_at(few, is_true, score) + lost

    def _areas_at(self, cuts: np.ndarray, is_true: np.ndarray, score: np.ndarray) -> np.ndarray:
        # From the highest score down, a bin before each cut and a bin for the ties with it.
        bins = cuts.searchsorted(-score, "left") + cuts.searchsorted(-score, "right")
        true, false = (self.sums(rows, bins, 2 * len(cuts) + 1) for rows in (is_true, ~is_true))
        hits, alarms = true.cumsum(axis=1), false.cumsum(axis=1)
        outranked = (true * (alarms - false / 2)).sum(axis=1) / alarms[:, -1]
        precision = hits / (hits + alarms).clip(min=1e-30)
        return np.stack([hits[:, -1] - outranked, (true * precision).sum(axis=1)]) / hits[:, -1]


def check_class_sizes(truth: np.ndarray, groups: np.ndarray, names: list[Any]) -> None:
    """Each of the (N, C) outputs must be true of two subjects, and false of two."""
    for column, name in zip(truth.T, names, strict=True):
        for value, words in [(1, "with"), (0, "without")]:
            if (count := len(np.unique(groups[column == value]))) < 2:
                raise ValueError(
                    f"An interval needs at least 2 subjects {words} the class {name!r}, but there "
                    f"{'is only 1' if count else 'are none'}. Merge a class that is too small "
                    "with another, or leave out its rows."
                )
