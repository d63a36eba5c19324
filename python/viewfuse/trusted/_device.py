"""Where the networks train: on the C++ engine or, if the user asks, through torch on a GPU."""

import re
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from .._common.extras import needs_extra
from .._common.messages import warn
from .._common.progress import counter
from .._members.job import Job, Progress
from .._members.settings import NetworkSettings
from .._members.training import train_on_engine


def check_device(setting: Any) -> None:
    """Refuse a name that is no device, and a GPU that this machine lacks or cannot use."""
    if not re.fullmatch(r"auto|(cpu|cuda)(:\d+)?", str(setting)):
        raise ValueError(f"device must be 'cpu', 'auto', 'cuda' or 'cuda:N', got {setting!r}.")
    if str(setting).startswith("cuda") and (failure := _failure(str(setting))):
        raise ValueError(f"device={setting!r}, but {failure}. Use device='cpu'.")


def train(jobs: Sequence[Job], settings: NetworkSettings) -> list[Progress]:
    """The setting "auto" takes a GPU if the kernels run on it, and the job fits its memory."""
    device, n_epochs = str(settings.device), sum(job.recipe.n_epochs for job in jobs)
    is_auto = device == "auto"
    with counter(n_epochs, "epoch", settings.verbose) as count_epoch:
        if device.startswith("cuda") or (is_auto and _has_usable_gpu()):
            from torch import OutOfMemoryError

            from .._torch.stacks import train_stacks

            try:
                return train_stacks(jobs, "cuda" if is_auto else device, count_epoch)
            except OutOfMemoryError:
                if not is_auto:
                    raise
            warn("The GPU ran out of memory. The fit starts again on the CPU.", RuntimeWarning)
        return train_on_engine(jobs, settings.n_jobs, count_epoch)


def _has_usable_gpu() -> bool:
    if not find_spec("torch"):
        return False
    import torch

    failure = _failure("cuda")
    if failure and torch.cuda.device_count():
        warn(f"There is a GPU, but {failure}. The CPU is used instead.", RuntimeWarning)
    return not failure


def _failure(gpu: str) -> str | None:
    with needs_extra("torch"):
        import torch

    from ..ops.probe import triton_failure

    # The count includes a card whose driver is too old, so that the probe can name that cause.
    if (torch.device(gpu).index or 0) >= (count := torch.cuda.device_count()):
        return f"torch finds {count} GPUs"
    failure = triton_failure(torch.device(gpu))
    return failure and f"viewfuse's kernels cannot run there ({failure})"
