"""The fused loss on NumPy arrays, for any framework that can call back to the host. No torch."""

import numpy as np
from numpy.typing import ArrayLike

from ._evidential.arrays import check_target, row_losses
from ._evidential.options import (
    TERM_COUNT,
    Activation,
    Consistency,
    Fusion,
    Loss,
    LossOptions,
    Reduction,
)

__all__ = ["trusted_loss_and_grad"]


def trusted_loss_and_grad(
    evidence: ArrayLike,
    target: ArrayLike,
    *,
    consistency_weight: ArrayLike,
    view_loss_weight: ArrayLike = 0.0,
    kl_weight: ArrayLike = 0.0,
    view_weight: ArrayLike | None = None,
    loss: Loss = "mse",
    consistency: Consistency = "entropy",
    average_opinions: bool = False,
    activation: Activation = None,
    fusion: Fusion = "sum",
    mask: ArrayLike | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    n_threads: int | None = None,
    return_view_weight_grad: bool = False,
) -> tuple[np.ndarray, ...]:
    """`viewfuse.ops.trusted_loss` and its gradient, from one pass of the C++ kernel.

    The options are that function's. `n_threads` caps the threads, by default at one per core.

    Returns
    -------
    loss : scalar, or (N,) for reduction="none"
        float64 for float64 or integer evidence, and else float32.
    gradient : (N, V, K), of the loss's dtype
        By `evidence`. For reduction="none" each row holds the gradient of its own loss.
    view_weight_gradient : (V,) or (N, V), as `view_weight` is
        Only if `return_view_weight_grad` is true. For reduction="none" it is that of the sum.
    """
    options = LossOptions(
        activation, fusion, loss, consistency, average_opinions, ignore_index, reduction
    )
    weights = [consistency_weight, view_loss_weight, kl_weight]
    if view_weight is not None:
        weights.append(view_weight)
    elif return_view_weight_grad:
        raise ValueError("return_view_weight_grad needs a view_weight.")
    target = check_target(target)
    count = len(target) if target.ndim == 2 else int((target != ignore_index).sum())
    scale = 1 / max(count, 1) if reduction == "mean" else 1.0
    losses, gradient, by_weights = row_losses(
        evidence, target, mask, weights, options, scale=scale, n_threads=n_threads
    )
    if reduction != "none":
        undefined = reduction == "mean" and count == 0
        losses = losses.dtype.type(np.nan if undefined else scale * losses.sum(dtype=np.float64))
    if not return_view_weight_grad:
        return losses, gradient
    by_view = scale * by_weights[:, TERM_COUNT:]
    return losses, gradient, by_view if np.ndim(weights[-1]) == 2 else by_view.sum(axis=0)
