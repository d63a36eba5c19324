"""torch.ops.viewfuse.opinion: the registered operator behind every part of an opinion."""

from typing import Any

import torch
from torch import Tensor

from . import _reference_backend as reference
from ._backend import LIBRARY, is_plain_eager, launchers
from ._inputs import adjacent_classes, contiguous, result_dtype

OPINION_FIELDS = ("evidence", "belief", "uncertainty", "view_belief", "view_uncertainty", "pairs")

_ARGUMENTS = "Tensor evidence, Tensor? mask, str? activation, str fusion, str backend"
# A field that is not wanted comes back empty.
_OUTPUTS = ", ".join("Tensor" for _ in OPINION_FIELDS)
LIBRARY.define(f"opinion({_ARGUMENTS}, bool[] wanted) -> ({_OUTPUTS})")
_UPSTREAM = ", ".join(f"Tensor? by_{name}" for name in OPINION_FIELDS)
LIBRARY.define(f"opinion_backward({_ARGUMENTS}, {_UPSTREAM}) -> Tensor")


def run_opinion(
    evidence: Tensor,
    mask: Tensor | None,
    activation: str | None,
    fusion: str,
    backend: str,
    wanted: list[bool],
) -> tuple[Tensor, ...]:
    """Without a gradient to record, this bypasses the dispatcher, as the loss does."""
    settings = activation, fusion, backend, wanted
    if is_plain_eager([evidence, mask]) and not (
        evidence.requires_grad and torch.is_grad_enabled()
    ):
        return _forward(evidence, mask, *settings)
    return torch.ops.viewfuse.opinion.default(evidence, mask, *settings)


def _allocate(evidence: Tensor, wanted: list[bool]) -> tuple[Tensor, ...]:
    n, v, k = evidence.shape
    shapes = ((n, k), (n, k), (n,), (n, v, k), (n, v), (n, v, v))
    return tuple(
        evidence.new_empty(shape if is_wanted else (0,), dtype=result_dtype(evidence))
        for shape, is_wanted in zip(shapes, wanted, strict=True)
    )


def _forward(
    evidence: Tensor,
    mask: Tensor | None,
    activation: str | None,
    fusion: str,
    backend: str,
    wanted: list[bool],
) -> tuple[Tensor, ...]:
    fields = _allocate(evidence, wanted)
    launchers(backend, evidence).opinion_forward(
        adjacent_classes(evidence), contiguous(mask), activation, fusion, _only(fields, wanted)
    )
    return fields


def _fake_forward(
    evidence: Tensor,
    mask: Tensor | None,
    activation: str | None,
    fusion: str,
    backend: str,
    wanted: list[bool],
) -> tuple[Tensor, ...]:
    return _allocate(evidence, wanted)


def _backward(
    evidence: Tensor,
    mask: Tensor | None,
    activation: str | None,
    fusion: str,
    backend: str,
    *by_fields: Tensor | None,
) -> Tensor:
    upstream = [contiguous(field) for field in by_fields]
    return launchers(backend, evidence).opinion_backward(
        adjacent_classes(evidence), contiguous(mask), activation, fusion, upstream
    )


def _fake_backward(evidence: Tensor, *_: Any) -> Tensor:
    return evidence.new_empty(evidence.shape)


def _only(fields: tuple[Tensor | None, ...], wanted: list[bool]) -> list[Tensor | None]:
    return [field if is_wanted else None for field, is_wanted in zip(fields, wanted, strict=True)]


def _setup_context(ctx: Any, inputs: tuple, output: tuple) -> None:
    evidence, mask, ctx.activation, ctx.fusion, ctx.backend, ctx.wanted = inputs
    ctx.save_for_backward(evidence, mask)
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, *gradients: Tensor | None) -> tuple:
    evidence, mask = ctx.saved_tensors
    upstream = _only(gradients, ctx.wanted)
    if all(field is None for field in upstream):
        gradient = None
    elif torch.is_grad_enabled():
        fields = reference.opinion_fields(evidence, mask, ctx.activation, ctx.fusion)
        (gradient,) = reference.differentiable_gradients(fields, upstream, [evidence])
    else:
        gradient = torch.ops.viewfuse.opinion_backward.default(
            evidence, mask, ctx.activation, ctx.fusion, ctx.backend, *upstream
        )
    return gradient, None, None, None, None, None


LIBRARY.impl("opinion", _forward, "CompositeExplicitAutograd")
LIBRARY.impl("opinion_backward", _backward, "CompositeExplicitAutograd")
torch.library.register_fake("viewfuse::opinion", _fake_forward, lib=LIBRARY)
torch.library.register_fake("viewfuse::opinion_backward", _fake_backward, lib=LIBRARY)
torch.library.register_autograd(
    "viewfuse::opinion", _differentiate, setup_context=_setup_context, lib=LIBRARY
)
