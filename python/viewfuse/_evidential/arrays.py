"""The C++ loss on NumPy arrays, which the NumPy and JAX front ends share."""

import math
import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from . import causes, cpp
from .options import TERM_COUNT, LossOptions, check_shapes, weight_columns


def row_losses(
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
    target = check_target(target)
    is_soft = target.dtype.kind == "f"
    mask = None if mask is None else _check_mask(mask)
    arrays = [np.array(weight, dtype, order="C") for weight in weights]
    terms = [weight if weight.ndim else float(weight) for weight in arrays[:TERM_COUNT]]
    check_shapes(evidence, target, mask, terms + arrays[TERM_COUNT:], is_soft)
    rows, views, classes = evidence.shape
    if target.dtype == np.uint64:  # whose top half would wrap, perhaps to ignore_index
        causes.refuse_bad_target(target, classes, options.ignore_index)
    target = np.require(target, dtype if is_soft else np.int64, ["A", "C"])
    if evidence.strides[2] != evidence.itemsize:
        evidence = np.ascontiguousarray(evidence)

    losses = np.empty(rows, dtype)
    gradient = np.empty(evidence.shape if with_gradient else 0, dtype)
    weight_gradient = np.empty((rows, weight_columns(weights, views)), dtype)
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
    values = [(0, 0, w) if isinstance(w, float) else (w.ctypes.data, 1, 0.0) for w in terms]
    values += [(w.ctypes.data, views if w.ndim == 2 else 0, 0.0) for w in arrays[TERM_COUNT:]]
    total, _ = cpp.run_loss(
        batch,
        target.ctypes.data,
        is_soft,
        values,
        options,
        upstream=(0, 0, scale),
        losses=losses.ctypes.data,
        gradient=gradient.ctypes.data if with_gradient else 0,
        weight_gradient=weight_gradient.ctypes.data,
    )
    if math.isnan(total):
        causes.refuse_bad_values(evidence.shape, target, mask, arrays, options.ignore_index)
    return losses, gradient, weight_gradient


def check_target(target: ArrayLike) -> np.ndarray:
    target = np.asarray(target)
    if target.dtype.kind not in "biuf":
        raise TypeError(f"target must be class indices or probabilities, got {target.dtype}.")
    return target


def _check_mask(mask: ArrayLike) -> np.ndarray:
    mask = np.asarray(mask)
    if mask.dtype.kind not in "biu":
        raise TypeError(f"mask must hold integers or booleans, got {mask.dtype}.")
    return np.require(mask, np.bool_, ["A", "C"])
