"""Imports run one way, and the light parts of the package stay light."""

import shutil
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

import viewfuse

SHARED = {"_extras", "_messages", "_names", "_opinion", "_options", "_presets", "_sklearn"}
INPUT = {"_columns", "_views"}
ESTIMATOR = {"_estimator", "_schema", *INPUT}
MAY_IMPORT = {
    "__main__": {"cli"},
    "cli": {
        "_model_file",
        "cisf",
        "datasets",
        "doctor",
        "evaluation",
        "plot",
        "trusted",
        *ESTIMATOR,
    },
    "doctor": {"_core", "_cpp", "numpy", "ops", "trusted"},
    "evaluation": {"metrics", *ESTIMATOR},
    "_model_file": set(),  # it imports an estimator by the name in the file
    "trusted": {"_core", "_cpp", "metrics", "ops", "reference", *ESTIMATOR},
    "onnx": {"_model_file", "_schema", "trusted"},
    "nn": {"ops", "trusted"},
    "ops": {"_core", "_cpp", "kernels", "reference"},
    "cisf": {"_core", "linalg", "metrics", *ESTIMATOR},
    "_estimator": {"_schema", *INPUT},
    **dict.fromkeys(["_schema", "datasets"], INPUT),
    "metrics": {"_estimator"},
    "_columns": {"_views"},
    "linalg": {"_core"},
    "jax": {"numpy"},
    "numpy": {"_cpp"},
    "_cpp": {"_core"},
    **dict.fromkeys(["_views", "kernels", "plot", "reference"], frozenset()),
    **dict.fromkeys(SHARED, frozenset()),
}


def test_import_directions(tmp_path, monkeypatch):
    # grimp passes over a folder without __init__.py, so it reads a copy that has one.
    shutil.copytree(Path(viewfuse.__file__).parent, tmp_path / "staged")
    kernels = Path(__file__).parents[1] / "kernels"  # outside the package, in an editable install
    shutil.copytree(kernels, tmp_path / "staged" / "kernels", dirs_exist_ok=True)
    (tmp_path / "staged" / "kernels" / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    graph = grimp.build_graph("staged", exclude_type_checking_imports=True, cache_dir=None)
    parts = {module: module.split(".")[1] for module in graph.modules - {"staged"}}
    assert set(parts.values()) == set(MAY_IMPORT)
    for module, part in parts.items():
        imported = graph.find_modules_directly_imported_by(module) - {"staged"}
        assert {parts[name] for name in imported} <= MAY_IMPORT[part] | SHARED | {part}, module


HEAVY = {"torch", "triton", "matplotlib", "jax", "dask", "polars", "sklearn"}


@pytest.mark.parametrize(
    ("code", "loaded"),
    [
        ("pass", set()),
        ("import viewfuse.cli", set()),
        ("viewfuse.numpy.trusted_loss_and_grad([[[1, 2]]], [0], consistency_weight=1)", set()),
        ("viewfuse.jax.trusted_loss([[[1, 2]]], [0], consistency_weight=1)", {"jax"}),
        ("viewfuse.ops.accumulate_evidence(sys.modules['torch'].ones(1, 2, 3))", {"torch"}),
        (
            "viewfuse.datasets, viewfuse.evaluation, viewfuse.metrics;"
            "import viewfuse.reference.cisf;"
            "model = viewfuse.CISFClassifier().fit([[0], [1], [2], [3]], [0, 0, 1, 1]);"
            "viewfuse.save(model, 'model'); viewfuse.load('model').predict([[0]])",
            {"sklearn"},
        ),
        (
            "import numpy as np; X = np.random.default_rng(0).random((90, 4)); y = X[:, 0] > 0.5;"
            "model = viewfuse.TrustedClassifierCV((2, 2), cv=2, max_epochs=9);"
            "viewfuse.save(model.fit(X, y), 'model');"
            "model = viewfuse.load('model'); model.predict_opinion(np.tile(X, (200, 1)));"
            "model.predict_set(X), model.check_views(X), model.explain(X)",
            {"sklearn"},
        ),
    ],
)
def test_only_what_is_used_is_loaded(code, loaded, tmp_path):
    script = f"import sys, viewfuse; {code}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=tmp_path)
    assert HEAVY & set(modules.split()) == loaded


@pytest.mark.parametrize(
    ("module", "package"), [("jax", "jax"), ("onnx", "onnxscript"), ("plot", "matplotlib")]
)
def test_a_missing_extra_is_named(module, package):
    script = f"import sys; sys.modules['{package}'] = None; import viewfuse.{module}"
    run = subprocess.run([sys.executable, "-c", script], text=True, capture_output=True)
    assert f'pip install ".[{module}]"' in run.stderr
