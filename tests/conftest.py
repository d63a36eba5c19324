import os
from importlib import import_module
from importlib.util import find_spec

# The processes of `pytest -n` share the cores already. torch and BLAS read this as they load.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest

from tests.real_data import data_root, real_data  # noqa: F401

# The tests of input also run after a plain install, which has no PyTorch.
HAS_GPU = find_spec("torch") is not None and import_module("torch").cuda.is_available()

# Triton reads this when it is imported. Its interpreter runs the GPU kernels on CPU tensors.
if not HAS_GPU:
    os.environ.setdefault("TRITON_INTERPRET", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs a GPU")
