"""The whole loss of each row, or its gradient.

Passes over a row's classes: one for the strengths, one for the sums that each term needs, and in
backward one for the gradient.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ._consistency import disagreement, disagreement_slopes, products_fit
from ._evidence import (
    Chunk,
    Strength,
    Totals,
    find_totals,
    opinion_of,
    read_chunk,
    revisit,
    spread_to_views,
    view_opinions,
    weigh,
)
from ._expectation import expectation_sums, gradient_through_probability
from ._kl import kl_gradient, kl_sums, kl_value
from ._math import at_least, reciprocal
from ._prediction_loss import prediction_gradient, prediction_sums, prediction_value
from ._soft_target import read_soft_target, soft_gradient, soft_sums, soft_values
from ._spec import Spec, pair_by_pair, real, runtime_kernel
from ._tile import (
    Block,
    add_each,
    locate_block,
    store_classes,
    store_views,
    sum_lanes,
    sum_where,
    zeros,
)

# With more views, the pairs of all steps at once would fill the registers.
MOST_VIEWS_AT_ONCE = tl.constexpr(8)


class Task(NamedTuple):
    """What is asked of each row."""

    label: tl.tensor  # -1 where the target is out of range, or is not probabilities
    soft_target: tl.tuple  # a SoftTarget, if the target is one
    counted: tl.tensor  # false for an ignored row
    consistency_weight: tl.tensor
    view_loss_weight: tl.tensor
    kl_weight: tl.tensor
    per_pair: tl.tensor  # 1 / (V - 1)
    per_opinion: tl.tensor  # 1 / (1 + view_loss_weight * V) if opinions are averaged, else 1


@runtime_kernel
def loss_kernel(
    evidence: tl.tensor,
    mask: tl.tensor,
    batch_size: tl.int64,
    row_stride: tl.int64,
    view_stride: tl.int64,
    target: tl.tensor,
    ignore_index: tl.int64,
    consistency_weights: tl.tensor,
    consistency_stride: tl.int64,
    consistency_constant: tl.float64,
    view_loss_weights: tl.tensor,
    view_loss_stride: tl.int64,
    view_loss_constant: tl.float64,
    kl_weights: tl.tensor,
    kl_stride: tl.int64,
    kl_constant: tl.float64,
    view_weights: tl.tensor,
    view_weight_stride: tl.int64,
    upstream: tl.tensor,
    upstream_stride: tl.int64,
    count: tl.tensor,
    gradient: tl.tensor,
    subtotals: tl.tensor,
    losses: tl.tensor,
    weight_gradient: tl.tensor,
    spec: tl.constexpr,
) -> None:
    """Writes `gradient` if it is given. Otherwise `subtotals`, and the last two if they are given.

    `subtotals` is (2, programs): each program's count of rows, and the sum of their losses.
    """
    block = locate_block(
        evidence, mask, batch_size, row_stride, view_stride, view_weights, view_weight_stride, spec
    )
    first = read_chunk(0, block, spec)
    label, soft_target, counted = _read_target(target, ignore_index, block, spec)
    view_loss_weight = _read_weight(
        view_loss_weights, view_loss_stride, view_loss_constant, block, spec
    )
    averaged_views = block.present_count * spec.average_opinions
    task = Task(
        label,
        soft_target,
        counted,
        _read_weight(consistency_weights, consistency_stride, consistency_constant, block, spec),
        view_loss_weight,
        _read_weight(kl_weights, kl_stride, kl_constant, block, spec),
        1 / at_least(block.present_count - 1, 1),
        1 / (1 + view_loss_weight * averaged_views),
    )
    totals = find_totals(first, label, block, spec)
    poison = tl.where(label < 0, float("nan"), totals.poison)

    if gradient is not None:
        scale = tl.load(upstream + block.row * upstream_stride) * poison
        if count is not None:  # 0 only if no row is counted, and then none has a gradient
            scale *= reciprocal(tl.load(count))
        if spec.pairs_per_log == 1 or products_fit(totals, spec):
            _write_gradient(gradient, scale, first, totals, task, block, spec)
        else:
            _write_gradient(gradient, scale, first, totals, task, block, pair_by_pair(spec))
    else:
        loss, by_weights = _evaluate(first, totals, task, block, spec)
        loss = tl.where(counted, loss * poison, 0)
        if losses is not None:
            tl.store(losses + block.row, loss, block.leads)
        if weight_gradient is not None:
            weight_gradient += block.row * (3 + spec.views * spec.weighted)
            for i in tl.static_range(3):
                by_weight = tl.where(counted, by_weights[i] * poison, 0)
                tl.store(weight_gradient + i, by_weight, block.leads)
            if spec.weighted:
                by_view = _view_weight_gradient(first, totals, task, block, spec) * poison
                by_view = tl.where(block.present & counted, by_view, 0)
                store_views(weight_gradient + 3, spec.views, by_view, block)
        subtotals += tl.program_id(0)
        tl.store(subtotals, _sum_rows(counted.to(real(spec)), block))
        tl.store(subtotals + tl.num_programs(0), _sum_rows(loss, block))


@triton.jit
def _sum_rows(x: tl.tensor, block: Block) -> tl.tensor:
    return tl.sum(tl.where(block.leads, x, 0))


@triton.jit
def _read_target(target: tl.tensor, ignore_index: tl.tensor, block: Block, spec: Spec) -> tl.tuple:
    """The first three fields of a Task."""
    if target is None:
        return tl.full((), 0, tl.int32), (), tl.full((), True, tl.int1)
    elif spec.soft:
        soft_target, is_valid = read_soft_target(target, block, spec)
        return tl.where(is_valid, 0, -1), soft_target, tl.full((), True, tl.int1)
    else:
        label = tl.load(target + block.row)
        in_range = (label >= 0) & (label < spec.classes)
        return tl.where(in_range, label.to(tl.int32), -1), (), label != ignore_index


@triton.jit
def _read_weight(
    weights: tl.tensor, stride: tl.tensor, constant: tl.tensor, block: Block, spec: Spec
) -> tl.tensor:
    if weights is None:
        return tl.full((), constant, real(spec))
    else:
        weight = tl.load(weights + block.row * stride)
        return tl.where(weight < 0, float("nan"), weight)


@triton.jit
def _is_wrong(tile: Chunk, task: Task) -> tl.tensor:
    return tile.is_class & (tile.index != task.label)


@triton.jit
def _opinion_sums(
    of_views: tl.constexpr, first: Chunk, totals: Totals, task: Task, block: Block, spec: Spec
) -> tl.tuple:
    """The sums of the prediction loss and those of KL, for the fused opinion or for each view."""
    if spec.soft:
        return soft_sums(of_views, first, totals, task.soft_target, block, spec)
    else:
        zero = zeros(spec.padded_views if of_views else 1, spec)
        prediction, kl = (zero, zero, zero, zero), (zero, zero)
        for chunk in range(spec.chunks):
            tile = revisit(chunk, first, block, spec)
            opinion = opinion_of(of_views, tile, totals, spec)
            is_target, is_wrong = tile.is_class & (tile.index == task.label), _is_wrong(tile, task)
            prediction = add_each(prediction, prediction_sums(opinion, is_target, is_wrong, spec))
            if spec.kl:
                kl = add_each(kl, kl_sums(opinion, is_wrong))
        return [sum_lanes(x, spec) for x in prediction], [sum_lanes(x, spec) for x in kl]


@triton.jit
def _opinion_loss(
    sums: tl.tuple, strength: Strength, scaled: tl.constexpr, task: Task, spec: Spec
) -> tl.tuple:
    """The prediction loss with the weighted KL, and KL alone."""
    if spec.soft:
        loss, kl = soft_values(sums)
    else:
        loss = prediction_value(sums[0], strength, scaled, spec)
        kl = kl_value(sums[1], strength, spec) if spec.kl else tl.full(loss.shape, 0, real(spec))
    return loss + task.kl_weight * kl if spec.kl else loss, kl


@triton.jit
def _opinion_gradient(
    of_views: tl.constexpr,
    sums: tl.tuple,
    chunk: tl.tensor,
    tile: Chunk,
    totals: Totals,
    task: Task,
    block: Block,
    spec: Spec,
) -> tl.tensor:
    scaled: tl.constexpr = spec.fusion == "dempster" and not of_views
    opinion = opinion_of(of_views, tile, totals, spec)
    if spec.soft:
        gradient = soft_gradient(
            sums, opinion, scaled, task.kl_weight, task.soft_target, chunk, block, spec
        )
    else:
        is_wrong = _is_wrong(tile, task)
        gradient = prediction_gradient(sums[0], opinion, is_wrong, scaled, spec)
        if spec.kl:
            gradient += task.kl_weight * kl_gradient(sums[1], opinion, is_wrong, scaled, spec)
    return gradient


@triton.jit
def _sum_disagreement(first: Chunk, totals: Totals, block: Block, spec: Spec) -> tl.tensor:
    total = zeros(1, spec)
    for chunk in range(spec.chunks):
        tile = revisit(chunk, first, block, spec)
        p = view_opinions(tile, totals).probability
        if spec.views <= MOST_VIEWS_AT_ONCE:
            total += sum_where(tile.is_class, disagreement(p, totals, block, spec), 0)
        else:
            for step in tl.static_range(p.shape[0]):
                is_step = tl.arange(0, spec.steps)[:, None, None] == step
                parts = disagreement(sum_where(is_step, p, 0), totals, block, spec)
                total += sum_where(is_step & tile.is_class, parts, 0)
    return total


@triton.jit
def _add_slopes(
    sums: tl.tuple,
    by_certainty: tl.tensor,
    tile: Chunk,
    careful: tl.constexpr,
    totals: Totals,
    block: Block,
    spec: Spec,
) -> tl.tuple:
    """The disagreement's derivative by p, and the first two arguments with this chunk added."""
    views = view_opinions(tile, totals)
    p = views.probability
    if spec.views <= MOST_VIEWS_AT_ONCE:
        h, parts = disagreement_slopes(p, totals, block, spec)
        sums = add_each(sums, expectation_sums(h, views, tile.is_class, careful))
        by_certainty += sum_where(tile.is_class, parts, 0)
    else:
        h = p
        for step in tl.static_range(p.shape[0]):
            is_step = tl.arange(0, spec.steps)[:, None, None] == step
            step_h, parts = disagreement_slopes(sum_where(is_step, p, 0), totals, block, spec)
            h = tl.where(is_step, step_h, h)
            sums = add_each(sums, expectation_sums(step_h, views, is_step & tile.is_class, careful))
            by_certainty += sum_where(is_step & tile.is_class, parts, 0)
    return h, sums, by_certainty


@triton.jit
def _evaluate(first: Chunk, totals: Totals, task: Task, block: Block, spec: Spec) -> tl.tuple:
    """Each row's loss, and its derivatives by the three weights."""
    consistency, prediction = zeros(1, spec), zeros(1, spec)
    view_losses, kl = zeros(1, spec), zeros(1, spec)
    if spec.loss is not None:
        sums = _opinion_sums(False, first, totals, task, block, spec)
        prediction, kl = _opinion_loss(sums, totals.fused, spec.fusion == "dempster", task, spec)
    if spec.view_losses:
        sums = _opinion_sums(True, first, totals, task, block, spec)
        view_losses, view_kl = _opinion_loss(sums, totals.views, False, task, spec)
        view_losses = sum_where(block.present, view_losses, 1)
        prediction += task.view_loss_weight * view_losses
        kl += task.view_loss_weight * sum_where(block.present, view_kl, 1)
    prediction *= task.per_opinion
    if spec.average_opinions:
        view_losses -= block.present_count * prediction
    if spec.consistency is not None:
        if spec.pairs_per_log == 1 or products_fit(totals, spec):
            consistency = _sum_disagreement(first, totals, block, spec)
        else:
            consistency = _sum_disagreement(first, totals, block, pair_by_pair(spec))
        consistency = at_least(sum_lanes(consistency, spec), 0) * task.per_pair
    by_weights = consistency, task.per_opinion * view_losses, task.per_opinion * kl
    return prediction + task.consistency_weight * consistency, by_weights


@triton.jit
def _view_weight_gradient(
    first: Chunk, totals: Totals, task: Task, block: Block, spec: Spec
) -> tl.tensor:
    sums = _opinion_sums(False, first, totals, task, block, spec)
    total = zeros(spec.padded_views, spec)
    for chunk in range(spec.chunks):
        tile = revisit(chunk, first, block, spec)
        by_fused = _opinion_gradient(False, sums, chunk, tile, totals, task, block, spec)
        by_weighted = spread_to_views(by_fused, tile, block, spec)
        total += sum_where(tile.is_class, by_weighted * tile.evidence, 0)
    return sum_lanes(total, spec) * task.per_opinion


@triton.jit
def _write_gradient(
    out: tl.tensor,
    scale: tl.tensor,
    first: Chunk,
    totals: Totals,
    task: Task,
    block: Block,
    spec: Spec,
) -> None:
    careful: tl.constexpr = spec.activation == "exp"  # whose slope is the evidence itself
    if spec.loss is not None:
        fused_sums = _opinion_sums(False, first, totals, task, block, spec)
    if spec.view_losses:
        view_sums = _opinion_sums(True, first, totals, task, block, spec)
    if spec.consistency is not None:
        zero = zeros(spec.padded_views, spec)
        sums, by_certainty = [zero, zero, zero], zero
        by_probability = tl.full(
            (spec.steps, spec.padded_views, spec.rows * spec.lanes), 0, real(spec)
        )
        for chunk in range(spec.chunks):
            tile = revisit(chunk, first, block, spec)
            by_probability, sums, by_certainty = _add_slopes(
                sums, by_certainty, tile, careful, totals, block, spec
            )
        sums = [sum_lanes(x, spec) for x in sums]
        by_log_strength = zero
        if spec.consistency == "conflict":
            by_log_strength = sum_lanes(by_certainty, spec) * spec.classes * totals.views.inverse

    for chunk in range(spec.chunks):
        tile = revisit(chunk, first, block, spec)
        views = view_opinions(tile, totals)
        if spec.loss is None:
            gradient = zeros(1, spec) * scale
        else:
            by_fused = _opinion_gradient(False, fused_sums, chunk, tile, totals, task, block, spec)
            gradient = spread_to_views(by_fused * (scale * task.per_opinion), tile, block, spec)
            gradient = weigh(gradient, block, spec)
        if spec.view_losses:
            weight = scale * task.per_opinion * task.view_loss_weight
            by_views = _opinion_gradient(True, view_sums, chunk, tile, totals, task, block, spec)
            gradient += weight * by_views
        if spec.consistency is not None:
            h = by_probability
            if spec.chunks > 1:
                h = disagreement_slopes(views.probability, totals, block, spec)[0]
            weight = scale * task.consistency_weight * task.per_pair
            gradient += gradient_through_probability(
                h, by_log_strength, weight, sums, views, careful
            )
        gradient = tl.where(block.present & task.counted, gradient * tile.slope, 0)
        store_classes(out, spec.views, chunk, gradient, block, spec)
