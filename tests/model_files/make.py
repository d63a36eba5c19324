"""Write small model files in the present format, with what they predict.

    python tests/model_files/make.py tests/model_files/v3 [NAME ...]

With names, it writes only those. Files that a release has shipped with are never made again:
a new format gets a new folder.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import KFold

import viewfuse
from viewfuse import CISFClassifier, CISFClassifierCV, TrustedClassifier, TrustedClassifierCV
from viewfuse.cli import main

SIZES = (3, 2)
rng = np.random.default_rng(0)
codes = np.arange(66) % 3
rows = (rng.normal(size=(3, 5))[codes] + rng.normal(size=(66, 5))).round(2)
X, NEW = rows[:60], rows[60:]
NEW[0, 3:] = np.nan  # a missing view
NEW[1, :3] *= 4  # a view far from the training data
y = np.array(["ash", "birch", "cedar"])[codes[:60]]
Y = (X[:, [0, 2, 4]] > 0).astype(int)


def as_frame(rows):
    """With a category and free text, and with the columns in another order than the views'."""
    soil = np.where(rows[:, 0] > 0, "clay", np.where(rows[:, 1] > 0, "sand", None))
    note = np.where(rows[:, 2] > 0, "tall and bare", "short, in leaf")
    return pd.DataFrame(rows, columns=list("abcde")).assign(soil=soil, note=note).iloc[:, ::-1]


def fitted_models():
    small = {"hidden_layer_sizes": (4,), "max_epochs": 30, "batch_size": 20, "random_state": 0}
    rbf = {"kernel": "rbf", "n_components": 8, "random_state": 0}
    named = {"views": {"leaf": ["a", "b", "c", "soil"], "bark": ["d", "e"]}, "text": "note"}
    folds = KFold(2, shuffle=True, random_state=0)
    return {
        "cisf_linear": CISFClassifier(SIZES).fit(X, Y),
        "cisf_rbf": CISFClassifier(SIZES, **rbf).fit(X, y),
        "cisf_rbf_sparse": CISFClassifier(SIZES, **rbf).fit(sparse.csr_array(X), Y),
        "cisf_partial": CISFClassifier(SIZES).partial_fit(X, y == "ash", classes=[False, True]),
        "cisf_preset": CISFClassifier.from_preset("cisf", view_sizes=SIZES).fit(X, Y),
        "cisf_cv": CISFClassifierCV(SIZES, param_grid={"eta": [0.5, 2]}, cv=folds).fit(X, Y),
        "cisf_frame": CISFClassifier(**named).fit(as_frame(X), y),
        "trusted_frame": TrustedClassifier(**named, **small).fit(as_frame(X), y),
        "trusted": TrustedClassifier(SIZES, class_weight={0: 2, 1: 1, 2: 1}, **small).fit(
            X, codes[:60]
        ),
        "trusted_labels": viewfuse.TrustedMultiLabelClassifier(
            SIZES, threshold="macro", **small
        ).fit(X, Y),
        "trusted_panel_frame": TrustedClassifier(**named, panel_size=3, **small).fit(
            as_frame(X), y
        ),
        "trusted_calibrated": TrustedClassifier(SIZES, scaling={"view1": "capped"}, **small)
        .fit(X[:40], y[:40])
        .calibrate(X[40:], y[40:]),
        "trusted_preset": TrustedClassifier.from_preset("tmc", view_sizes=SIZES, **small).fit(X, y),
        "trusted_cv": TrustedClassifierCV(SIZES, learning_rates=(0.01, 0.02), cv=2, **small).fit(
            X, y
        ),
    }


def fit_at_the_command_line(path):
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "trees.csv")
        pd.DataFrame(X, columns=list("abcde")).assign(tree=y).to_csv(table, index=False)
        flags = "--view leaf=a,b,c --view bark=d,e --set hidden_layer_sizes=4 --device cpu"
        if main(["fit", str(table), "-o", str(path), *flags.split()]):
            raise SystemExit(1)


def answers(model, rows):
    found = {"predict": model.predict(rows).tolist()}
    if hasattr(model, "decision_function"):
        return found | {"decision_function": model.decision_function(rows).tolist()}
    opinion = model.predict_opinion(rows)
    if model.has_typicality_:
        found["typicality"] = model.typicality(rows).tolist()
        found["predict_set"] = model.predict_set(rows).tolist()
    fields = ("probability", "uncertainty", "conflict")
    return found | {"opinion": {name: getattr(opinion, name).tolist() for name in fields}}


if __name__ == "__main__":
    target, models = Path(sys.argv[1]), fitted_models()
    target.mkdir(exist_ok=True)
    for name in sys.argv[2:] or [*models, "command_line"]:
        path = target / f"{name}.vf"
        if name == "command_line":
            fit_at_the_command_line(path)
        else:
            viewfuse.save(models[name], path)
        new = as_frame(NEW) if name.endswith("_frame") else NEW
        given = {"frame": new.to_dict("list")} if name.endswith("_frame") else {"X": NEW.tolist()}
        expected = given | answers(models.get(name) or viewfuse.load(path), new)
        path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
