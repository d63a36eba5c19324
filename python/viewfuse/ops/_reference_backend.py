"""The reference formulas as a backend, and as the source of second derivatives."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._evidential.options import LossOptions
from ..reference import evidential
from ._backend import can_inspect, is_plain_eager
from ._inputs import Weights, result_dtype
from ._nan import is_hunting_nan, refuse_bad_values


def loss(
    evidence: Tensor,
    target: Tensor | None,
    mask: Tensor | None,
    weights: Weights,
    options: LossOptions,
) -> Tensor:
    precise, present = _precise(evidence, mask)
    losses = evidential.trusted_loss_rows(
        precise,
        target,
        present,
        tuple(w.to(precise.dtype) if isinstance(w, Tensor) else w for w in weights),
        activation=options.activation,
        fusion=options.fusion,
        loss=options.loss,
        consistency=options.consistency,
        average_opinions=options.average_opinions,
        ignore_index=options.ignore_index,
    )
    may_look = can_inspect(losses) or (is_plain_eager([losses]) and is_hunting_nan())
    if may_look and losses.isnan().any():
        refuse_bad_values(evidence, target, mask, weights, options)
    if options.reduction == "sum":
        losses = losses.sum()
    elif options.reduction == "mean" and target is not None and target.dim() == 1:
        count = (target != options.ignore_index).sum()
        losses = (losses.sum() / count.clamp(min=1)).masked_fill(count == 0, torch.nan)
    elif options.reduction == "mean":
        losses = losses.mean()
    return losses.to(result_dtype(evidence))


def opinion_fields(
    evidence: Tensor, mask: Tensor | None, activation: str | None, fusion: str
) -> list[Tensor]:
    precise, mask = _precise(evidence, mask)
    fields = evidential.opinion_fields(precise, mask, activation=activation, fusion=fusion)
    return [field.to(result_dtype(evidence)) for field in fields]


def differentiable_gradients(
    outputs: Sequence[Tensor], upstream: Sequence[Tensor | None], inputs: Sequence[Tensor | float]
) -> list[Tensor | None]:
    """One gradient per input, in the graph. A kernel's would be a constant to a second backward."""
    used = [(out, grad) for out, grad in zip(outputs, upstream, strict=True) if grad is not None]
    wanted = {i: x for i, x in enumerate(inputs) if isinstance(x, Tensor) and x.requires_grad}
    gradients = torch.autograd.grad(
        [out for out, _ in used],
        list(wanted.values()),
        [grad for _, grad in used],
        create_graph=True,
        allow_unused=True,
    )
    by_position = dict(zip(wanted, gradients, strict=True))
    return [by_position.get(i) for i in range(len(inputs))]


def _precise(evidence: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    if mask is None:
        mask = torch.ones_like(evidence[:, :, 0], dtype=torch.bool)
    # The plain formulas need float64 to match the kernels' float32. Apple's GPUs have none.
    return evidence.to(torch.float32 if evidence.is_mps else torch.float64), mask
