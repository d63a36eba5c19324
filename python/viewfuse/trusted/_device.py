"""Whether a job goes to a GPU. Nothing here imports torch for a job that the CPU will do."""

import re
from importlib.util import find_spec
from typing import Any, TypeAlias

from ._threads import count_threads

Device: TypeAlias = Any  # "auto", "cpu", "cuda" or "cuda:N", or a torch.device

# Loading torch and compiling the kernels takes about ten seconds, in which a CPU thread does about
# this many multiplications. It is an estimate: the GPU path has not been timed.
_PRODUCTS_TO_REPAY_A_GPU = 5e11


def check_device(setting: Device) -> None:
    """Refuse a name that is no device, and a GPU that this machine does not have."""
    if not re.fullmatch(r"auto|(cpu|cuda)(:\d+)?", str(setting)):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {setting!r}.")
    if _names_a_gpu(setting) and _index(setting) >= (count := _count_gpus()):
        raise ValueError(f"device={setting!r}, but torch finds {count} GPUs.")


def choose_gpu(setting: Device, products: float, n_jobs: int | None) -> str | None:
    """The GPU for a fit of so many multiplications, or None for the CPU."""
    if _names_a_gpu(setting):
        return str(setting)
    return choose_gpu_if_large(setting, products, n_jobs)


def choose_gpu_if_large(setting: Device, products: float, n_jobs: int | None) -> str | None:
    """The same for a prediction, whose model may have left the GPU that its setting names."""
    if products < _PRODUCTS_TO_REPAY_A_GPU or str(setting).startswith("cpu"):
        return None
    if products < _PRODUCTS_TO_REPAY_A_GPU * count_threads(n_jobs):
        return None
    if _index(setting) >= _count_gpus():
        return None
    return str(setting) if _names_a_gpu(setting) else "cuda"


def _names_a_gpu(setting: Device) -> bool:
    return str(setting).startswith("cuda")


def _index(setting: Device) -> int:
    return int(str(setting).partition(":")[2] or 0)


def _count_gpus() -> int:
    if find_spec("torch") is None:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
