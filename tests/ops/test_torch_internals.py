"""A release of PyTorch may drop any of its private names."""

import ctypes
import importlib
import re
from pathlib import Path

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from tests.ops.backends import assert_gradients, assert_values, random_batch
from viewfuse import ops
from viewfuse.ops import _torch_internals as internals

PRIVATE_NAMES = [
    "torch._C._are_functorch_transforms_active",
    "torch._C._len_torch_dispatch_stack",
    "torch._C._autograd._top_saved_tensors_default_hooks",
    "torch._C._functorch.is_legacy_batchedtensor",
    "torch.autograd.forward_ad._current_level",
    "torch.compiler._is_exporting_flag",
]


@pytest.fixture(params=PRIVATE_NAMES)
def _one_name_missing(request):
    """PyTorch itself needs the name, so it is absent only while viewfuse looks for it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(request.param)
        importlib.reload(internals)
    yield
    importlib.reload(internals)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")  # inside torch's forward mode
@pytest.mark.usefixtures("_one_name_missing")
def test_a_missing_name_changes_no_result():
    evidence, target = random_batch(4, 3, 5, dtype=torch.float64)

    def loss(x, backend="auto"):
        return ops.trusted_loss(x, target, consistency_weight=1, backend=backend)

    truth = torch.func.grad(loss)(evidence, "reference")
    assert_gradients(torch.func.grad(loss)(evidence), truth)
    assert_gradients(torch.autograd.functional.jacobian(loss, evidence, vectorize=True), truth)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(loss(forward_ad.make_dual(evidence, truth))).tangent
    assert_values(tangent, truth.square().sum())
    evidence.requires_grad_()
    for value in (loss(evidence), checkpoint(loss, evidence, use_reentrant=False)):
        assert_gradients(*torch.autograd.grad(value, evidence), truth)


def test_a_missing_thread_pool_is_no_error(monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", lambda path: object())
    assert internals.parallel_for_address() == 0


def test_no_other_module_of_ops_uses_a_private_name():
    private = re.compile(r"\b(?:torch|forward_ad)(?:\.\w+)*\._[a-zA-Z]")
    sources = Path(ops.__file__).parent.glob("*.py")
    users = [path.name for path in sources if private.search(path.read_text("utf-8"))]
    assert users == ["_torch_internals.py"]
