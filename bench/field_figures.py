"""Print TrustedClassifier's figures on data from the field, beside two standard rivals.

    python -m bench.field_figures FOLDER

FOLDER holds an .npz file per set, with the arrays view0, view1, ..., y, fold and perhaps groups.
Run k tests on the rows whose fold is k, and trains on all others; a fold of -1 is never tested.
docs/trust.md defines the figures.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from viewfuse import TrustedClassifier, stack_views
from viewfuse.metrics import expected_calibration_error

SETS = (
    *("rosmap", "gut_cancer", "gut_infants", "coronary", "prokaryotes"),
    *("postures", "tweets", "reviews", "activities"),
)
RIVALS = ("logistic", "forest")


class FieldSet(NamedTuple):
    X: np.ndarray
    view_sizes: tuple
    y: np.ndarray
    groups: np.ndarray | None
    fold: np.ndarray

    @classmethod
    def read(cls, path):
        with np.load(path) as arrays:
            count = sum(name.startswith("view") for name in arrays)
            X, sizes = stack_views([arrays[f"view{i}"] for i in range(count)])
            return cls(X, sizes, arrays["y"], arrays.get("groups"), arrays["fold"])


def fit_model(name, data, rows, seed):
    X, y, groups = data.X[rows], data.y[rows], None if data.groups is None else data.groups[rows]
    if name == "viewfuse":
        return TrustedClassifier(data.view_sizes, random_state=seed).fit(X, y, groups=groups)
    if name == "forest":
        forest = RandomForestClassifier(200, random_state=seed, n_jobs=-1)
        return make_pipeline(SimpleImputer(), forest).fit(X, y)
    logistic = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(max_iter=1000))
    folds = (StratifiedKFold if groups is None else StratifiedGroupKFold)(
        3, shuffle=True, random_state=seed
    )
    grid = {"logisticregression__C": np.logspace(-3, 1, 5)}
    return GridSearchCV(logistic, grid, scoring="neg_log_loss", cv=folds).fit(X, y, groups=groups)


def figures(name, data, seed):
    """Over the test rows of all runs together."""
    probability, covered = np.zeros((len(data.y), data.y.max() + 1)), np.zeros(len(data.y))
    without_a_view, rng = probability.copy(), np.random.default_rng(seed)
    view_of_column = np.repeat(np.arange(len(data.view_sizes)), data.view_sizes)
    for run in range(data.fold.max() + 1):
        test = data.fold == run
        model = fit_model(name, data, ~test, seed)
        probability[test] = model.predict_proba(data.X[test])
        lost = rng.integers(len(data.view_sizes), size=(test.sum(), 1)) == view_of_column
        without_a_view[test] = model.predict_proba(np.where(lost, np.nan, data.X[test]))
        if name == "viewfuse":
            covered[test] = model.predict_set(data.X[test])[np.arange(test.sum()), data.y[test]]
    tested = data.fold >= 0
    y, probability = data.y[tested], probability[tested]
    return {
        "accuracy %": 100 * np.mean(probability.argmax(1) == y),
        "log loss": -np.log(probability[np.arange(len(y)), y].clip(min=1e-4)).mean(),
        "ECE %": 100 * expected_calibration_error(y, probability),
        "ECE %, a view missing": 100 * expected_calibration_error(y, without_a_view[tested]),
        "coverage %": 100 * covered[tested].mean(),
    }


def compare(path, seed, rivals):
    data = FieldSet.read(path)
    row = figures("viewfuse", data, seed)
    if rivals:
        others = pd.DataFrame([figures(name, data, seed) for name in RIVALS])
        row["rival's accuracy %"] = others["accuracy %"].max()
        row["rival's log loss"] = others["log loss"].min()
        row["lead"] = row["accuracy %"] - row["rival's accuracy %"]
        row["log loss ratio"] = row["log loss"] / row["rival's log loss"]
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS, help="stems of .npz files in the folder")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-rivals", dest="rivals", action="store_false")
    args = parser.parse_args()
    rows = {
        name: compare(args.folder / f"{name}.npz", args.seed, args.rivals) for name in args.sets
    }
    table = pd.DataFrame(rows).T
    means = table.mean()
    if args.rivals:
        means["log loss ratio"] = np.exp(np.log(table["log loss ratio"]).mean())
    table.loc["mean"] = means
    print(table.to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
