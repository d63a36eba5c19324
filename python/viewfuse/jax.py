"""The fused loss for JAX, through a host callback. No torch, and no tie to a jaxlib version."""

import math
import warnings
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ._common.extras import needs_extra
from ._evidential.arrays import row_losses
from ._evidential.causes import refuse_bad_values
from ._evidential.options import (
    TERM_COUNT,
    Activation,
    Consistency,
    Fusion,
    Loss,
    LossOptions,
    Reduction,
    check_shapes,
    weight_columns,
)

with needs_extra("jax"):
    import jax
    import jax.numpy as jnp
    from jax.custom_derivatives import SymbolicZero
    from jax.typing import ArrayLike

# The one name of JAX here that is not stable.
try:
    from jax.experimental.buffer_callback import buffer_callback
except ImportError:
    buffer_callback = None  # type: ignore[assignment]

__all__ = ["trusted_loss"]


class _Batch(NamedTuple):
    evidence: jax.Array
    weights: list[jax.Array | None]  # each (N,), or None for a term that is left out; then (N, V)
    target: jax.Array
    mask: jax.Array | None


def trusted_loss(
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
) -> jax.Array:
    """`viewfuse.ops.trusted_loss` for JAX arrays, with the same options.

    It works under `jit`, `vmap`, `grad` and `jvp`, by the evidence and by the weights. A second
    derivative raises an error, and so does one by the target. The kernel runs on the CPU: arrays
    on a GPU are copied to the host, and the results back.
    """
    options = LossOptions(
        activation, fusion, loss, consistency, average_opinions, ignore_index, reduction
    )
    evidence, target = jnp.asarray(evidence), _check_target(target)
    evidence = evidence.astype(jnp.promote_types(evidence.dtype, jnp.float32))
    mask = None if mask is None else jnp.asarray(mask)
    weights: list[Any] = [
        float(weight) if isinstance(weight, Real) else jnp.asarray(weight, evidence.dtype)
        for weight in (consistency_weight, view_loss_weight, kl_weight)
    ]
    by_view = [] if view_weight is None else [jnp.asarray(view_weight, evidence.dtype)]
    is_soft = jnp.issubdtype(target.dtype, jnp.floating)
    check_shapes(evidence, target, mask, weights + by_view, is_soft)
    if is_soft:
        target = target.astype(evidence.dtype)
    if is_soft or by_view:
        _check_values_if_at_hand(evidence.shape, (target, mask, weights + by_view), options)
    by_row = [
        None if isinstance(w, float) and w == 0 else jnp.full(len(evidence), w, evidence.dtype)
        for w in weights
    ]
    by_row += [jnp.broadcast_to(weight, evidence.shape[:2]) for weight in by_view]
    losses = _losses(options, _Batch(evidence, by_row, target, mask))
    if reduction != "mean":
        return losses if reduction == "none" else losses.sum()
    return losses.sum() / (len(target) if is_soft else _count_rows(target, int(ignore_index)))


def _check_values_if_at_hand(shape: tuple[int, ...], inputs: tuple, options: LossOptions) -> None:
    """The callback finds the same faults, but JAX reports its errors late, and wrapped."""
    is_traced = any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(inputs))
    if not is_traced and jax.default_backend() == "cpu":
        target, mask, weights = jax.tree.map(np.asarray, inputs)
        refuse_bad_values(shape, target, mask, weights, options.ignore_index)


def _check_target(target: ArrayLike) -> jax.Array:
    """Probabilities, or class indices in at least 32 bits, with every value intact."""
    indices = jnp.asarray(target)
    if jnp.issubdtype(indices.dtype, jnp.floating):
        return indices
    if not (jnp.issubdtype(indices.dtype, jnp.integer) or indices.dtype == bool):
        raise TypeError(f"target must be class indices or probabilities, got {indices.dtype}.")
    if isinstance(target, np.ndarray) and target.itemsize > indices.dtype.itemsize:
        limits = jnp.iinfo(indices.dtype)
        too_wide = target[(target < limits.min) | (target > limits.max)]
        if too_wide.size:
            raise ValueError(
                f"target {too_wide[0]} does not fit in {indices.dtype}, to which JAX narrows it "
                "unless jax_enable_x64 is set."
            )
    return indices.astype(jnp.int32) if indices.dtype.itemsize < 4 else indices


def _count_rows(target: jax.Array, ignore_index: int) -> jax.Array | int:
    """The rows that are not ignored. JAX would wrap an index that the target's type cannot hold."""
    limits = jnp.iinfo(target.dtype)
    if limits.min <= ignore_index <= limits.max:
        return (target != np.array(ignore_index, target.dtype)).sum()
    return len(target)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _losses(options: LossOptions, batch: _Batch) -> jax.Array:
    (losses,) = _call_host(options, False, batch)
    return losses


@partial(_losses.defjvp, symbolic_zeros=True)
def _losses_jvp(options: LossOptions, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    (batch,), (tangent,) = primals, tangents
    if batch.target.ndim == 2 and not isinstance(tangent.target, SymbolicZero):
        raise NotImplementedError(
            "The loss has no derivative by its target. Pass jax.lax.stop_gradient(target)."
        )
    losses, gradient, by_weights = _call_host(options, True, batch)
    slopes = gradient, *by_weights[:, :TERM_COUNT].T, by_weights[:, TERM_COUNT:]
    change = jnp.zeros_like(losses)
    for slope, step in zip(slopes, (tangent.evidence, *tangent.weights), strict=False):
        if step is not None and not isinstance(step, SymbolicZero):
            # A zero slope stays zero whatever meets it: a masked NaN, or 1/0 from an empty mean.
            change += (slope * jnp.where(slope == 0, 0, step)).sum(tuple(range(1, slope.ndim)))
    return losses, change


@partial(jax.jit, static_argnums=(0, 1))
def _call_host(options: LossOptions, with_gradient: bool, batch: _Batch) -> tuple[jax.Array, ...]:
    evidence = batch.evidence
    columns = weight_columns(batch.weights, evidence.shape[1])
    shapes = [evidence.shape[:1], evidence.shape, (len(evidence), columns)]
    results = [jax.ShapeDtypeStruct(s, evidence.dtype) for s in shapes[: 3 if with_gradient else 1]]
    host = partial(_on_host, options, with_gradient)

    def fill(_context: object, outputs: Any, inputs: _Batch) -> None:
        for output, result in zip(outputs, host(inputs), strict=True):
            np.asarray(output)[...] = result

    # On the CPU pure_callback waits for a copy by the threads that it holds, and can deadlock.
    copying = partial(jax.pure_callback, host, results, vmap_method="broadcast_all")
    if buffer_callback is None:
        warnings.warn(
            f"JAX {jax.__version__} has no buffer_callback, so the loss copies its arrays. On a "
            "CPU with few cores that can hang, unless the program starts with "
            "jax.config.update('jax_cpu_enable_async_dispatch', False).",
            RuntimeWarning,
            stacklevel=1,
        )
        return copying(batch)
    in_place = buffer_callback(fill, results, vmap_method="broadcast_all")
    return jax.lax.platform_dependent(batch, cpu=in_place, default=copying)


def _on_host(options: LossOptions, with_gradient: bool, batch: _Batch) -> list[np.ndarray]:
    # vmap adds leading axes to every array. They are only more rows.
    leading = batch.evidence.shape[:-2]
    evidence, weights, target, mask = jax.tree.map(
        lambda x: np.asarray(x).reshape(math.prod(leading), *x.shape[len(leading) :]), batch
    )
    weights = [0.0 if weight is None else weight for weight in weights]
    results = row_losses(evidence, target, mask, weights, options, with_gradient=with_gradient)
    return [x.reshape(*leading, *x.shape[1:]) for x in results[: 3 if with_gradient else 1]]
