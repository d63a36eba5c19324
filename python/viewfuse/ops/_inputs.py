"""Checks on the operators' tensors, and the layouts that the kernels take."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._evidential.options import WEIGHT_NAMES, check_shapes

Weights = tuple[Tensor | float, ...]  # in the order of WEIGHT_NAMES

_FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


def result_dtype(evidence: Tensor) -> torch.dtype:
    return torch.float64 if evidence.dtype == torch.float64 else torch.float32


def check_inputs(
    evidence: Tensor,
    target: Tensor | None,
    mask: Tensor | None,
    weights: Sequence[Tensor | float] = (),
) -> tuple[Tensor | None, Weights]:
    """Return a bool mask, and the weights as floats or as tensors of the result dtype."""
    check_tensor("evidence", evidence, evidence)
    if evidence.dtype not in _FLOATS:
        raise TypeError(f"evidence must have one of the dtypes {_FLOATS}, got {evidence.dtype}.")
    if target is not None:
        check_tensor("target", target, evidence)
        if target.is_complex():
            raise TypeError(f"target must be class indices or probabilities, got {target.dtype}.")
    if mask is not None:
        check_tensor("mask", mask, evidence)
        if mask.is_floating_point() or mask.is_complex():
            raise TypeError(f"mask must be boolean, True for a present view, got {mask.dtype}.")
        mask = mask.bool()
    checked = list(weights)
    for i, weight in enumerate(weights):
        if type(weight) is float:
            continue
        if isinstance(weight, Tensor):
            check_tensor(WEIGHT_NAMES[i], weight, evidence)
            checked[i] = weight.to(result_dtype(evidence))
        else:
            checked[i] = float(weight)
    check_shapes(evidence, target, mask, checked, target is not None and target.is_floating_point())
    return mask, tuple(checked)


def as_view_weight(values: Tensor | Sequence[float], evidence: Tensor) -> Tensor:
    """Plain numbers go to the evidence's device. A tensor must be there already."""
    if not isinstance(values, Tensor):
        check_tensor("evidence", evidence, evidence)
        return torch.tensor(values, dtype=result_dtype(evidence), device=evidence.device)
    return values.contiguous()


def check_tensor(name: str, value: Tensor, evidence: Tensor) -> None:
    if not isinstance(value, Tensor):
        hint = " Join a list of views with torch.stack(views, dim=1)." if name == "evidence" else ""
        raise TypeError(f"{name} must be a torch.Tensor, got {type(value).__name__}.{hint}")
    if value is not evidence and value.device != evidence.device:
        raise ValueError(f"{name} is on {value.device}, but evidence is on {evidence.device}.")


def adjacent_classes(evidence: Tensor) -> Tensor:
    """The kernels follow any stride over samples and views, but not over classes."""
    return evidence if evidence.stride(2) == 1 else evidence.contiguous()


def contiguous(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()
