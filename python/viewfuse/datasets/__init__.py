"""Read multi-view data from files, and corrupt it for experiments."""

from ._dataset import Dataset
from ._demo import demo_digits
from ._load import load
from ._matching import load_matching
from ._noise import add_conflict, add_noise, drop_views
from ._sources import files_of

__all__ = [
    "Dataset",
    "add_conflict",
    "add_noise",
    "demo_digits",
    "drop_views",
    "files_of",
    "load",
    "load_matching",
]
