"""The fused loss for JAX, through a host callback. No torch, and no tie to a jaxlib version."""

import math
import warnings
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ._common.extras import needs_extra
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
from .numpy import _row_losses

with needs_extra("jax"):
    import jax
    import jax.numpy as jnp
    from jax.typing import ArrayLike

# The one name of JAX here that is not stable.
try:
    from jax.experimental.buffer_callback import buffer_callback
except ImportError:
    buffer_callback = None  # type: ignore[assignment]

__all__ = ["trusted_loss"]


class _Batch(NamedTuple):
    evidence: jax.Array
    weights: list[jax.Array | None]  # each (N,), or None for a term that is left out
    target: jax.Array
    mask: jax.Array | None


def trusted_loss(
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
) -> jax.Array:
    """`viewfuse.ops.trusted_loss` for JAX arrays, with the same options.

    It works under `jit`, `vmap`, `grad` and `jvp`, by the evidence and by the weights. A second
    derivative raises an error. The kernel runs on the CPU: arrays on a GPU are copied to the host,
    and the results back.
    """
    options = LossOptions(
        activation, fusion, loss, consistency, average_opinions, ignore_index, reduction
    )
    evidence, target = jnp.asarray(evidence), _class_indices(target)
    evidence = evidence.astype(jnp.promote_types(evidence.dtype, jnp.float32))
    mask = None if mask is None else jnp.asarray(mask)
    weights: list[Any] = [
        float(weight) if isinstance(weight, Real) else jnp.asarray(weight, evidence.dtype)
        for weight in (consistency_weight, view_loss_weight, kl_weight)
    ]
    check_shapes(evidence, target, mask, weights)
    by_row = [
        None if isinstance(w, float) and w == 0 else jnp.full(len(evidence), w, evidence.dtype)
        for w in weights
    ]
    losses = _losses(options, _Batch(evidence, by_row, target, mask))
    if reduction != "mean":
        return losses if reduction == "none" else losses.sum()
    return losses.sum() / _count_rows(target, int(ignore_index))


def _class_indices(target: ArrayLike) -> jax.Array:
    """The target in at least 32 bits, with every value intact."""
    indices = jnp.asarray(target)
    if not (jnp.issubdtype(indices.dtype, jnp.integer) or indices.dtype == bool):
        raise TypeError(f"target must hold integers or booleans, got {indices.dtype}.")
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


@_losses.defjvp
def _losses_jvp(options: LossOptions, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    (batch,), (tangent,) = primals, tangents
    losses, gradient, weight_gradient = _call_host(options, True, batch)
    # A zero gradient stays zero whatever meets it: NaN in a masked view, or 1/0 from an empty mean.
    change = (gradient * jnp.where(gradient == 0, 0, tangent.evidence)).sum((1, 2))
    for by_weight, weight_tangent in zip(weight_gradient.T, tangent.weights, strict=True):
        if weight_tangent is not None:
            change += by_weight * jnp.where(by_weight == 0, 0, weight_tangent)
    return losses, change


@partial(jax.jit, static_argnums=(0, 1))
def _call_host(options: LossOptions, with_gradient: bool, batch: _Batch) -> tuple[jax.Array, ...]:
    evidence = batch.evidence
    shapes = [evidence.shape[:1], evidence.shape, (len(evidence), len(WEIGHT_NAMES))]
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
    results = _row_losses(evidence, target, mask, weights, options, with_gradient=with_gradient)
    return [x.reshape(*leading, *x.shape[1:]) for x in results[: 3 if with_gradient else 1]]
