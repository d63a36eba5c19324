"""Write small model files in the present format, with what they predict.

    python tests/model_files/make.py tests/model_files/v1

Files that a release has shipped with are never made again: a new format gets a new folder.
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


def fitted_models():
    small = {"hidden_layer_sizes": (4,), "max_epochs": 30, "batch_size": 20, "random_state": 0}
    rbf = {"kernel": "rbf", "n_components": 8, "random_state": 0}
    folds = KFold(2, shuffle=True, random_state=0)
    return {
        "cisf_linear": CISFClassifier(SIZES).fit(X, Y),
        "cisf_rbf": CISFClassifier(SIZES, **rbf).fit(X, y),
        "cisf_rbf_sparse": CISFClassifier(SIZES, **rbf).fit(sparse.csr_array(X), Y),
        "cisf_partial": CISFClassifier(SIZES).partial_fit(X, y == "ash", classes=[False, True]),
        "cisf_preset": CISFClassifier.from_preset("cisf", view_sizes=SIZES).fit(X, Y),
        "cisf_cv": CISFClassifierCV(SIZES, param_grid={"eta": [0.5, 2]}, cv=folds).fit(X, Y),
        "trusted": TrustedClassifier(SIZES, class_weight={0: 2, 1: 1, 2: 1}, **small).fit(
            X, codes[:60]
        ),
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


def answers(model):
    found = {"predict": model.predict(NEW).tolist()}
    if hasattr(model, "decision_function"):
        return found | {"decision_function": model.decision_function(NEW).tolist()}
    opinion = model.predict_opinion(NEW)
    fields = ("probability", "uncertainty", "conflict")
    return found | {"opinion": {name: getattr(opinion, name).tolist() for name in fields}}


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(exist_ok=True)
    models = fitted_models()
    for name, model in models.items():
        viewfuse.save(model, target / f"{name}.vf")
    fit_at_the_command_line(target / "command_line.vf")
    models["command_line"] = viewfuse.load(target / "command_line.vf")
    for name, model in models.items():
        expected = {"X": NEW.tolist(), **answers(model)}
        (target / f"{name}.json").write_text(json.dumps(expected) + "\n")
