"""The tolerances, with the interpreter made as inexact as NVIDIA's instructions may be."""

import numpy as np
import pytest
import torch

from tests.ops import test_exactness as exactness
from tests.ops.backends import HAS_GPU, Backend

pytest.importorskip("triton")
pytestmark = pytest.mark.skipif(HAS_GPU, reason="tests/ops runs the instructions themselves")

TINY = np.finfo(np.float32).tiny


def ulp(x):
    return np.spacing(np.abs(x).astype(np.float32)).astype(np.float64)


# Each operation, and its error by the PTX manual, from its result.
OPERATIONS = {
    "create_fdiv": (np.divide, ulp),
    "create_exp2": (np.exp2, lambda result: 2 * ulp(result)),
    "create_log2": (np.log2, lambda result: 2.0**-22 * np.maximum(np.abs(result), 1)),
}


def flush(x):
    return np.where(np.abs(x) < TINY, 0, x)


def approximately(function, bound, exact_method):
    """Errors spread evenly up to the bound. As in hardware, equal arguments have equal errors."""

    def method(self, *arguments):
        handle = exact_method(self, *arguments)
        if handle.data.dtype == np.float32:
            result = function(*(flush(x.data).astype(np.float64) for x in arguments))
            scrambled = arguments[-1].data.view(np.uint32) * np.uint32(2654435761)
            error = (bound(result) - ulp(result) / 2) * (scrambled / 2**31 - 1)
            is_special = (result == 0) | ~np.isfinite(error)
            handle.data = flush(np.where(is_special, result, result + error)).astype(np.float32)
        return handle

    return method


@pytest.fixture
def backend(monkeypatch):
    from triton.runtime.interpreter import InterpreterBuilder

    from tests.ops import interpreter

    torch.manual_seed(0)
    interpreter.adapt(monkeypatch)
    for name, operation in OPERATIONS.items():
        method = approximately(*operation, getattr(InterpreterBuilder, name))
        monkeypatch.setattr(InterpreterBuilder, name, method)
    return Backend("triton")


@pytest.mark.parametrize(
    ("check", "arguments"),
    [
        (exactness.test_prediction_losses, ("mse", "mean")),
        (exactness.test_prediction_losses, ("digamma", "sum")),
        (exactness.test_prediction_losses, ("log", "dempster")),
        (exactness.test_kl, ("sum",)),
        (exactness.test_kl, ("dempster",)),
        (exactness.test_consistency, ("entropy",)),
        (exactness.test_consistency, ("conflict",)),
        (exactness.test_gradients_by_logits_of_confident_views, ("mse", "exp")),
        (exactness.test_gradients_by_logits_of_confident_views, ("digamma", "softplus")),
        (exactness.test_dempster_opinion_of_opposed_views, (32, 1e30)),
        (exactness.test_entropy_of_views_that_all_but_agree, ()),
        (exactness.test_entropy_of_many_views_that_nearly_agree, ()),
        (exactness.test_entropy_of_many_opposed_views, (1e6,)),
        (exactness.test_entropy_is_never_negative, ()),
    ],
)
def test_exactness_survives_approximate_instructions(backend, check, arguments):
    check(backend, *arguments)
