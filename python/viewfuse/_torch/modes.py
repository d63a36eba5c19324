"""Settings of the caller that would change our results."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Products in float32, whatever autocast or TF32 the caller has turned on."""
    with torch.autocast(device.type, enabled=False), _without_tf32(device):
        yield


@contextmanager
def _without_tf32(device: torch.device) -> Iterator[None]:
    """The setting belongs to the process, so it is touched only if it is on."""
    matmul = torch.backends.cuda.matmul
    if device.type != "cuda" or torch.compiler.is_compiling() or matmul.fp32_precision != "tf32":
        yield
        return
    matmul.fp32_precision = "ieee"
    try:
        yield
    finally:
        matmul.fp32_precision = "tf32"
