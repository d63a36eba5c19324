"""Read multi-view data from files, and corrupt it for experiments."""

from ._dataset import Dataset
from ._load import load
from ._noise import add_noise

__all__ = ["Dataset", "add_noise", "load"]
