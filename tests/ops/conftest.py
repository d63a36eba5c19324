import os

import pytest
import torch

from tests.ops.backends import BACKENDS, HAS_GPU, Backend
from viewfuse._evidential import cpp

# Without it, deterministic mode refuses a matrix product on a GPU.
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")


@pytest.fixture(params=BACKENDS)
def backend(request, monkeypatch):
    """Each implementation that this machine can run: every C++ build, Triton, the reference."""
    name, _, instruction_set = request.param.partition("-")
    if instruction_set:
        monkeypatch.setattr(cpp, "INSTRUCTION_SET", instruction_set)
    if name == "triton" and not HAS_GPU:
        from tests.ops import interpreter

        interpreter.adapt(monkeypatch)
    return Backend(name)


@pytest.fixture(autouse=True)
def _seeded_and_strict():
    """In deterministic mode torch.empty is filled with NaN, so an unwritten output shows."""
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)
