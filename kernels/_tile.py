"""Tiles: where a program's rows are, how they are read and written, and sums over them.

Every tensor has the axes (step, view, thread), with size 1 where it does not vary. A row has
`lanes` adjacent threads, to which its classes are dealt in turn, `vector` at a time. Steps and
views lie in a thread's own registers, so the compiler decides any comparison on those two axes:
padding them to powers of two costs nothing, and picking a view takes no instruction.

Triton lays threads along the axis in which a load's addresses are adjacent, so no load here may
have adjacent addresses in another. Results never depend on the layout, but speed does.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ._spec import Spec, real, vector_bytes


class Block(NamedTuple):
    """The rows of one program."""

    row: tl.tensor  # int64. Past the end of the batch, the last row is repeated
    leads: tl.tensor  # true in one lane of each row of the batch
    batch_size: tl.tensor
    evidence: tl.tensor  # the address of the whole batch
    source: tl.tensor  # the address of class 0 in each view
    present: tl.tensor  # false for missing views, and for padding
    present_count: tl.tensor
    weight: tl.tensor  # of each view's evidence in the fusion: 0 if missing, and NaN if negative


@triton.jit
def locate_block(
    evidence: tl.tensor,
    mask: tl.tensor,
    batch_size: tl.tensor,
    row_stride: tl.tensor,
    view_stride: tl.tensor,
    view_weights: tl.tensor,
    view_weight_stride: tl.tensor,
    spec: Spec,
) -> Block:
    row = _first_row(spec) + _thread(spec) // spec.lanes
    leads = (row < batch_size) & (_thread(spec) % spec.lanes == 0)
    row = tl.minimum(row, batch_size - 1)
    view = view_index(spec.padded_views)
    source = evidence + row * row_stride + view.to(tl.int64) * view_stride
    present = view < spec.views
    present_count = tl.full((), spec.views, real(spec))
    if spec.masked:
        present &= load_views(mask + row * spec.views, spec.views, 1)
        present_count = sum_views(present.to(real(spec)), spec)
    if spec.weighted:
        weight = load_views(view_weights + row * view_weight_stride, spec.views, 1)
        weight = tl.where(present, tl.where(weight < 0, float("nan"), weight), 0)
    else:
        weight = tl.full((), 1, real(spec))
    return Block(row, leads, batch_size, evidence, source, present, present_count, weight)


@triton.jit
def _first_row(spec: Spec) -> tl.tensor:
    return tl.program_id(0).to(tl.int64) * spec.rows


@triton.jit
def _thread(spec: Spec) -> tl.tensor:
    return tl.arange(0, spec.rows * spec.lanes)[None, None, :]


@triton.jit
def view_index(size: tl.constexpr) -> tl.tensor:
    return tl.arange(0, size)[None, :, None]


@triton.jit
def class_index(chunk: tl.tensor, spec: Spec) -> tl.tensor:
    step = chunk * spec.steps + tl.arange(0, spec.steps)[:, None, None]
    lane = _thread(spec) % spec.lanes
    return (step // spec.vector * spec.lanes + lane) * spec.vector + step % spec.vector


@triton.jit
def zeros(views: tl.constexpr, spec: Spec) -> tl.tensor:
    """The start of a sum over steps."""
    return tl.full((1, views, spec.rows * spec.lanes), 0, real(spec))


@triton.jit
def negative_zeros(like: tl.tensor) -> tl.tensor:
    """The compiler may drop an addition of -0, but not one of +0."""
    return tl.full(like.shape, 0, like.dtype) * -1


@triton.jit
def sum_where(keep: tl.tensor, x: tl.tensor, axis: tl.constexpr) -> tl.tensor:
    return tl.sum(tl.where(keep, x, negative_zeros(x)), axis, keep_dims=True)


@triton.jit
def sum_views(x: tl.tensor, spec: Spec) -> tl.tensor:
    return sum_where(view_index(spec.padded_views) < spec.views, x, 1)


@triton.jit
def sum_lanes(x: tl.tensor, spec: Spec) -> tl.tensor:
    """The one sum that crosses threads. Loops over chunks sum steps, and leave this to the end."""
    x = _split_threads(tl.where(view_index(x.shape[1]) < spec.views, x, 0), spec)
    return _join_threads(tl.sum(x, 3, keep_dims=True), spec)


@triton.jit
def max_lanes(x: tl.tensor, spec: Spec) -> tl.tensor:
    return _join_threads(tl.max(_split_threads(x, spec), 3, keep_dims=True), spec)


@triton.jit
def _split_threads(x: tl.tensor, spec: Spec) -> tl.tensor:
    return tl.reshape(x, (x.shape[0], x.shape[1], spec.rows, spec.lanes))


@triton.jit
def _join_threads(x: tl.tensor, spec: Spec) -> tl.tensor:
    x = tl.broadcast_to(x, (1, x.shape[1], spec.rows, spec.lanes))
    return tl.reshape(x, (1, x.shape[1], spec.rows * spec.lanes))


@triton.jit
def add_each(first: tl.tuple, second: tl.tuple) -> tl.tuple:
    sums: tl.tuple = ()
    for i in tl.static_range(len(first)):
        sums += (first[i] + second[i],)
    return sums


@triton.jit
def pick_view(x: tl.tensor, view: tl.tensor) -> tl.tensor:
    return sum_where(view_index(x.shape[1]) == view, x, 1)


@triton.jit
def other_view(x: tl.tensor, turn: tl.tensor) -> tl.tensor:
    """In each view's place another view. It meets all the others in turns 0 to V - 2."""
    return tl.where(view_index(x.shape[1]) > turn, pick_view(x, turn), pick_view(x, turn + 1))


@triton.jit
def load_views(address: tl.tensor, count: tl.constexpr, stride: tl.constexpr) -> tl.tensor:
    """Read `count` values from each thread's `address` on, one at a time, into the view axis."""
    size: tl.constexpr = triton.next_power_of_2(count)
    values = tl.broadcast_to(tl.load(address), (1, size, address.shape[2]))
    for view in range(1, count):
        values = tl.where(view_index(size) == view, tl.load(address + view * stride), values)
    return values


@triton.jit
def store_views(address: tl.tensor, count: tl.constexpr, x: tl.tensor, block: Block) -> None:
    """Write `count` adjacent values at each row's `address`."""
    view = view_index(x.shape[1])
    tl.store(address + view, x, block.leads & (view < count))


@triton.jit
def _rows_left(block: Block, spec: Spec) -> tl.tensor:
    return tl.minimum(block.batch_size - _first_row(spec), spec.rows).to(tl.int32)


@triton.jit
def _program_start(
    start: tl.tensor, count: tl.constexpr, aligned: tl.constexpr, spec: Spec
) -> tl.tensor:
    """The address of this program's first row in a contiguous (N, count, K) array."""
    start += _first_row(spec) * (count * spec.classes)
    if aligned:
        start = tl.multiple_of(start, vector_bytes(count * spec.classes, start.dtype.element_ty))
    return start


@triton.jit
def _vector_places(chunk: tl.tensor, spec: Spec) -> tl.tuple:
    """The row and class in a tile whose last axis holds each thread's vector, side by side."""
    vectors: tl.constexpr = spec.steps // spec.vector
    width: tl.constexpr = spec.lanes * spec.vector
    place = tl.arange(0, spec.rows * width)[None, None, :]
    step = chunk * vectors + tl.arange(0, vectors)[:, None, None]
    return place // width, step * width + place % width


@triton.jit
def _anchor(address: tl.tensor, spec: Spec) -> tl.tensor:
    """Zeros that come from a load, and so tie whatever depends on them to the tile's layout.

    Triton repeats a gather in any layout that it likes, but never a load. Without this it may move
    the whole computation into the layout of the final store, where views lie across threads.
    """
    x = tl.load(tl.broadcast_to(address, (1, 1, spec.rows * spec.lanes))).to(real(spec))
    return (x > x).to(tl.int32)


@triton.jit
def load_evidence(chunk: tl.tensor, block: Block, spec: Spec) -> tl.tensor:
    """Read a chunk. Missing views and the padding may hold anything, even NaN."""
    shape: tl.constexpr = (spec.steps, spec.padded_views, spec.rows * spec.lanes)
    view, index = view_index(spec.padded_views), class_index(chunk, spec)
    if spec.staged:
        # A few lanes would each use a scrap of a sector. So all threads read the program's rows
        # in order, and then pick their own values from shared memory.
        length: tl.constexpr = spec.views * spec.classes
        place = tl.arange(0, triton.next_power_of_2(spec.rows * length))
        start = _program_start(block.evidence, spec.views, True, spec)
        run = tl.load(start + place, place < _rows_left(block, spec) * length)
        row = (block.row - _first_row(spec)).to(tl.int32) + _anchor(start, spec)
        inside = (view < spec.views) & (index < spec.classes)
        wanted = tl.where(inside, row * length + view * spec.classes + index, 0)
        return tl.reshape(tl.gather(run, tl.reshape(wanted, (wanted.numel,)), 0), shape)
    elif spec.vector > 1:
        row, index = _vector_places(chunk, spec)
        row = tl.minimum(row, _rows_left(block, spec) - 1)
        start = _program_start(block.evidence, spec.views, True, spec)
        inside = (view < spec.views) & (index < spec.classes)
        x = tl.load(start + ((row * spec.views + view) * spec.classes + index), inside)
        x = tl.reshape(x, (x.shape[0], x.shape[1], spec.rows * spec.lanes, spec.vector))
        return tl.reshape(tl.permute(x, (0, 3, 1, 2)), shape)
    else:
        return tl.load(block.source + index, block.present & (index < spec.classes))


@triton.jit
def load_classes(
    start: tl.tensor, count: tl.constexpr, chunk: tl.tensor, block: Block, spec: Spec
) -> tl.tensor:
    """Read a chunk of a contiguous (N, count, K) array."""
    view, index = view_index(triton.next_power_of_2(count)), class_index(chunk, spec)
    address = start + block.row * (count * spec.classes) + view * spec.classes + index
    return tl.load(address, (view < count) & (index < spec.classes), 0)


@triton.jit
def store_classes(
    start: tl.tensor, count: tl.constexpr, chunk: tl.tensor, x: tl.tensor, block: Block, spec: Spec
) -> None:
    """Write a chunk of an aligned, contiguous (N, count, K) array."""
    view, index = view_index(x.shape[1]), class_index(chunk, spec)
    x = tl.where((view < count) & (index < spec.classes), x, 0).to(start.dtype.element_ty)
    row = _thread(spec) // spec.lanes
    if spec.lanes < 32:
        # So few lanes would write memory in scraps. The tile first changes hands, through shared
        # memory, so that neighbouring threads hold neighbouring classes and views.
        width: tl.constexpr = spec.steps * spec.lanes
        length: tl.constexpr = x.shape[1] * width
        x = tl.reshape(tl.permute(_split_threads(x, spec), (2, 1, 0, 3)), (spec.rows, length))
        row, place = tl.arange(0, spec.rows)[:, None], tl.arange(0, length)[None, :]
        view, index = place // width, chunk * width + place % width
    elif spec.vector > 1:
        x = tl.reshape(x, (spec.steps // spec.vector, spec.vector, x.shape[1], x.shape[2]))
        x = tl.permute(x, (0, 2, 3, 1))
        x = tl.reshape(x, (x.shape[0], x.shape[1], spec.rows * spec.lanes * spec.vector))
        row, index = _vector_places(chunk, spec)
    inside = (row < _rows_left(block, spec)) & (view < count) & (index < spec.classes)
    # Told of the alignment, Triton would move a plain tile between threads to form vectors.
    start = _program_start(start, count, spec.lanes < 32 or spec.vector > 1, spec)
    tl.store(start + ((row * count + view) * spec.classes + index), x, inside)
