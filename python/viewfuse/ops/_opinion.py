"""Opinions and their parts."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._evidential.opinion import Opinion
from .._evidential.options import Activation, Backend, Fusion, LossOptions, check_choice
from . import _reference_backend as reference
from ._backend import can_inspect, choose_backend, is_plain_eager
from ._inputs import as_view_weight, check_inputs
from ._nan import is_hunting_nan, refuse_bad_values
from ._opinion_operator import OPINION_FIELDS, run_opinion


def accumulate_evidence(
    evidence: Tensor,
    *,
    activation: Activation = None,
    fusion: Fusion = "sum",
    view_weight: Tensor | Sequence[float] | None = None,
    mask: Tensor | None = None,
    backend: Backend = "auto",
) -> Tensor:
    """Fuse the views' evidence: (N, V, K) -> (N, K).

    Dempster's rule multiplies, and can overflow to infinity. `opinion` and the losses do not.
    """
    if view_weight is not None:
        evidence, activation = _weigh(evidence, view_weight, mask, activation, backend), None
    return _fields(evidence, mask, activation, fusion, backend, ("evidence",))[0]


def pairwise_opinion_entropy(
    evidence: Tensor,
    *,
    activation: Activation = None,
    mask: Tensor | None = None,
    backend: Backend = "auto",
) -> Tensor:
    """Jensen-Shannon divergence of each pair of views' probabilities: (N, V, K) -> (N, V, V).

    It is in bits, so from 0 to 1. The diagonal and a missing view's pairs are 0.
    """
    return _fields(evidence, mask, activation, "sum", backend, ("pairs",))[0]


def opinion(
    evidence: Tensor,
    *,
    base_rate: Tensor | Sequence[float] | None = None,
    activation: Activation = None,
    fusion: Fusion = "sum",
    view_weight: Tensor | Sequence[float] | None = None,
    mask: Tensor | None = None,
    backend: Backend = "auto",
) -> Opinion[Tensor]:
    """Fuse (N, V, K) evidence into an `Opinion`, every field of which is differentiable.

    `base_rate`, (K,) or (N, K), is the probability that uncertainty falls back to; uniform by
    default. It moves `probability`, `entropy` and `view_probability`, but not the conflicts.
    `view_weight` moves the fused opinion, but not the views' own or the conflicts.
    """
    fused, belief, uncertainty, view_belief, view_uncertainty, pairs = _fields(
        evidence, mask, activation, fusion, backend, OPINION_FIELDS
    )
    if view_weight is not None:
        weighted = _weigh(evidence, view_weight, mask, activation, backend)
        fused, belief, uncertainty = _fields(
            weighted, mask, None, fusion, backend, OPINION_FIELDS[:3]
        )
    rate = _check_base_rate(base_rate, belief)
    probability = belief + rate * uncertainty[:, None]
    log_probability = (probability + torch.finfo(probability.dtype).tiny).log2()
    views = torch.full_like(uncertainty, evidence.shape[1]) if mask is None else mask.bool().sum(1)
    return Opinion(
        evidence=fused,
        belief=belief,
        probability=probability,
        uncertainty=uncertainty,
        entropy=(0 - (probability * log_probability).sum(1)).clamp(min=0),  # never -0.0
        conflict=pairs.sum((1, 2)) / (views * (views - 1)).clamp(min=1),
        view_probability=view_belief + rate.unsqueeze(-2) * view_uncertainty[..., None],
        view_uncertainty=view_uncertainty,
        pairwise_conflict=pairs,
    )


def _fields(
    evidence: Tensor,
    mask: Tensor | None,
    activation: Activation,
    fusion: Fusion,
    backend: str,
    names: tuple[str, ...],
) -> list[Tensor]:
    check_choice("activation", activation)
    check_choice("fusion", fusion)
    mask, _ = check_inputs(evidence, None, mask)
    backend = choose_backend(backend, evidence.device)
    if is_plain_eager([evidence, mask]) and is_hunting_nan():
        refuse_bad_values(evidence, None, mask, (), LossOptions(activation))
    if backend == "reference":
        fields = reference.opinion_fields(evidence, mask, activation, fusion)
    else:
        wanted = [name in names for name in OPINION_FIELDS]
        fields = list(run_opinion(evidence, mask, activation, fusion, backend, wanted))
    return [fields[OPINION_FIELDS.index(name)] for name in names]


def _weigh(
    evidence: Tensor,
    view_weight: Tensor | Sequence[float],
    mask: Tensor | None,
    activation: Activation,
    backend: str,
) -> Tensor:
    """Each view's evidence after the activation, times its weight. A negative one gives NaN."""
    given = (0.0, 0.0, 0.0, as_view_weight(view_weight, evidence))
    mask, weights = check_inputs(evidence, None, mask, given)
    weight = torch.as_tensor(weights[-1])
    if can_inspect(weight) and can_inspect(evidence):
        refuse_bad_values(evidence, None, mask, weights, LossOptions(activation))
    weight = weight.masked_fill(weight < 0, torch.nan)
    if mask is not None:
        weight, mask = torch.where(mask, weight, 0), mask.reshape(-1, 1)
    alone = evidence.flatten(0, 1).unsqueeze(1)  # each view as a row of its own
    (activated,) = _fields(alone, mask, activation, "sum", backend, ("evidence",))
    return activated.view(evidence.shape) * weight.unsqueeze(-1)


def _check_base_rate(base_rate: Tensor | Sequence[float] | None, belief: Tensor) -> Tensor:
    classes = belief.shape[1]
    if base_rate is None:
        return belief.new_full((1,), 1 / classes)
    rate = torch.as_tensor(base_rate, dtype=belief.dtype, device=belief.device)
    if rate.shape != (classes,) and rate.shape != belief.shape:
        raise ValueError(
            f"base_rate must have shape ({classes},) or {tuple(belief.shape)}, "
            f"got {tuple(rate.shape)}."
        )
    total = rate.sum(-1, keepdim=True)
    valid = (rate >= 0).all(-1, keepdim=True) & ((total - 1).abs() < 1e-2)
    if can_inspect(valid) and not valid.all():
        raise ValueError("base_rate must be probabilities: not negative, and summing to 1.")
    return (rate / total).masked_fill(~valid, torch.nan)
