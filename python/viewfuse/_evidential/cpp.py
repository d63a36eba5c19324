"""Calls the C++ evidential kernels on raw addresses, for torch and NumPy alike. 0 means absent."""

from collections.abc import Sequence

from .. import _core
from .options import CHOICES, LossOptions

INSTRUCTION_SET = _core.instruction_sets()[0]
STORAGE = ("float32", "float64", "float16", "bfloat16")

RowValues = tuple[int, int, float]  # the values' address and stride over rows, or a constant


def describe_batch(
    address: int,
    dtype: str,
    shape: Sequence[int],
    strides: Sequence[int],
    mask: int,
    activation: str | None,
    fusion: str,
    threads: int,
    pool: int = 0,
) -> tuple:
    """Describe (N, V, K) evidence. Strides count elements, and the last one must be 1.

    `pool` is the address of a parallel loop to borrow. Without one, threads start for the call.
    """
    return (
        address,
        STORAGE.index(dtype),
        shape,
        strides[:2],
        mask,
        CHOICES["activation"].index(activation),
        CHOICES["fusion"].index(fusion),
        INSTRUCTION_SET,
        threads,
        pool,
    )


def run_loss(
    batch: tuple,
    target: int,
    is_soft: bool,
    weights: Sequence[RowValues],
    options: LossOptions,
    *,
    upstream: RowValues = (0, 0, 1.0),
    losses: int = 0,
    gradient: int = 0,
    weight_gradient: int = 0,
) -> tuple[float, int]:
    """Fill the outputs that are given. Return the losses' sum, and how many rows are in it."""
    return _core.evidential_loss(
        batch,
        target,
        is_soft,
        int(options.ignore_index),
        CHOICES["loss"].index(options.loss),
        CHOICES["consistency"].index(options.consistency),
        bool(options.average_opinions),
        tuple(weights),
        upstream,
        losses,
        gradient,
        weight_gradient,
    )
