"""`viewfuse evaluate` without a saved model: fit and score on each of several splits."""

from argparse import Namespace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from tqdm import tqdm

import viewfuse

from .._common.messages import listing
from ..datasets import Dataset
from ..evaluation import Split, find_groups, make_splits, score, view_worth
from ._answers import Answers, trust_flags
from ._data import chosen_rows, describe, labelled_rows, labels_of
from ._models import as_settings, describe_model
from ._output import write_table
from ._plots import draw, save_figures
from ._reading import read
from ._splits_file import read_splits, splits_as_columns
from ._study import (
    Predictions,
    as_lines,
    classes_of,
    describe_copies,
    describe_scores,
    positive_class,
)
from ._terminal import Report
from ._training import build_estimator, check_subjects, fit


def run_protocol(args: Namespace) -> Report:
    if flags := trust_flags(args) + ["--absent-columns"] * bool(args.absent_columns):
        raise ValueError(f"{flags[0]} needs a saved model: put its file before the data.")
    whole = read(args)
    estimator = build_estimator(args, whole)
    usable, left_out = labelled_rows(whole, np.arange(len(whole)))
    data = whole.take(usable)
    check_subjects(data)
    y, together = labels_of(data), find_groups(data.frames, data.groups)
    positive = positive_class(args, classes_of(y))
    protocol, splits = _choose_splits(args, whole, usable, together)
    _check_splits(splits, data, protocol)
    worth = None
    if args.baseline is not None or args.view_worth:  # first, since it checks the baseline
        used = data.take(np.unique(np.concatenate([part for split in splits for part in split])))
        worth = view_worth(
            estimator, used.frames, used.y, groups=used.groups, baseline=args.baseline
        )

    runs, view_accuracy, probabilities, first = [], [], [], None
    for run, split in enumerate(tqdm(splits, unit="run", disable=None)):
        seeded = clone(estimator).set_params(random_state=args.seed + run)
        model, test = (
            fit(seeded, data, split, watch=bool(args.plots) and not run),
            data.take(split.test),
        )
        answers = Answers(model, test.frames, y[split.test])
        chosen = {"chosen": as_settings(model.best_params_)} if args.search else {}
        runs.append({"run": run, **score(model, answers.X, answers.y), **chosen})
        if answers.opinion:
            view_accuracy += answers.view_accuracy()
            probabilities.append(pd.DataFrame(answers.scores, split.test, model.classes_))
        first = first or answers
    assert first is not None
    if args.save_splits:
        in_file = [Split(*(usable[part] for part in split)) for split in splits]
        write_table(args.save_splits, splits_as_columns(in_file, whole))

    scores = pd.DataFrame(runs).drop(columns=["run", "chosen"], errors="ignore")
    held_out = _pooled(probabilities, y, together) if probabilities else None
    report = describe(data, left_out) | describe_copies(data) | describe_model(estimator)
    report |= {
        "protocol": protocol,
        "view_accuracy": _mean_by_view(view_accuracy),
        "runs": runs,
        "scores": scores.mean(skipna=False).to_dict(),
        "standard_deviations": scores.std(skipna=False).to_dict() if len(runs) > 1 else None,
        **describe_scores(first.model, held_out, positive),
    }
    figures: Any = draw(first, held_out, positive, "the first run's test")
    if worth is not None:
        report |= {"baseline": args.baseline, "view_worth": as_lines(worth, "view")}
        figures = chain(figures, (("view_worth", viewfuse.plot.view_worth(w)) for w in [worth]))
    return report | {"plots": args.plots and save_figures(args.plots, figures)}


def _choose_splits(
    args: Namespace, whole: Dataset, usable: np.ndarray, together: np.ndarray | None
) -> tuple[str, list[Split]]:
    """What they are called, and the splits as places among the `usable` rows."""

    def places(rows: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(usable, rows))

    if args.splits:
        splits = read_splits(args.splits, whole)
        if args.rows:
            raise ValueError("--splits already says which rows to use: drop --rows.")
        if (args.runs or 0) > len(splits):
            raise ValueError(f"--runs is {args.runs}, but {args.splits} holds {len(splits)}.")
        return f"the splits of {args.splits}", [Split(*map(places, s)) for s in splits[: args.runs]]
    if whole.test_mask is not None and args.rows is None:
        train, test = (places(chosen_rows(whole, part, part)) for part in ("train", "test"))
        protocol = "the file's own split (--rows all draws the paper's splits from every row)"
        return protocol, [Split(train, train[:0], test)] * (args.runs or 1)
    rows = places(chosen_rows(whole, args.rows, "all"))
    y, groups = labels_of(whole)[usable[rows]], None if together is None else together[rows]
    protocol = "stratified splits of 80/20" if y.ndim == 1 else "random splits of 70/10/20"
    if groups is not None:
        protocol += ", with copies together" if whole.groups is None else ", by group"
    splits = make_splits(y, groups=groups, n_runs=args.runs, random_state=args.seed)
    return protocol, [Split(*(rows[part] for part in split)) for split in splits]


def _check_splits(splits: list[Split], data: Dataset, protocol: str) -> None:
    for split in splits:
        if not (len(split.train) and len(split.test)):
            raise ValueError(f"In {protocol}, no training row or no test row has a label.")
        if data.groups is not None:
            members = pd.Series([group for part in split for group in set(data.groups[part])])
            if parted := sorted(set(members[members.duplicated()])):
                raise ValueError(
                    f"In {protocol}, the groups {listing(parted, 4)} lie in more than one "
                    "part. Use other splits, or drop --groups."
                )


def _pooled(tables: list[pd.DataFrame], y: np.ndarray, groups: np.ndarray | None) -> Predictions:
    """All the runs' answers. Those about one row count as one subject's, and not as new rows."""
    probability = pd.concat(tables)
    if y.ndim == 1:  # a run may have been fitted without a class
        probability = probability.reindex(columns=np.unique(y)).fillna(0)
    rows = probability.index.to_numpy()
    subjects = rows if groups is None else groups[rows]
    return Predictions(y[rows], probability.reset_index(drop=True), subjects)


def _mean_by_view(lines: list[Report]) -> list[Report]:
    table = pd.DataFrame(lines, columns=["view", "accuracy"])
    return as_lines(table.groupby("view", sort=False).mean(), "view")
