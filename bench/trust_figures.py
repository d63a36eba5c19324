"""Print TrustedClassifier's accuracy and trust figures on four benchmark sets.

    python -m bench.trust_figures FOLDER

FOLDER holds handwritten.npz, cub.npz, scene15.npz and pie.npz, each with the arrays view0, view1,
... and y. docs/trust.md defines the figures.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bench.experiments.common import logistic_grid
from viewfuse import TrustedClassifier, datasets, stack_views
from viewfuse.metrics import expected_calibration_error

SETS = ("handwritten", "cub", "scene15", "pie")
ACCURACY_SPLITS, TRUST_SPLITS = 5, 3


def split(y, seed, validation):
    """Rows to fit and rows to score. With `validation`, both come from the training rows."""
    train, test = train_test_split(np.arange(len(y)), test_size=0.2, stratify=y, random_state=seed)
    if validation:
        return train_test_split(train, test_size=0.25, stratify=y[train], random_state=seed)
    return train, test


def clean_figures(model, X, y):
    probability = model.predict_proba(X)
    return {
        "accuracy %": 100 * np.mean(model.classes_[probability.argmax(1)] == y),
        "ECE %": 100 * expected_calibration_error(y, probability, n_bins=15, labels=model.classes_),
    }


def trust_figures(model, X, y, deviation, rng):
    """Corrupt every row of X, each in views of its own choosing."""
    views = len(model.view_sizes_)
    view_of_feature = np.repeat(np.arange(views), model.view_sizes_)

    def pick(count):
        return (rng.random((len(y), views)).argsort(1) < count)[:, view_of_feature]

    clean = model.predict_opinion(X)

    def auroc(score, corrupted):
        scores = np.concatenate([score(clean), score(model.predict_opinion(corrupted))])
        return roc_auc_score(np.repeat([0, 1], len(y)), scores)

    noise = pick(views // 2) * deviation * rng.standard_normal(X.shape)
    donors = [rng.choice(np.flatnonzero(y != own)) for own in y]
    swapped = np.where(pick(1), X[donors], X)
    return {
        "AUROC of view u, noise 1": auroc(lambda o: o.view_uncertainty.mean(1), X + noise),
        "AUROC of fused u, noise 2": auroc(lambda o: o.uncertainty, X + 2 * noise),
        "AUROC of fused u, noise 10": auroc(lambda o: o.uncertainty, X + 10 * noise),
        "AUROC of conflict, swapped": auroc(lambda o: o.conflict, swapped),
        "accuracy, swapped": model.score(swapped, y),
        "accuracy, missing": model.score(np.where(pick(1), np.nan, X), y),
    }


def make_model(name, view_sizes, seed):
    if name == "logistic":
        scaled = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        return GridSearchCV(
            scaled, logistic_grid("logisticregression", np.logspace(-3, 2, 6)), cv=3
        )
    if name in ("default", "uncalibrated"):
        calibration = "cv" if name == "default" else None
        return TrustedClassifier(view_sizes, calibration=calibration, random_state=seed)
    return TrustedClassifier.from_preset(name, view_sizes=view_sizes, random_state=seed)


def figures(path, name, validation):
    data = datasets.load(path)
    X, view_sizes = stack_views(data.views)
    rows = []
    for seed in range(ACCURACY_SPLITS):
        train, test = split(data.y, seed, validation)
        model = make_model(name, view_sizes, seed).fit(X[train], data.y[train])
        rows.append(clean_figures(model, X[test], data.y[test]))
        if seed < TRUST_SPLITS and name != "logistic":
            rng = np.random.default_rng(seed)
            rows[-1] |= trust_figures(model, X[test], data.y[test], X[train].std(0), rng)
    return pd.DataFrame(rows).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS, help="stems of .npz files in the folder")
    models = ("default", "uncalibrated", "tmdl-oa", "tmc", "ecml", "logistic")
    parser.add_argument("--model", choices=models, default="default")
    parser.add_argument("--validation", action="store_true", help="leave the test rows unseen")
    args = parser.parse_args()
    table = pd.DataFrame(
        {s: figures(args.folder / f"{s}.npz", args.model, args.validation) for s in args.sets}
    )
    print(table.assign(mean=table.mean(axis=1)).to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
