"""What a kernel is compiled for: its formulas, and the tile that suits them."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import torch
import triton
import triton.language as tl

WARP = 64 if torch.version.hip else 32
MOST_LANES = 256
MOST_PAIRS_PER_LOG = 6  # each can halve their product, and so cost one of its bits


class Spec(NamedTuple):
    """A kernel's compile-time constants. The number of rows and the weights are not among them."""

    views: int
    classes: int
    double: bool
    activation: str | None
    masked: bool
    fusion: str
    loss: str | None  # None without a target
    consistency: str | None  # None without that term
    view_losses: bool
    kl: bool
    average_opinions: bool
    pairs_per_log: int  # in the opinion entropy
    # A tile has shape (steps, padded_views, rows * lanes), and `chunks` tiles cover the classes.
    steps: int
    padded_views: int
    rows: int
    lanes: int
    chunks: int


@triton.constexpr_function
def real(spec: Spec) -> tl.dtype:
    """The dtype of the arithmetic. It is no field, since Triton's hooks write fields as JSON."""
    return tl.float64 if Spec(*spec).double else tl.float32  # it may arrive as a plain tuple


def runtime_kernel(function: Callable[..., None]) -> triton.JITFunction:
    """`triton.jit`, with no variants for a size or address that is 1 or a multiple of 16."""
    names = [name for name in inspect.signature(function).parameters if name != "spec"]
    return triton.jit(function, do_not_specialize=names)


@lru_cache(maxsize=1024)
def make_spec(
    views: int,
    classes: int,
    double: bool,
    activation: str | None,
    masked: bool,
    fusion: str,
    loss: str | None = None,
    consistency: str | None = None,
    view_losses: bool = False,
    kl: bool = False,
    average_opinions: bool = False,
) -> Spec:
    is_opinion = loss is None and consistency is None
    # Inputs that a thread can hold without running out of registers.
    room = (36 if kl or is_opinion else 48) // (3 if double else 1)
    lanes, steps, chunks = _cover_classes(views, classes, room)
    terms = fusion, loss, consistency, view_losses, kl, average_opinions
    pairs_per_log = 1
    if consistency == "entropy":
        pairs_per_log = triton.cdiv(views - 1, triton.cdiv(views - 1, MOST_PAIRS_PER_LOG))
    # A program of one warp waits at no barrier, but must have enough work to be worth starting.
    threads = max(lanes, WARP if views * steps >= 16 else 4 * WARP)
    tile = steps, triton.next_power_of_2(views), threads // lanes, lanes, chunks
    return Spec(views, classes, double, activation, masked, *terms, pairs_per_log, *tile)


@triton.constexpr_function
def pair_by_pair(spec: Spec) -> Spec:
    """The path for evidence so large that products of pairs would overflow.

    It reads one step at a time, and so adds little to a kernel's registers and time to compile.
    """
    spec = Spec(*spec)
    return spec._replace(pairs_per_log=1, steps=1, chunks=triton.cdiv(spec.classes, spec.lanes))


def _cover_classes(views: int, classes: int, room: int) -> tuple[int, int, int]:
    """Return lanes, steps and chunks. Fewer lanes mean less padding and fewer shuffles."""
    lanes = 2
    while lanes <= MOST_LANES:
        steps = triton.cdiv(classes, lanes)
        # Registers are filled to the brim only to keep a row in one warp, or in one tile.
        limit = room if lanes in (WARP, MOST_LANES) else room * 2 // 3
        # Under 8 lanes each read takes only part of a 32-byte sector, which suits short rows alone.
        if steps == 1 or (views * steps <= limit and (lanes >= 8 or steps <= 8)):
            return lanes, triton.next_power_of_2(steps), 1
        lanes *= 2
    steps = max(32 // triton.next_power_of_2(views), 1)
    return MOST_LANES, steps, triton.cdiv(classes, steps * MOST_LANES)
