"""Predicting with a default TrustedClassifier, on synthetic data of Handwritten's shape."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest

import viewfuse
from bench.test_trusted import SHAPES, problem

FLOOR = "first layers in NumPy"


@cache
def fitted():
    views, y, _ = problem(*SHAPES["Handwritten"])
    X, sizes = viewfuse.stack_views(views)
    return viewfuse.TrustedClassifier(sizes, device="cpu", random_state=0).fit(X, y), X, y


def first_layers(model):
    """The products that no implementation can avoid. It scales nothing, and forms no opinion."""
    ends = np.cumsum([0, *model.view_sizes_])
    members = model._fitted.model.members
    networks = [n for member in members for n in member.networks if len(n.layers) > 1]
    parts = [
        (slice(ends[n.views.start], ends[n.views.stop]), n.layers[0].weights) for n in networks
    ]
    return lambda X: [X[:, columns] @ weights for columns, weights in parts]


def onnx_session(model, path, threads):
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    viewfuse.onnx.export(model, path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options)


@pytest.mark.parametrize("contender", ["viewfuse", FLOOR, "onnxruntime"])
@pytest.mark.parametrize("rows", [1, pytest.param(20_000, marks=pytest.mark.slow)])
def test_predict_opinion(measure, threads, tmp_path, rows, contender):
    model, X, y = fitted()
    chosen = np.arange(rows) % len(y)
    batch = X[chosen]

    def check(found):
        if contender == FLOOR:
            assert [product.shape for product in found] == [(rows, 256)] * 7
        else:
            probability = found.probability if contender == "viewfuse" else found[2]
            assert np.mean(probability.argmax(1) == y[chosen]) > 0.7

    if contender == "onnxruntime":
        session = onnx_session(model, tmp_path / "model.onnx", threads)

        def predict(X):
            return session.run(None, {"X": X})
    elif contender == FLOOR:
        predict = first_layers(model)
    else:
        predict = model.set_params(n_jobs=threads).predict_opinion
    measure(
        lambda: predict(batch),
        group=f"TrustedClassifier: predict_opinion | {rows:,} of Handwritten's rows",
        contender=contender,
        check=check,
        rounds=None if rows == 1 else 7,
    )


@pytest.mark.parametrize("contender", ["viewfuse", "import sklearn.linear_model"])
def test_new_process(measure, tmp_path, contender):
    model, X, _ = fitted()
    script, expected = f"{contender}; print(0)", 0
    if contender == "viewfuse":
        viewfuse.save(model, tmp_path / "model.vf")
        np.save(tmp_path / "row.npy", X[:1])
        script = "import numpy, viewfuse; model = viewfuse.load('model.vf')\n"
        script += "print(*model.predict(numpy.load('row.npy')))"
        expected = model.predict(X[:1])[0]

    def check(printed):
        assert int(printed) == expected

    measure(
        lambda: subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path),
        group="TrustedClassifier: a new process | loads a model and predicts one row",
        contender=contender,
        check=check,
        rounds=7,
    )
