"""Which implementation serves a call."""

import os
from collections.abc import Sequence
from types import ModuleType

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._options import check_choice
from . import _cpp_backend

LIBRARY = torch.library.Library("viewfuse", "DEF")


def choose_backend(backend: str, device: torch.device) -> str:
    check_choice("backend", backend)
    if backend == "cpp" and device.type != "cpu":
        raise ValueError(f"backend='cpp' runs on the CPU, but evidence is on {device}.")
    # A registered operator has no rule for torch.func, and would drop a forward-mode tangent.
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return "reference"
    if backend != "auto":
        return backend
    # An exported program should run where viewfuse is absent. The flag is read directly, since
    # older releases of torch.compile take torch.compiler.is_exporting() to be always true.
    if torch.compiler._is_exporting_flag:
        return "reference"
    return {"cpu": "cpp", "cuda": "triton"}.get(device.type, "reference")


def launchers(backend: str, evidence: Tensor) -> ModuleType:
    """Return the module with loss_forward, loss_backward, opinion_forward and opinion_backward."""
    if backend == "cpp" and evidence.is_cpu:
        return _cpp_backend
    if backend == "triton" and (evidence.is_cuda or os.environ.get("TRITON_INTERPRET") == "1"):
        from ..kernels import _launch

        return _launch
    raise ValueError(f"backend={backend!r} cannot run on {evidence.device}: use backend='auto'.")


def is_plain_eager(tensors: Sequence[Tensor | None]) -> bool:
    """Whether these are ordinary tensors, and nothing traces or transforms the call."""
    return not (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or any(t is not None and (type(t) is not Tensor or t.is_neg()) for t in tensors)
    )


def has_saved_tensor_hooks() -> bool:
    return torch._C._autograd._top_saved_tensors_default_hooks(False) is not None


def can_inspect(tensor: Tensor) -> bool:
    """Whether Python may look at the values without a synchronisation or breaking a trace."""
    return (
        tensor.is_cpu
        and is_plain_eager([tensor])
        and not torch._C._functorch.is_legacy_batchedtensor(tensor)  # from is_grads_batched=True
    )
