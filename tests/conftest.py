import os
from pathlib import Path

import numpy as np
import pytest
import torch

# Triton reads this when it is imported. Its interpreter runs the GPU kernels on CPU tensors.
if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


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
