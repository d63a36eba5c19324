"""What a kernel is compiled for: its formulas, and the tile that suits them."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import triton
import triton.language as tl

THREADS = 128  # of a program, unless one row needs more
MOST_LANES = 256
WARP = 32


class Spec(NamedTuple):
    """A kernel's compile-time constants. The number of rows and the weights are not among them."""

    views: int
    classes: int
    dtype: tl.dtype  # of the arithmetic
    activation: str | None
    masked: bool
    fusion: str | None  # None where the fused opinion is not needed, and so on below
    loss: str | None
    consistency: str | None
    view_losses: bool
    kl: bool
    average_opinions: bool
    # A tile has shape (steps, padded_views, rows * lanes), and `chunks` tiles cover the classes.
    steps: int
    padded_views: int
    rows: int
    lanes: int
    chunks: int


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
    fusion: str | None,
    loss: str | None = None,
    consistency: str | None = None,
    view_losses: bool = False,
    kl: bool = False,
    average_opinions: bool = False,
) -> Spec:
    # Inputs that a thread can hold without running out of registers.
    room = 48
    if double or kl or loss is None and consistency is None:
        room = 24
    lanes, steps, chunks = _cover_classes(views, classes, room)
    dtype = tl.float64 if double else tl.float32
    terms = fusion, loss, consistency, view_losses, kl, average_opinions
    tile = steps, triton.next_power_of_2(views), max(THREADS // lanes, 1), lanes, chunks
    return Spec(views, classes, dtype, activation, masked, *terms, *tile)


def _cover_classes(views: int, classes: int, room: int) -> tuple[int, int, int]:
    """Return lanes, steps and chunks. Fewer lanes mean less padding and fewer shuffles."""
    lanes = 2
    while lanes <= MOST_LANES:
        steps = triton.cdiv(classes, lanes)
        # Registers are filled to the brim only to keep a row in one warp, or in one tile.
        limit = room if lanes in (WARP, MOST_LANES) else room * 2 // 3
        if steps == 1 or views * steps <= limit:
            return lanes, triton.next_power_of_2(steps), 1
        lanes *= 2
    steps = max(16 // triton.next_power_of_2(views), 1)
    return MOST_LANES, steps, triton.cdiv(classes, steps * MOST_LANES)
