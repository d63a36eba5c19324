"""Classify samples that come as several views, and say how far to trust each answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

__all__ = [
    "CISFClassifier",
    "CISFClassifierCV",
    "Opinion",
    "TrustedClassifier",
    "TrustedClassifierCV",
    "TrustedMultiLabelClassifier",
    "is_model_file",
    "load",
    "save",
    "stack_views",
]

# Names load on first use, so that `import viewfuse` costs nothing.
_HOMES = {
    "CISFClassifier": "cisf",
    "CISFClassifierCV": "cisf",
    "Opinion": "_evidential.opinion",
    "TrustedClassifier": "trusted",
    "TrustedClassifierCV": "trusted",
    "TrustedMultiLabelClassifier": "trusted",
    "is_model_file": "_model_file",
    "load": "_model_file",
    "save": "_model_file",
    "stack_views": "_data.columns",
}
_MODULES = (
    "datasets",
    "evaluation",
    "jax",
    "linalg",
    "metrics",
    "nn",
    "numpy",
    "onnx",
    "ops",
    "plot",
)

if TYPE_CHECKING:
    from . import datasets, evaluation, jax, linalg, metrics, nn, numpy, onnx, ops, plot  # noqa: F401
    from ._data.columns import stack_views
    from ._evidential.opinion import Opinion
    from ._model_file import is_model_file, load, save
    from .cisf import CISFClassifier, CISFClassifierCV
    from .trusted import TrustedClassifier, TrustedClassifierCV, TrustedMultiLabelClassifier
else:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(import_module(f".{_HOMES[name]}", __name__), name)
        if name in _MODULES:
            return import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
