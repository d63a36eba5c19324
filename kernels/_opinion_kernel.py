"""The fields of an opinion, or the gradient of any of them."""

import triton
import triton.language as tl

from ._consistency import pair_entropy, pair_entropy_slope
from ._evidence import (
    Chunk,
    Dirichlet,
    Strength,
    Totals,
    find_totals,
    fused_opinion,
    opinion_of,
    read_chunk,
    revisit,
    spread_to_views,
    view_opinions,
)
from ._expectation import expectation_sums, gradient_through_probability
from ._math import at_least, at_most, power_of_two
from ._spec import Spec, real, runtime_kernel
from ._tile import (
    Block,
    add_each,
    load_classes,
    load_views,
    locate_block,
    pick_view,
    store_classes,
    store_views,
    sum_lanes,
    sum_where,
    view_index,
    zeros,
)


@runtime_kernel
def opinion_kernel(
    evidence: tl.tensor,
    mask: tl.tensor,
    batch_size: tl.int64,
    row_stride: tl.int64,
    view_stride: tl.int64,
    fused: tl.tensor,
    belief: tl.tensor,
    uncertainty: tl.tensor,
    view_belief: tl.tensor,
    view_uncertainty: tl.tensor,
    pairs: tl.tensor,
    gradient: tl.tensor,
    spec: tl.constexpr,
) -> None:
    """Writes the fields that are given or, if `gradient` is given, reads their gradients."""
    block = locate_block(evidence, mask, batch_size, row_stride, view_stride, None, 0, spec)
    first = read_chunk(0, block, spec)
    totals = find_totals(first, -1, block, spec)

    if gradient is None:
        for chunk in range(spec.chunks):
            tile = revisit(chunk, first, block, spec)
            if fused is not None:
                value = _unscale(tile.fused, tile.fused_exponent) * totals.poison
                store_classes(fused, 1, chunk, value, block, spec)
            if belief is not None:
                value = _belief(fused_opinion(tile, totals, spec)) * totals.poison
                store_classes(belief, 1, chunk, value, block, spec)
            if view_belief is not None:
                value = _belief(view_opinions(tile, totals)) * totals.poison
                store_classes(view_belief, spec.views, chunk, value, block, spec)
        if uncertainty is not None:
            store_views(
                uncertainty + block.row, 1, _uncertainty(totals.fused, spec) * totals.poison, block
            )
        if view_uncertainty is not None:
            by_view = _uncertainty(totals.views, spec) * totals.poison
            store_views(view_uncertainty + block.row * spec.views, spec.views, by_view, block)
        if pairs is not None:
            _write_pairs(pairs, first, totals, block, spec)
    else:
        fused_sums, _ = _gradient_sums(False, belief, uncertainty, None, first, totals, block, spec)
        view_sums, last = _gradient_sums(
            True, view_belief, view_uncertainty, pairs, first, totals, block, spec
        )
        for chunk in range(spec.chunks):
            tile = revisit(chunk, first, block, spec)
            opinion, views = fused_opinion(tile, totals, spec), view_opinions(tile, totals)
            by_fused = zeros(1, spec)
            if belief is not None or uncertainty is not None:
                h = _by_probability(belief, None, 1, chunk, opinion, block, spec)
                by_fused = gradient_through_probability(
                    h, fused_sums[3], 1, fused_sums, opinion, True
                )
            if fused is not None:
                by_fused += _from_evidence(load_classes(fused, 1, chunk, block, spec), tile, spec)
            total = spread_to_views(by_fused, tile, block, spec)
            if view_belief is not None or view_uncertainty is not None or pairs is not None:
                h = last
                if spec.chunks > 1:
                    h = _by_probability(view_belief, pairs, spec.views, chunk, views, block, spec)
                total += gradient_through_probability(h, view_sums[3], 1, view_sums, views, True)
            total = tl.where(block.present, total * tile.slope * totals.poison, 0)
            store_classes(gradient, spec.views, chunk, total, block, spec)


@triton.jit
def _unscale(x: tl.tensor, exponent: tl.tensor) -> tl.tensor:
    """Infinite where Dempster's rule overflows."""
    return x * power_of_two(tl.minimum(exponent, x.dtype.exponent_bias + 1), x.dtype)


@triton.jit
def _belief(opinion: Dirichlet) -> tl.tensor:
    scale = power_of_two(opinion.exponent - opinion.strength.exponent, opinion.evidence.dtype)
    return opinion.evidence * (1 / opinion.strength.value) * scale


@triton.jit
def _uncertainty(strength: Strength, spec: Spec) -> tl.tensor:
    """Divided with correct rounding, so that it is 1 without evidence, and never more."""
    classes = tl.full(strength.value.shape, spec.classes, real(spec))
    if real(spec) == tl.float32:
        quotient = tl.div_rn(classes, strength.value)
    else:
        quotient = classes / strength.value
    return quotient * power_of_two(-strength.exponent, real(spec))


@triton.jit
def _is_present(view: tl.tensor, block: Block, spec: Spec) -> tl.tensor:
    return pick_view(block.present.to(real(spec)), view) != 0


@triton.jit
def _write_pairs(out: tl.tensor, first: Chunk, totals: Totals, block: Block, spec: Spec) -> None:
    for view in range(spec.views):
        bits = zeros(spec.padded_views, spec)
        for chunk in range(spec.chunks):
            tile = revisit(chunk, first, block, spec)
            p = view_opinions(tile, totals).probability
            bits += sum_where(tile.is_class, pair_entropy(p, pick_view(p, view)), 0)
        bits = at_most(at_least(sum_lanes(bits, spec), 0), 1)
        bits = tl.where(block.present & _is_present(view, block, spec), bits, 0) * totals.poison
        store_views(out + (block.row * spec.views + view) * spec.views, spec.views, bits, block)


@triton.jit
def _by_probability(
    by_belief: tl.tensor,
    by_pairs: tl.tensor,
    count: tl.constexpr,
    chunk: tl.tensor,
    opinion: Dirichlet,
    block: Block,
    spec: Spec,
) -> tl.tensor:
    p = opinion.probability
    if by_belief is None:
        h = tl.full(p.shape, 0, real(spec))
    else:
        h = load_classes(by_belief, count, chunk, block, spec)
    if by_pairs is not None:
        matrix = by_pairs + block.row * (count * count)
        for view in range(count):
            weight = load_views(matrix + view, count, count)
            weight += load_views(matrix + view * count, count, 1)
            is_pair = _is_present(view, block, spec) & (view_index(p.shape[1]) != view)
            h += tl.where(is_pair, weight, 0) * pair_entropy_slope(p, pick_view(p, view))
    return h


@triton.jit
def _gradient_sums(
    of_views: tl.constexpr,
    by_belief: tl.tensor,
    by_uncertainty: tl.tensor,
    by_pairs: tl.tensor,
    first: Chunk,
    totals: Totals,
    block: Block,
    spec: Spec,
) -> tl.tuple:
    """`expectation_sums` and then the derivative by log(S); and the last chunk's derivative by p.

    Both follow from belief = p - 1/S and uncertainty = K/S.
    """
    count: tl.constexpr = spec.views if of_views else 1
    by_inverse = zeros(spec.padded_views if of_views else 1, spec)
    sums = [by_inverse, by_inverse, by_inverse]
    h = tl.full(first.evidence.shape if of_views else first.fused.shape, 0, real(spec))
    if by_belief is not None or by_pairs is not None:
        for chunk in range(spec.chunks):
            tile = revisit(chunk, first, block, spec)
            opinion = opinion_of(of_views, tile, totals, spec)
            h = _by_probability(by_belief, by_pairs, count, chunk, opinion, block, spec)
            sums = add_each(sums, expectation_sums(h, opinion, tile.is_class, True))
            if by_belief is not None:
                upstream = load_classes(by_belief, count, chunk, block, spec)
                by_inverse -= sum_where(tile.is_class, upstream, 0)
        sums, by_inverse = [sum_lanes(x, spec) for x in sums], sum_lanes(by_inverse, spec)
    if by_uncertainty is not None:
        by_inverse += spec.classes * load_views(by_uncertainty + block.row * count, count, 1)
    strength = totals.views if of_views else totals.fused
    return (sums[0], sums[1], sums[2], -by_inverse * strength.inverse), h


@triton.jit
def _from_evidence(upstream: tl.tensor, tile: Chunk, spec: Spec) -> tl.tensor:
    """The fused evidence's gradient, in the fused opinion's convention."""
    if spec.fusion == "dempster":
        unit = power_of_two(-tile.fused_exponent, real(spec))
        # An overflow matters only where the evidence is used.
        alpha = tl.where(upstream == 0, 0, _unscale(tile.fused + unit, tile.fused_exponent))
        upstream *= alpha
    return upstream
