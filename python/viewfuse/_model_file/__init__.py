"""Model files: JSON and arrays in a ZIP archive, never pickle. See docs/model-files.md."""

from .._common.replace import replacing
from ._archive import is_model_file
from ._estimators import load, save

__all__ = ["is_model_file", "load", "replacing", "save"]
