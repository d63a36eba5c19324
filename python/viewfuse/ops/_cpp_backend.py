"""Launchers of the C++ kernels. `viewfuse.kernels._launch` has the same four for Triton.

Evidence has stride 1 over classes. The terms' weights and a loss's upstream gradient have any
stride, and every other tensor is contiguous. All floats but the evidence and its gradient have the
result dtype.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .. import _core
from .._evidential import cpp
from .._evidential.options import TERM_COUNT, LossOptions, weight_columns
from ._inputs import Weights, result_dtype
from ._nan import refuse_bad_values
from ._thread_pool import pool_address


def loss_forward(
    evidence: Tensor,
    target: Tensor | None,
    mask: Tensor | None,
    weights: Weights,
    options: LossOptions,
    *,
    with_gradient: bool,
    with_weight_gradient: bool,
    gradient_scale: float = 1.0,
) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None]:
    """Return the reduced loss, the count () of rows not ignored, and two optional gradients.

    Both are of each row's own loss: by the evidence (N, V, K), times `gradient_scale`, and by the
    weights (N, `weight_columns`).
    """
    rows, dtype = evidence.shape[0], result_dtype(evidence)
    losses = evidence.new_empty(rows, dtype=dtype) if options.reduction == "none" else None
    gradient = evidence.new_empty(evidence.shape) if with_gradient else None
    weight_gradient = None
    if with_weight_gradient:
        columns = weight_columns(weights, evidence.shape[1])
        weight_gradient = evidence.new_empty((rows, columns), dtype=dtype)
    total, count = cpp.run_loss(
        *_loss_inputs(evidence, target, mask, weights, options),
        upstream=_row_values(gradient_scale),
        losses=_address(losses),
        gradient=_address(gradient),
        weight_gradient=_address(weight_gradient),
    )
    if math.isnan(total):
        refuse_bad_values(evidence, target, mask, weights, options)
    if options.reduction == "mean":
        total = total / count if count else math.nan
    loss = _scalar(total, dtype) if losses is None else losses
    return loss, _scalar(count, dtype), gradient, weight_gradient


def loss_backward(
    upstream: Tensor,
    count: Tensor | None,
    evidence: Tensor,
    target: Tensor | None,
    mask: Tensor | None,
    weights: Weights,
    options: LossOptions,
) -> Tensor:
    """Return each row's gradient times `upstream`, () or (N,), and over `count` if it is given."""
    if count is not None:
        upstream = upstream / count.clamp(min=1)
    gradient = evidence.new_empty(evidence.shape)
    cpp.run_loss(
        *_loss_inputs(evidence, target, mask, weights, options),
        upstream=_row_values(upstream),
        gradient=gradient.data_ptr(),
    )
    return gradient


def opinion_forward(
    evidence: Tensor,
    mask: Tensor | None,
    activation: str | None,
    fusion: str,
    fields: Sequence[Tensor | None],
) -> None:
    """Fill those of the six fields that are given, in the order of the reference's."""
    batch = _batch(evidence, mask, activation, fusion)
    _core.evidential_opinion(batch, [_address(field) for field in fields], 0)


def opinion_backward(
    evidence: Tensor,
    mask: Tensor | None,
    activation: str | None,
    fusion: str,
    upstream: Sequence[Tensor | None],
) -> Tensor:
    """Return the evidence's gradient, from the gradients of any of the six fields."""
    gradient = evidence.new_empty(evidence.shape)
    batch = _batch(evidence, mask, activation, fusion)
    _core.evidential_opinion(batch, [_address(field) for field in upstream], gradient.data_ptr())
    return gradient


def _loss_inputs(
    evidence: Tensor,
    target: Tensor | None,
    mask: Tensor | None,
    weights: Weights,
    options: LossOptions,
) -> tuple:
    values = [_row_values(weight) for weight in weights[:TERM_COUNT]]
    if len(weights) > TERM_COUNT and isinstance(by_view := weights[TERM_COUNT], Tensor):
        values.append((by_view.data_ptr(), by_view.shape[1] if by_view.dim() == 2 else 0, 0.0))
    batch = _batch(evidence, mask, options.activation, options.fusion)
    return batch, _address(target), target is not None and target.dim() == 2, values, options


def _batch(evidence: Tensor, mask: Tensor | None, activation: str | None, fusion: str) -> tuple:
    return cpp.describe_batch(
        evidence.data_ptr(),
        str(evidence.dtype).removeprefix("torch."),
        evidence.shape,
        evidence.stride(),
        _address(mask),
        activation,
        fusion,
        torch.get_num_threads(),
        pool_address(),
    )


def _address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def _row_values(values: Tensor | float) -> cpp.RowValues:
    if not isinstance(values, Tensor):
        return 0, 0, values
    return values.data_ptr(), values.stride(0) if values.dim() else 0, 0.0


def _scalar(value: float, dtype: torch.dtype) -> Tensor:
    return torch.scalar_tensor(value, dtype=dtype, device="cpu")
