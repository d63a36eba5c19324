"""Every private name of PyTorch that the operators use.

Each one only permits a shortcut. If a release of PyTorch lacks one, its question gets the cautious
answer, and the call takes a slower route through public functions.
"""

import ctypes
from collections.abc import Callable
from operator import attrgetter

import torch
from torch import Tensor
from torch.autograd import forward_ad


def _question(name: str) -> Callable[..., object]:
    try:
        return attrgetter(name)(torch)
    except AttributeError:
        return lambda *_: True


_transforms_active = _question("_C._are_functorch_transforms_active")
_dispatch_modes = _question("_C._len_torch_dispatch_stack")
_saved_tensor_hooks = _question("_C._autograd._top_saved_tensors_default_hooks")
_is_batched = _question("_C._functorch.is_legacy_batchedtensor")
_HAS_DUAL_LEVEL = hasattr(forward_ad, "_current_level")
_HAS_EXPORT_FLAG = hasattr(torch.compiler, "_is_exporting_flag")


def may_be_transformed() -> bool:
    """Whether a transform of torch.func, or forward-mode differentiation, may be under way."""
    return bool(_transforms_active()) or not _HAS_DUAL_LEVEL or forward_ad._current_level >= 0


def may_have_dispatch_mode() -> bool:
    return bool(_dispatch_modes())


def may_have_saved_tensor_hooks() -> bool:
    return _saved_tensor_hooks(False) is not None


def may_be_batched(tensor: Tensor) -> bool:
    """Whether the tensor may be one of the gradients of `is_grads_batched=True`."""
    return bool(_is_batched(tensor))


def is_exporting() -> bool:
    # Older releases of torch.compile take the public function to be always true.
    return torch.compiler._is_exporting_flag if _HAS_EXPORT_FLAG else torch.compiler.is_exporting()


def parallel_for_address() -> int:
    """The address of the parallel loop of PyTorch's thread pool, or 0 if it is not exported."""
    try:
        loop = ctypes.CDLL(torch._C.__file__).torch_parallel_for
    except AttributeError:
        return 0
    return ctypes.cast(loop, ctypes.c_void_p).value or 0
