"""Finds out, once per device, whether the Triton kernels work on this machine."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from threading import Lock

import torch
from torch import Tensor

from .._evidential.options import LossOptions
from ..reference import evidential

_CAPTURING = "a CUDA graph is being captured before their first use"

_lock = Lock()
_failures: dict[torch.device, str | None] = {}
_reported: set[str] = set()


def triton_failure(device: torch.device) -> str | None:
    """Why the Triton kernels cannot run on a device, or None if they can. It never warns.

    The first call for a device compiles and runs one small kernel, and waits for its result.
    """
    if device in _failures:
        return _failures[device]
    if device.type == "cuda":
        started = torch.cuda.is_initialized()  # if not, the two queries below could raise
        if device.index is None:
            index = torch.cuda.current_device() if started else 0
            return triton_failure(torch.device("cuda", index))
        if started and torch.cuda.is_current_stream_capturing():
            return _CAPTURING  # waiting for the device would end the capture
    # A new thread is free of the caller's tracing, fake tensors, autocast and default device.
    with _lock, ThreadPoolExecutor(1) as thread:
        if device not in _failures:
            error = thread.submit(_try_a_kernel, device).exception()
            _failures[device] = None if error is None else f"{type(error).__name__}: {error}"
    return _failures[device]


def choose_gpu_backend(requested: str, device: torch.device) -> str:
    """Resolve "auto" to Triton where it works. A request for "triton" is met, or raises."""
    failure = triton_failure(device)
    if failure is None or (requested == "triton" and failure == _CAPTURING):
        return "triton"
    message = f"viewfuse's Triton kernels cannot run on {device} ({failure})."
    if requested == "triton":
        raise RuntimeError(f"{message} Use backend='auto' or backend='reference'.")
    with _lock:
        is_news = message not in _reported
        _reported.add(message)
    if is_news:
        warnings.warn(
            f"{message} Plain PyTorch is used instead, which is slower and needs more memory.",
            RuntimeWarning,
            stacklevel=5,
        )
    return "reference"


def _try_a_kernel(device: torch.device) -> None:
    """Raise an error unless a small loss comes out as the reference's does on the CPU."""
    logits = torch.linspace(-3, 4, 18, dtype=torch.float64, device="cpu").view(3, 2, 3)
    target = torch.arange(3, device="cpu")
    weights = (0.5, 0.0, 0.0)
    options = LossOptions(activation="softplus", reduction="none")
    expected = evidential.trusted_loss_rows(
        logits,
        target,
        torch.ones(3, 2, dtype=torch.bool, device="cpu"),
        weights,
        activation=options.activation,
        fusion=options.fusion,
        loss=options.loss,
        consistency=options.consistency,
        average_opinions=options.average_opinions,
        ignore_index=options.ignore_index,
    )
    # PyTorch's own kernels go first, since its errors name an old driver or card best.
    logits = logits.to(device, non_blocking=True).float()

    from ..kernels import _launch

    losses, *_ = _launch.loss_forward(
        logits,
        target.to(device, non_blocking=True),
        None,
        weights,
        options,
        with_gradient=False,
        with_weight_gradient=False,
    )
    actual = _fetch(losses).double()
    if not torch.allclose(actual, expected, rtol=1e-4, atol=1e-6):
        raise RuntimeError(f"a trial gave {actual.tolist()} in place of {expected.tolist()}")


def _fetch(tensor: Tensor) -> Tensor:
    """Copy to the CPU by a wait that `torch.cuda.set_sync_debug_mode` does not refuse."""
    copy = tensor.to("cpu", non_blocking=True)
    if tensor.is_cuda:
        torch.cuda.current_stream(tensor.device).record_event().synchronize()
    return copy
