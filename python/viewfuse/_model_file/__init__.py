"""Model files: JSON and arrays in a ZIP archive, never pickle. See docs/model-files.md."""

from ._archive import is_model_file
from ._estimators import load, notes_of, save, set_notes
from ._replace import replacing

__all__ = ["is_model_file", "load", "notes_of", "replacing", "save", "set_notes"]
