"""Opinions and their parts."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._evidential.opinion import Opinion
from .._evidential.options import Activation, Backend, Fusion, check_choice
from . import _reference_backend as reference
from ._backend import can_inspect, choose_backend
from ._inputs import check_inputs
from ._opinion_operator import OPINION_FIELDS, run_opinion


def accumulate_evidence(
    evidence: Tensor,
    *,
    activation: Activation = None,
    fusion: Fusion = "sum",
    mask: Tensor | None = None,
    backend: Backend = "auto",
) -> Tensor:
    """Fuse the views' evidence: (N, V, K) -> (N, K).

    Dempster's rule multiplies, and can overflow to infinity. `opinion` and the losses do not.
    """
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
    mask: Tensor | None = None,
    backend: Backend = "auto",
) -> Opinion[Tensor]:
    """Fuse (N, V, K) evidence into an `Opinion`, every field of which is differentiable.

    `base_rate`, (K,) or (N, K), is the probability that uncertainty falls back to; uniform by
    default. It moves `probability`, `entropy` and `view_probability`, but not the conflicts.
    """
    fused, belief, uncertainty, view_belief, view_uncertainty, pairs = _fields(
        evidence, mask, activation, fusion, backend, OPINION_FIELDS
    )
    rate = _check_base_rate(base_rate, belief)
    probability = belief + rate * uncertainty[:, None]
    log_probability = probability.clamp(min=torch.finfo(probability.dtype).tiny).log2()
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
    if backend == "reference":
        fields = reference.opinion_fields(evidence, mask, activation, fusion)
    else:
        wanted = [name in names for name in OPINION_FIELDS]
        fields = list(run_opinion(evidence, mask, activation, fusion, backend, wanted))
    return [fields[OPINION_FIELDS.index(name)] for name in names]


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
