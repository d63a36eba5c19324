import os

import pytest


@pytest.fixture(scope="session")
def triton_cache(tmp_path_factory):
    """Empty when the run starts, and shared by its processes, so that a kernel compiles once."""
    folder = tmp_path_factory.getbasetemp()
    return str((folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "triton")
