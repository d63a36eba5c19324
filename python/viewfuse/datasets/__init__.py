"""Read multi-view data from files, and corrupt it for experiments."""

from ._dataset import Dataset
from ._demo import demo_digits
from ._load import load
from ._noise import add_conflict, add_noise, drop_views

__all__ = ["Dataset", "add_conflict", "add_noise", "demo_digits", "drop_views", "load"]
