"""Print average precision on multi-label sets, complete and with half of the data hidden.

    python -m bench.multilabel_figures FOLDER --model cisf-rbf --sets emotions scene

FOLDER holds an .npz file per set, with the arrays view0, view1, ... and y. Split k orders the rows
by `default_rng(k).permutation`: the first 70% train, the next 10% validate and the last 20% test.

In the "half" protocol, each view of each row is missing with chance 1/2, but every row keeps one
view. Each training label is also unknown with chance 1/2. The scored rows keep all their labels.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from viewfuse import CISFClassifier, TrustedMultiLabelClassifier
from viewfuse.metrics import ranking_average_precision

N_SPLITS = {"emotions": 5, "scene": 5, "corel5k": 1}
HISTOGRAMS = {"corel5k"}
MODELS = ("trusted", "cisf", "cisf-rbf")


def make_model(name, seed, histograms):
    scaling = {"scaling": "sqrt"} if histograms else {}
    if name == "trusted":
        return TrustedMultiLabelClassifier(random_state=seed, **scaling)
    kernel = "rbf" if name == "cisf-rbf" else "linear"
    return CISFClassifier(kernel=kernel, random_state=seed, **scaling)


class Split(NamedTuple):
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def make_split(n_rows, seed):
    order = np.random.default_rng(seed).permutation(n_rows)
    return Split(*np.split(order, [int(0.7 * n_rows), int(0.8 * n_rows)]))


def hide_half(views, Y, seed):
    """The views and the labels, with NaN in what is hidden."""
    rng = np.random.default_rng([seed, 1])  # a stream apart from the split's
    present = rng.random((len(Y), len(views))) < 0.5
    bare = np.flatnonzero(~present.any(axis=1))
    present[bare, rng.integers(len(views), size=len(bare))] = True
    views = [np.where(present[:, [i]], view, np.nan) for i, view in enumerate(views)]
    return views, np.where(rng.random(Y.shape) < 0.5, Y, np.nan)


def average_precision(model, views, Y, seed, *, half, validation=False):
    """Fit on split `seed`, and score its test rows or its validation rows."""
    split = make_split(len(Y), seed)
    scored = split.validation if validation else split.test
    views, taught = hide_half(views, Y, seed) if half else (views, Y)
    model.fit([view[split.train] for view in views], taught[split.train])
    score = getattr(model, "decision_function", None) or model.predict_proba
    return ranking_average_precision(Y[scored], score([view[scored] for view in views]))


def probability_figures(path):
    """Log loss per known label beside a logistic regression's, and what 90% sets miss.

    Three folds, which keep a file's `groups` whole. Each label's C comes from three inner folds.
    """
    views, Y = read_set(path)
    X, Y, groups = np.hstack(views), Y.astype(float), np.load(path).get("groups")
    groups = np.arange(len(Y)) if groups is None else groups
    ours, rival, sets = np.zeros((3, *Y.shape))
    folds = GroupKFold(3, shuffle=True, random_state=0)
    for train, test in folds.split(X, groups=groups):
        model = TrustedMultiLabelClassifier([view.shape[1] for view in views], random_state=0)
        model.fit(X[train], Y[train], groups=groups[train])
        ours[test], sets[test] = model.predict_proba(X[test]), model.predict_set(X[test])
        scaled = make_pipeline(SimpleImputer(), StandardScaler()).fit(X[train]).transform(X)
        for label, y in enumerate(Y.T):
            rows = train[~np.isnan(y[train])]
            inner = StratifiedGroupKFold(3).split(rows, y[rows], groups[rows])
            search = GridSearchCV(
                LogisticRegression(max_iter=300),
                {"C": np.logspace(-3, 0, 4)},
                scoring=make_scorer(
                    log_loss,
                    response_method="predict_proba",
                    greater_is_better=False,
                    labels=[0, 1],
                ),
                cv=list(inner),
            )
            rival[test, label] = search.fit(scaled[rows], y[rows]).predict_proba(scaled[test])[:, 1]
    known, on = ~np.isnan(Y), Y == 1
    missed = (on * (1 - sets)).sum(axis=1)[on.any(axis=1)] / on.sum(axis=1)[on.any(axis=1)]
    return log_loss(Y[known], ours[known]), log_loss(Y[known], rival[known]), missed.mean()


def read_set(path):
    with np.load(path) as arrays:
        count = sum(name.startswith("view") for name in arrays)
        return [arrays[f"view{i}"] for i in range(count)], arrays["y"]


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", choices=MODELS, default=MODELS[0])
    parser.add_argument("--sets", nargs="+", default=list(N_SPLITS))
    parser.add_argument("--splits", type=int, help="default: 1 for corel5k and 5 for the others")
    parser.add_argument("--validation", action="store_true", help="leave the test rows unseen")
    parser.add_argument("--raw", action="store_true", help="take no square roots of histograms")
    parser.add_argument("--probabilities", action="store_true", help="judge the trusted model's")
    options = parser.parse_args(arguments)

    if options.probabilities:
        for name in options.sets:
            ours, rival, missed = probability_figures(options.folder / f"{name}.npz")
            print(
                f"{name}: log loss {ours:.4f}, logistic regression {rival:.4f}; missed {missed:.3f}"
            )
        return

    print(f"Average precision of {options.model} on the", end=" ")
    print("validation rows" if options.validation else "test rows")
    for name in options.sets:
        views, Y = read_set(options.folder / f"{name}.npz")
        seeds = range(options.splits or N_SPLITS.get(name, 5))
        histograms = name in HISTOGRAMS and not options.raw
        for protocol in ("complete", "half"):
            how = {"half": protocol == "half", "validation": options.validation}
            figures = [
                average_precision(
                    make_model(options.model, seed, histograms), views, Y, seed, **how
                )
                for seed in seeds
            ]
            print(f"{name:<10} {protocol:<9} {np.mean(figures):.3f}", flush=True)


if __name__ == "__main__":
    main()
