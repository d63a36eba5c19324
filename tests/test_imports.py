"""Imports run one way, each layer keeps to its own private names, and light parts stay light."""

import re
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import viewfuse
from tests.import_graph import Package
from tests.manual import ROOT

# A part is a folder or a file at the top of the package. Any part may also import these.
SHARED = {"_common", "_evidential", "_scores"}
INPUT = {"_data", "_targets"}
MAY_IMPORT = {
    "_common": set(),
    "_core": set(),
    "_evidential": {"_core"},
    "_scores": set(),
    "_data": set(),
    "_targets": {"_data"},
    "_estimator": INPUT,
    # The models.
    "linalg": {"_core"},
    "cisf": {"_core", "_estimator", "linalg", "metrics", *INPUT},
    "_features": {"_core", *INPUT},
    "_members": {"_core", "_features", *INPUT},
    "_fusion": {"_core", "_features", *INPUT},
    "_model": {"_core", "_features", "_fusion", "_members", *INPUT},
    "trusted": {
        "_estimator",
        "_features",
        "_fusion",
        "_members",
        "_model",
        "_torch",
        "ops",
        *INPUT,
    },
    "_model_file": {"_estimator", "cisf", "trusted", *INPUT},
    # The operators, and the frameworks.
    "kernels": set(),
    "reference": set(),
    "numpy": set(),
    "jax": {"numpy"},
    "ops": {"_core", "kernels", "reference"},
    "_torch": {"_features", "_fusion", "_members", "_model", "ops", "reference", *INPUT},
    "nn": {"_fusion", "_torch", "ops", *INPUT},
    "onnx": {"_data", "_estimator", "_model", "_torch", "trusted"},
    # Around the models.
    "datasets": {"_data"},
    "metrics": INPUT,
    "evaluation": {"_estimator", "cisf", "metrics", "trusted", *INPUT},
    "plot": {"metrics"},
    "doctor": {"_core", "numpy", "ops", "trusted"},
    "bench": {"doctor", "linalg", "numpy", "ops", "trusted"},
    "cli": {"_model_file", "bench", "cisf", "datasets", "doctor", "evaluation", "plot", "trusted"},
    "__main__": {"cli"},
}


@pytest.fixture(scope="module")
def package():
    """In an editable install, kernels/ lies outside the package."""
    folders = {"viewfuse": Path(viewfuse.__file__).parent, "viewfuse.kernels": ROOT / "kernels"}
    return Package(folders, viewfuse._HOMES)


def test_each_part_imports_only_from_below(package):
    allowed = {part: below | SHARED | {part} for part, below in MAY_IMPORT.items()}
    assert [use for use in package.uses() if use.to_part not in allowed[use.from_part]] == []


def test_the_fusion_knows_nothing_of_members():
    reached = {"_fusion"}
    while more := set().union(*map(MAY_IMPORT.get, reached)) - reached:
        reached |= more
    assert not reached & {"_members", "_torch", "trusted"}


def test_there_is_no_circle(package):
    TopologicalSorter(MAY_IMPORT).prepare()
    TopologicalSorter(package.graph()).prepare()


def test_no_part_reaches_into_another(package):
    """The kernels are the operators' own, and the estimators inherit from `_estimator`."""
    assert [use for use in package.uses() if use.is_private and use.to_part != "kernels"] == []
    assert package.foreign_attributes(heirs={"_estimator": {"cisf", "trusted"}}) == []


def test_the_compiled_core_imports_no_module_of_ours():
    sources = [path for path in (ROOT / "csrc").rglob("*") if path.suffix in (".cpp", ".h")]
    assert len(sources) > 10
    assert [p.name for p in sources if re.search(r'import\("viewfuse', p.read_text("utf-8"))] == []


@pytest.mark.parametrize(
    ("code", "is_private"),
    [
        ("from .high import Model", False),
        ("def f():\n    import pack.high", False),
        ("if TYPE_CHECKING:\n    from . import Model", False),
        ("import pack\npack.high.Model", False),
        ("import pack as p\np.Model", False),
        ("import pack\ngetattr(pack, name)", False),
        ("import_module('pack.high')", False),
        ("from .high import _helper", True),
        ("from .high._inner import Model", True),
    ],
)
def test_every_way_to_another_part_is_seen(code, is_private, tmp_path):
    (tmp_path / "high").mkdir()
    files = {
        "__init__": "",
        "low": f"{code}\nmodel._state",
        "high/__init__": "from ._inner import Model",
        "high/_inner": "from .. import low\nclass Model:\n    _state: int",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text)
    package = Package({"pack": tmp_path}, {"Model": "high"})
    uses = {(use.to_part, use.is_private) for use in package.uses() if use.from_part == "low"}
    assert uses == {("high", is_private)}
    assert package.foreign_attributes(heirs={}) == ["pack.low: _state"]
    with pytest.raises(CycleError):
        TopologicalSorter(package.graph()).prepare()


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
    ("module", "absent", "extra"),
    [
        ("jax", "jax", "jax"),
        ("nn", "torch", "torch"),
        ("onnx", "onnxscript", "onnx"),
        ("onnx", "torch", "onnx"),
        ("ops", "torch", "torch"),
        ("plot", "matplotlib", "plot"),
    ],
)
def test_a_missing_extra_is_named(module, absent, extra):
    script = f"""
import sys
class Absent:
    def find_spec(name, *_):
        if name == {absent!r}:
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent)
import viewfuse.{module}
"""
    run = subprocess.run([sys.executable, "-c", script], text=True, capture_output=True)
    assert f'pip install ".[{extra}]"' in run.stderr
