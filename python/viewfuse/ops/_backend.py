"""Which implementation serves a call."""

import os
from collections.abc import Sequence
from functools import cache
from types import ModuleType

import torch
from torch import Tensor

from .._evidential.options import check_choice
from . import _cpp_backend, probe
from . import _torch_internals as internals

LIBRARY = torch.library.Library("viewfuse", "DEF")


def choose_backend(backend: str, device: torch.device) -> str:
    check_choice("backend", backend)
    kind = device.type
    if backend == "cpp" and kind != "cpu":
        raise ValueError(f"backend='cpp' runs on the CPU, but evidence is on {device}.")
    # A registered operator has no rule for torch.func, and would drop a forward-mode tangent.
    if backend == "reference" or internals.may_be_transformed():
        return "reference"
    # An exported program may run on another machine, and by default one without viewfuse.
    if internals.is_exporting():
        return "reference" if backend == "auto" else backend
    if kind == "cuda":
        if torch.compiler.is_dynamo_compiling():
            from ._probe_when_compiling import choose_gpu_backend

            return choose_gpu_backend(backend, device)
        return probe.choose_gpu_backend(backend, device)
    if backend == "auto":
        return "cpp" if kind == "cpu" else "reference"
    return backend


def launchers(backend: str, evidence: Tensor) -> ModuleType:
    """Return the module with loss_forward, loss_backward, opinion_forward and opinion_backward."""
    if backend == "cpp" and evidence.is_cpu:
        return _cpp_backend
    if backend == "triton" and (evidence.is_cuda or os.environ.get("TRITON_INTERPRET") == "1"):
        return _triton_launchers()
    raise ValueError(f"backend={backend!r} cannot run on {evidence.device}: use backend='auto'.")


@cache
def _triton_launchers() -> ModuleType:
    from ..kernels import _launch

    return _launch


def is_plain_eager(tensors: Sequence[Tensor | None]) -> bool:
    """Whether these are ordinary tensors, and nothing traces or transforms the call."""
    if (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or internals.may_be_transformed()
        or internals.may_have_dispatch_mode()
    ):
        return False
    for tensor in tensors:
        if tensor is not None and (type(tensor) is not Tensor or tensor.is_neg()):
            return False
    return True


def can_inspect(tensor: Tensor) -> bool:
    """Whether Python may look at the values without a synchronisation or breaking a trace."""
    return tensor.is_cpu and is_plain_eager([tensor]) and not internals.may_be_batched(tensor)
