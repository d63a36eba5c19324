"""Running an operator on one backend, and judging its results."""

import math
from dataclasses import dataclass
from importlib.util import find_spec

import pytest
import torch

from viewfuse import _core

HAS_GPU = torch.cuda.is_available()
TRITON_MARKS = [pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")]
TRITON = pytest.param("triton", marks=TRITON_MARKS + [pytest.mark.gpu] * HAS_GPU)
KERNELS = ["cpp", TRITON]
BACKENDS = [*(f"cpp-{name}" for name in _core.instruction_sets()), TRITON, "reference"]

# For what does not depend on the instruction set.
on_kernels = pytest.mark.parametrize("backend", KERNELS, indirect=True)
on_each_backend = pytest.mark.parametrize("backend", [*KERNELS, "reference"], indirect=True)


@dataclass(frozen=True)
class Backend:
    name: str

    @property
    def device(self):
        return "cuda" if self.name == "triton" and HAS_GPU else "cpu"

    def __call__(self, operator, *arguments, **options):
        """Call the operator on this backend's device. Gradients flow back to the CPU's tensors."""
        moved = {name: self.move(value) for name, value in options.items()}
        result = operator(*map(self.move, arguments), **moved, backend=self.name)
        if isinstance(result, torch.Tensor):
            return result.cpu()
        return type(result)(**{name: field.cpu() for name, field in vars(result).items()})

    def move(self, value):
        return value.to(self.device) if isinstance(value, torch.Tensor) else value

    def with_gradient(self, operator, evidence, *arguments, **options):
        """Return the result, and its gradient under a fixed upstream that is not 1."""
        evidence = evidence.detach().requires_grad_()
        result = self(operator, evidence, *arguments, **options)
        return result.detach(), torch.autograd.grad(result, evidence, upstream_for(result))[0]


REFERENCE = Backend("reference")


def upstream_for(result):
    steps = torch.arange(result.numel(), dtype=result.dtype).reshape(result.shape)
    return 0.5 + steps % 7 / 4


def random_batch(rows, views, classes, *, activation=None, dtype=torch.float32):
    logits = 3 * torch.randn(rows, views, classes, dtype=torch.float64)
    return (logits if activation else logits.exp()).to(dtype), torch.randint(classes, (rows,))


def kl_floor(classes):
    return 1e-6 * classes * math.log(classes)


def assert_values(actual, truth, *, rtol=1e-4, atol=1e-30):
    torch.testing.assert_close(actual.double(), truth.double(), rtol=rtol, atol=atol)


def assert_gradients(actual, truth, *, rtol=1e-4, atol=1e-30):
    """Each entry is judged against the largest of its sample."""
    assert actual.shape == truth.shape
    actual, truth = actual.double().flatten(1), truth.double().flatten(1)
    error, allowed = (actual - truth).abs().amax(1), rtol * truth.abs().amax(1) + atol
    assert (error <= allowed).all(), f"errors reach {(error / allowed).max():.3g} times the limit"
