"""The probe for torch.compile, which runs it while tracing and keeps the answer.

It is a module apart because the decorator imports the compiler, which takes over a second.
"""

import torch

from . import probe


@torch.compiler.assume_constant_result
def choose_gpu_backend(requested: str, device: torch.device) -> str:
    return probe.choose_gpu_backend(requested, device)
