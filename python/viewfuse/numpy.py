"""The fused loss on NumPy arrays, for any framework that can call back to the host. No torch."""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ._evidential import cpp
from ._evidential.options import (
    WEIGHT_NAMES,
    Activation,
    Consistency,
    Fusion,
    Loss,
    LossOptions,
    Reduction,
    check_shapes,
)

__all__ = ["trusted_loss_and_grad"]


def trusted_loss_and_grad(
    evidence: ArrayLike,
    target: ArrayLike,
    *,
    consistency_weight: ArrayLike,
    view_loss_weight: ArrayLike = 0.0,
    kl_weight: ArrayLike = 0.0,
    loss: Loss = "mse",
    consistency: Consistency = "entropy",
    average_opinions: bool = False,
    activation: Activation = None,
    fusion: Fusion = "sum",
    mask: ArrayLike | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    n_threads: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """`viewfuse.ops.trusted_loss` and its gradient, from one pass of the C++ kernel.

    The options are that function's. `n_threads` caps the threads, by default at one per core.

    Returns
    -------
    loss : scalar, or (N,) for reduction="none"
        float64 for float64 or integer evidence, and else float32.
    gradient : (N, V, K), of the loss's dtype
        By `evidence`. For reduction="none" each row holds the gradient of its own loss.
    """
    options = LossOptions(
        activation, fusion, loss, consistency, average_opinions, ignore_index, reduction
    )
    weights = (consistency_weight, view_loss_weight, kl_weight)
    target = _integers("target", target)
    count = int((target != ignore_index).sum())
    scale = 1 / max(count, 1) if reduction == "mean" else 1.0
    losses, gradient, _ = _row_losses(
        evidence, target, mask, weights, options, scale=scale, n_threads=n_threads
    )
    if reduction != "none":
        undefined = reduction == "mean" and count == 0
        losses = losses.dtype.type(np.nan if undefined else scale * losses.sum(dtype=np.float64))
    return losses, gradient


def _row_losses(
    evidence: ArrayLike,
    target: ArrayLike,
    mask: ArrayLike | None,
    weights: Sequence[ArrayLike],
    options: LossOptions,
    *,
    with_gradient: bool = True,
    scale: float = 1.0,
    n_threads: int | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's loss, and its gradients by the evidence (times `scale`) and by the weights."""
    evidence = np.asarray(evidence)
    dtype = np.result_type(evidence, np.float32)
    if dtype not in (np.float32, np.float64):
        raise TypeError(f"evidence must be real and at most float64, got {evidence.dtype}.")
    if n_threads is not None and n_threads < 1:
        raise ValueError(f"n_threads must be at least 1, got {n_threads}.")
    evidence = np.require(evidence, dtype, "A")
    target = _integers("target", target)
    mask = None if mask is None else np.require(_integers("mask", mask), np.bool_, ["A", "C"])
    arrays = [np.array(weight, dtype) for weight in weights]
    numbers = [weight if weight.ndim else float(weight) for weight in arrays]
    check_shapes(evidence, target, mask, numbers)
    target = _as_int64(target, evidence.shape[2])
    if evidence.strides[2] != evidence.itemsize:
        evidence = np.ascontiguousarray(evidence)

    rows = len(evidence)
    losses = np.empty(rows, dtype)
    gradient = np.empty(evidence.shape if with_gradient else 0, dtype)
    weight_gradient = np.empty((rows, len(WEIGHT_NAMES)), dtype)
    batch = cpp.describe_batch(
        evidence.ctypes.data,
        dtype.name,
        evidence.shape,
        [stride // evidence.itemsize for stride in evidence.strides],
        0 if mask is None else mask.ctypes.data,
        options.activation,
        options.fusion,
        n_threads or os.cpu_count() or 1,
    )
    cpp.run_loss(
        batch,
        target.ctypes.data,
        [(0, 0, w) if isinstance(w, float) else (w.ctypes.data, 1, 0.0) for w in numbers],
        options,
        upstream=(0, 0, scale),
        losses=losses.ctypes.data,
        gradient=gradient.ctypes.data if with_gradient else 0,
        weight_gradient=weight_gradient.ctypes.data,
    )
    return losses, gradient, weight_gradient


def _integers(name: str, values: ArrayLike) -> np.ndarray:
    values = np.asarray(values)
    if values.dtype.kind not in "biu":
        raise TypeError(f"{name} must hold integers or booleans, got {values.dtype}.")
    return values


def _as_int64(target: np.ndarray, classes: int) -> np.ndarray:
    """The top half of uint64 would wrap to negative numbers, one of which may be ignore_index."""
    signed = np.require(target, np.int64, ["A", "C"])
    if target.dtype.kind == "u" and (signed < 0).any():
        row = (signed < 0).argmax()
        raise ValueError(
            f"target {target[row]} in row {row} is out of range for {classes} classes."
        )
    return signed
