"""Read multi-view data from files, and corrupt it for experiments."""

from ._noise import add_noise

__all__ = ["add_noise"]
