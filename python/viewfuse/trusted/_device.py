"""Where and how the estimators run torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def training_device(setting: str | torch.device) -> torch.device:
    if setting == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if str(setting).partition(":")[0] not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {setting!r}.")
    device = torch.device(setting)
    if not _exists(device):
        raise ValueError(f"device={setting!r}, but torch finds {torch.cuda.device_count()} GPUs.")
    return device


def prediction_device(setting: str | torch.device) -> torch.device:
    """A model may have moved to a machine without the GPU that it was fitted on."""
    device = torch.device("cuda" if setting == "auto" else setting)
    return device if _exists(device) else torch.device("cpu")


@contextmanager
def own_modes(device: torch.device, *, grad: bool) -> Iterator[None]:
    """Set aside any no_grad, inference_mode or autocast that the caller is inside."""
    with (
        torch.inference_mode(not grad),
        torch.set_grad_enabled(grad),
        torch.autocast(device.type, enabled=False),
    ):
        yield


def _exists(device: torch.device) -> bool:
    return device.type == "cpu" or (device.index or 0) < torch.cuda.device_count()
