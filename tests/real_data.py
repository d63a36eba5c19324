"""Fixtures for real data, which is not part of the project."""

import os
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def data_root():
    """The folder of real data: data/*.npz, and files/ with its expected.json."""
    if "VIEWFUSE_DATA" not in os.environ:
        pytest.skip("VIEWFUSE_DATA is not set")
    return Path(os.environ["VIEWFUSE_DATA"])


@pytest.fixture(scope="session")
def real_data(data_root):
    """real_data("emotions") gives (views, y)."""

    def read(name):
        with np.load(data_root / "data" / f"{name}.npz") as arrays:
            return [arrays[f"view{i}"] for i in range(len(arrays) - 1)], arrays["y"]

    return read
