"""Turns a NaN result into an error that names its cause. Each function waits for the device."""

from typing import Any

import torch
from torch import Tensor

from .._evidential import causes
from .._evidential.options import LossOptions
from ._inputs import Weights, result_dtype


def is_hunting_nan() -> bool:
    """Whether the call is inside `torch.autograd.detect_anomaly()`."""
    return torch.is_anomaly_enabled() and torch.is_anomaly_check_nan_enabled()


def refuse_bad_values(
    evidence: Tensor,
    target: Tensor | None,
    mask: Tensor | None,
    weights: Weights,
    options: LossOptions,
) -> None:
    """Raise for a bad target or weight and, in anomaly mode, for bad evidence.

    Outside it bad evidence is no error, so that `GradScaler` can skip a step that overflowed.
    """
    task = evidence.shape, _to_numpy(target), _to_numpy(mask)
    causes.refuse_bad_values(*task, [_to_numpy(w) for w in weights], options.ignore_index)
    if is_hunting_nan():
        present = causes.present_views(*task, options.ignore_index)
        values = _to_numpy(evidence.to(result_dtype(evidence)))
        if cause := causes.describe_bad_evidence(values, present, options.activation):
            raise RuntimeError(cause)


def _to_numpy(value: Tensor | float | None) -> Any:
    return value.numpy(force=True) if isinstance(value, Tensor) else value
