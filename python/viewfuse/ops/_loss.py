"""The loss functions."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from .._evidential.causes import refuse_bad_target
from .._evidential.options import (
    Activation,
    Backend,
    Consistency,
    Fusion,
    Loss,
    LossOptions,
    Reduction,
)
from . import _reference_backend as reference
from ._backend import can_inspect, choose_backend
from ._inputs import Weights, as_view_weight, check_inputs, result_dtype
from ._loss_operator import run_loss

_cached_options = lru_cache(LossOptions)


def trusted_loss(
    evidence: Tensor,
    target: Tensor,
    *,
    consistency_weight: float | Tensor,
    view_loss_weight: float | Tensor = 0.0,
    kl_weight: float | Tensor = 0.0,
    view_weight: Tensor | Sequence[float] | None = None,
    loss: Loss = "mse",
    consistency: Consistency = "entropy",
    average_opinions: bool = False,
    activation: Activation = None,
    fusion: Fusion = "sum",
    mask: Tensor | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    backend: Backend = "auto",
) -> Tensor:
    """The whole training loss, in one kernel. The defaults give TMDL-OA's.

    With l(opinion) = loss(opinion) + kl_weight * KL(opinion), a row's loss is

        l(fused) + view_loss_weight * sum_v l(view v) + consistency_weight * disagreement.

    Parameters
    ----------
    evidence : (N, V, K) tensor
        Non-negative evidence, or logits if `activation` is given.
    target : (N,) integer tensor, or (N, K) floating-point tensor
        Class indices, or probabilities. With probabilities every term, KL included, is the mean
        of its value for each class, weighted by them.
    consistency_weight, view_loss_weight, kl_weight : float, or tensor of shape () or (N,)
        A tensor may require a gradient, and may change between replays of a CUDA graph.
    view_weight : tensor of shape (V,) or (N, V), or V floats, optional
        Multiplies each view's evidence in the fusion, but not in the view's own loss or in the
        disagreement. A tensor may require a gradient.
    loss : "mse", "digamma" or "log"
        Expected squared error, expected cross-entropy, or -log p of the target.
    consistency : "entropy" or "conflict"
        The disagreement of two views: Jensen-Shannon divergence in bits, or ECML's conflict.
        It is summed over ordered pairs, and divided by V - 1.
    average_opinions : bool
        Divide the first two terms by 1 + view_loss_weight * V, as ECML does.
    ignore_index : int
        A row with this class index has no loss and no gradient, and does not count in a mean.
    activation, fusion, mask, reduction, backend
        See `viewfuse.ops`. V counts the views that are present in the row.

    Returns
    -------
    A scalar, or (N,) for reduction="none". The mean of no rows is NaN, as in PyTorch.
    A bad target or a negative weight raises an error on the CPU, and makes its row NaN on a GPU.
    """
    if target is None:
        raise TypeError("target is None. opinion_entropy_loss is the loss that needs no labels.")
    options = _options(
        activation, fusion, loss, consistency, average_opinions, ignore_index, reduction
    )
    weights: Weights = (consistency_weight, view_loss_weight, kl_weight)
    if view_weight is not None:
        weights += (as_view_weight(view_weight, evidence),)
    return _compute(evidence, target, mask, weights, options, backend)


def dirichlet_mse_loss(
    evidence: Tensor,
    target: Tensor,
    *,
    activation: Activation = None,
    fusion: Fusion = "sum",
    mask: Tensor | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    backend: Backend = "auto",
) -> Tensor:
    """Expected squared error between the one-hot target and a draw from the fused Dirichlet.

    `evidence` is (N, V, K), or (N, K) for one opinion. The rest is as in `trusted_loss`.
    """
    if isinstance(evidence, Tensor) and evidence.dim() == 2:
        evidence = evidence.unsqueeze(1)
    return trusted_loss(
        evidence,
        target,
        consistency_weight=0.0,
        activation=activation,
        fusion=fusion,
        mask=mask,
        ignore_index=ignore_index,
        reduction=reduction,
        backend=backend,
    )


def opinion_entropy_loss(
    evidence: Tensor,
    *,
    activation: Activation = None,
    mask: Tensor | None = None,
    reduction: Reduction = "mean",
    backend: Backend = "auto",
) -> Tensor:
    """The consistency term alone: `pairwise_opinion_entropy` summed, and divided by V - 1.

    `evidence` is (N, V, K). A row with fewer than two views has loss 0.
    """
    options = LossOptions(activation=activation, reduction=reduction)
    return _compute(evidence, None, mask, (1.0, 0.0, 0.0), options, backend)


def _options(*fields: Any) -> LossOptions:
    """Checked once for each choice of options, since that takes as long as a launch."""
    if not torch.compiler.is_compiling():
        try:
            return _cached_options(*fields)
        except TypeError:  # a value with no hash, which the check below names
            pass
    return LossOptions(*fields)


def _compute(
    evidence: Tensor,
    target: Tensor | None,
    mask: Tensor | None,
    weights: Weights,
    options: LossOptions,
    backend: str,
) -> Tensor:
    mask, weights = check_inputs(evidence, target, mask, weights)
    backend = choose_backend(backend, evidence.device)
    if target is not None and target.is_floating_point():
        target = target.to(result_dtype(evidence))
        if target.requires_grad and torch.is_grad_enabled():
            backend = "reference"  # no kernel differentiates by the target
    elif target is not None and target.dtype != torch.int64:
        target = _as_int64(target, evidence.shape[2], options.ignore_index)
    if backend == "reference":
        return reference.loss(evidence, target, mask, weights, options)
    return run_loss(evidence, target, mask, weights, options, backend)


def _as_int64(target: Tensor, classes: int, ignore_index: int) -> Tensor:
    """The top half of uint64 would wrap to negative numbers, one of which may be ignore_index."""
    signed = target.long()
    if target.dtype != torch.uint64:
        return signed
    wrapped = signed < 0
    if can_inspect(wrapped) and wrapped.any():
        refuse_bad_target(target.numpy(), classes, ignore_index)
    return signed.masked_fill(wrapped, -2 if ignore_index == -1 else -1)
