"""What a kernel is compiled for: its formulas, and the tile that suits them."""

import inspect
import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import torch
import triton
import triton.language as tl

WARP = 64 if torch.version.hip else 32
MOST_LANES = 256
MOST_PER_VECTOR = 4
ALIGNMENT = 16  # bytes: the widest access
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
    soft: bool  # whether the target is probabilities
    weighted: bool  # whether the views have weights in the fusion
    pairs_per_log: int  # in the opinion entropy
    # A tile has shape (steps, padded_views, rows * lanes), and `chunks` tiles cover the classes.
    steps: int
    padded_views: int
    rows: int
    lanes: int
    chunks: int
    vector: int  # adjacent classes that a thread reads in one instruction, as adjacent steps
    staged: bool  # whether a program reads its rows as one run, through shared memory


@triton.constexpr_function
def real(spec: Spec) -> tl.dtype:
    """The dtype of the arithmetic. It is no field, since Triton's hooks write fields as JSON."""
    return tl.float64 if Spec(*spec).double else tl.float32  # it may arrive as a plain tuple


def runtime_kernel(function: Callable[..., None]) -> triton.JITFunction:
    """`triton.jit`, with no variants for a size or address that is 1 or a multiple of 16.

    Every number among the arguments must be annotated with its type, for the same purpose.
    """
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
    packed: bool = False,
    soft: bool = False,
    weighted: bool = False,
) -> Spec:
    """`packed` evidence is contiguous, and starts at a multiple of `ALIGNMENT`."""
    is_opinion = loss is None and consistency is None
    # Inputs that a thread can hold without running out of registers.
    room = (36 if kl or is_opinion else 48) // (3 if double else 1) // (2 if soft else 1)
    lanes, steps, chunks = _cover_classes(views, classes, room)
    pairs_per_log = 1
    if consistency == "entropy":
        pairs_per_log = triton.cdiv(views - 1, triton.cdiv(views - 1, MOST_PAIRS_PER_LOG))
    # A program of one warp waits at no barrier, but must have enough work to be worth starting.
    threads = max(lanes, WARP if views * steps >= 16 else 4 * WARP)
    staged, vector = packed and lanes < 32, 1
    if staged:  # within a single warp, Triton would gather by hundreds of shuffles
        threads = max(threads, 2 * WARP)
    elif packed and not soft and not (kl and consistency == "conflict"):
        # With vectors ECML's loss spills, and a soft target would be read in another layout.
        # A vector must not add to the steps that hold a class.
        vector = math.gcd(MOST_PER_VECTOR, classes, steps, triton.cdiv(classes, lanes))
    return Spec(
        views,
        classes,
        double,
        activation,
        masked,
        fusion,
        loss,
        consistency,
        view_losses,
        kl,
        average_opinions,
        soft,
        weighted,
        pairs_per_log,
        steps,
        padded_views=triton.next_power_of_2(views),
        rows=threads // lanes,
        lanes=lanes,
        chunks=chunks,
        vector=vector,
        staged=staged,
    )


@triton.constexpr_function
def pair_by_pair(spec: Spec) -> Spec:
    """The path for evidence so large that products of pairs would overflow.

    It reads one step at a time, and so adds little to a kernel's registers and time to compile.
    """
    spec = Spec(*spec)
    chunks = triton.cdiv(spec.classes, spec.lanes)
    return spec._replace(pairs_per_log=1, steps=1, chunks=chunks, vector=1, staged=False)


@triton.constexpr_function
def vector_bytes(length: int, dtype: tl.dtype) -> int:
    """The alignment of aligned memory after any number of runs of `length` elements."""
    return math.gcd(ALIGNMENT, length * dtype.primitive_bitwidth // 8)


def compiler_options(spec: Spec) -> dict[str, int]:
    options = {"num_warps": spec.rows * spec.lanes // WARP, "enable_fp_fusion": True}
    # The paper's loss on a full tile fits in 168 registers, which lets a multiprocessor hold 12
    # warps. Left to itself, ptxas may take 255 and so hold 8.
    is_papers_loss = spec.consistency == "entropy" and spec.fusion == "sum" and spec.loss == "mse"
    has_extras = spec.double or spec.masked or spec.kl or spec.view_losses or spec.weighted
    is_full = spec.vector > 1 and spec.chunks == 1 and spec.views * spec.steps > 40
    if is_papers_loss and is_full and not has_extras and not torch.version.hip:
        options["maxnreg"] = 168
    return options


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
