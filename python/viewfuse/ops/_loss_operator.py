"""torch.ops.viewfuse.loss: the registered operator behind every loss, and its autograd rule."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from .._options import WEIGHT_NAMES, LossOptions
from . import _reference_backend as reference
from ._backend import LIBRARY, has_saved_tensor_hooks, is_plain_eager, launchers
from ._inputs import Weights, adjacent_classes, contiguous, result_dtype
from ._kept_gradient import KeptGradient, by_row, divide

# A weight is its tensor where there is one, and else its constant. Each argument costs time in
# the dispatcher, so the choices travel as one string.
_ARGUMENTS = (
    "Tensor evidence, Tensor? target, Tensor? mask, "
    "Tensor? consistency_weight, Tensor? view_loss_weight, Tensor? kl_weight, "
    "float[] constants, str choices"
)
# Never change what an output means: torch.compile's disk cache outlives an upgrade, and would pair
# the new kernel with the old backward graph.
LIBRARY.define(
    f"loss({_ARGUMENTS}, bool with_gradient, bool with_weight_gradient)"
    " -> (Tensor loss, Tensor count, Tensor gradient, Tensor weight_gradient)"
)
LIBRARY.define(f"loss_backward(Tensor upstream, Tensor? count, {_ARGUMENTS}) -> Tensor")


def run_loss(
    evidence: Tensor,
    target: Tensor | None,
    mask: Tensor | None,
    weights: Weights,
    options: LossOptions,
    backend: str,
) -> Tensor:
    if torch.compiler.is_compiling():
        # As an operator's argument a float is frozen, and each new value would recompile.
        one = evidence.new_ones((), dtype=result_dtype(evidence))
        weights = tuple(w if isinstance(w, Tensor) or w == 0 else one * w for w in weights)
    tensors = [weight if isinstance(weight, Tensor) else None for weight in weights]
    constants = [0.0 if isinstance(w, Tensor) or w == 0 else w for w in weights]
    choices = (
        f"{backend} {options.activation} {options.fusion} {options.loss} {options.consistency} "
        f"{bool(options.average_opinions)} {int(options.ignore_index)} {options.reduction}"
    )
    recording = torch.is_grad_enabled()
    # On the CPU arithmetic costs more than memory, so the forward pass keeps the gradient. Not in
    # half precision, where it would be rounded, or underflow, before the loss scale reaches it.
    with_gradient = (
        recording and evidence.requires_grad and backend == "cpp" and evidence.element_size() > 2
    )
    with_weight_gradient = recording and any(t is not None and t.requires_grad for t in tensors)
    inputs = (evidence, target, mask, *tensors)
    settings = (constants, choices, with_gradient, with_weight_gradient)
    # Checkpointing and offloading must see the kept gradient, which only the operator saves.
    if is_plain_eager(inputs) and not (with_gradient and has_saved_tensor_hooks()):
        return _DirectLoss.apply(*inputs, *settings)
    return torch.ops.viewfuse.loss.default(*inputs, *settings)[0]


@lru_cache
def _parse(choices: str) -> tuple[str, LossOptions]:
    words: list[Any] = choices.split()
    backend, activation, fusion, loss, consistency, average, ignore_index, reduction = words
    activation = None if activation == "None" else activation
    return backend, LossOptions(
        activation, fusion, loss, consistency, average == "True", int(ignore_index), reduction
    )


def _weights(tensors: Sequence[Tensor | None], constants: Sequence[float]) -> Weights:
    return tuple(c if t is None else t for t, c in zip(tensors, constants, strict=True))


def _launch(
    evidence: Tensor, target: Tensor | None, mask: Tensor | None, *rest: Any, **cpp_options: float
) -> tuple:
    *tensors, constants, choices, with_gradient, with_weight_gradient = rest
    backend, options = _parse(choices)
    return launchers(backend, evidence).loss_forward(
        adjacent_classes(evidence),
        contiguous(target),
        contiguous(mask),
        _weights(tensors, constants),
        options,
        with_gradient=with_gradient,
        with_weight_gradient=with_weight_gradient,
        **cpp_options,
    )


def _forward(*inputs: Any) -> tuple:
    outputs = _launch(*inputs)
    return tuple(outputs[0].new_empty(0) if output is None else output for output in outputs)


def _fake_forward(evidence: Tensor, *rest: Any) -> tuple:
    *_, choices, with_gradient, with_weight_gradient = rest
    rows = evidence.shape[0]
    shapes = (
        (rows,) if _parse(choices)[1].reduction == "none" else (),
        (),
        evidence.shape if with_gradient else (0,),
        (rows, len(WEIGHT_NAMES)) if with_weight_gradient else (0,),
    )
    return tuple(evidence.new_empty(shape, dtype=result_dtype(evidence)) for shape in shapes)


def _backward(upstream: Tensor, count: Tensor | None, evidence: Tensor, *rest: Any) -> Tensor:
    target, mask, *tensors, constants, choices = rest
    backend, options = _parse(choices)
    return launchers(backend, evidence).loss_backward(
        upstream,
        count,
        adjacent_classes(evidence),
        contiguous(target),
        contiguous(mask),
        _weights(tensors, constants),
        options,
    )


def _fake_backward(upstream: Tensor, count: Tensor | None, evidence: Tensor, *rest: Any) -> Tensor:
    return evidence.new_empty(evidence.shape)


def _remember(ctx: Any, inputs: tuple, output: tuple) -> None:
    *tensors, ctx.constants, ctx.choices, ctx.with_gradient, ctx.with_weight_gradient = inputs
    ctx.save_for_backward(*output[1:], *tensors)
    ctx.set_materialize_grads(False)


def _setup_context(ctx: Any, inputs: tuple, output: tuple) -> None:
    _remember(ctx, inputs, output)
    ctx.mark_non_differentiable(*output[1:])


def _differentiate(ctx: Any, upstream: Tensor | None, *_: None) -> tuple:
    if upstream is None:
        return (None,) * len(ctx.needs_input_grad)
    count, kept, by_weight, evidence, target, mask, *tensors = ctx.saved_tensors
    options = _parse(ctx.choices)[1]
    weight_is_wanted = ctx.needs_input_grad[3:6]

    # An exported graph may be asked for a weight's gradient that its trace did not foresee.
    if torch.is_grad_enabled() or (any(weight_is_wanted) and not ctx.with_weight_gradient):
        with torch.enable_grad():
            # Aliases keep one tensor that is passed twice from being counted twice.
            weights = _weights([t if t is None else t.view_as(t) for t in tensors], ctx.constants)
            loss = reference.loss(evidence, target, mask, weights, options)
            leaves = (evidence, *weights)
            gradient, *by_weights = reference.differentiable_gradients([loss], [upstream], leaves)
        return gradient, None, None, *by_weights, None, None, None, None

    count = count if options.reduction == "mean" else None
    inputs = (evidence, target, mask, *tensors, ctx.constants, ctx.choices)
    if not ctx.needs_input_grad[0]:
        gradient = None
    elif not ctx.with_gradient:
        # The kernel divides by the count itself, since on a GPU each further operation is a launch.
        gradient = torch.ops.viewfuse.loss_backward.default(upstream, count, *inputs)
    elif kept is not None:
        gradient = kept * by_row(divide(upstream, count))
    else:
        gradient = ctx.kept.hand_over(upstream, count, inputs)
    by_weights = [
        (by_weight[:, i] * divide(upstream, count)).sum_to_size(tensors[i].shape)
        if wanted
        else None
        for i, wanted in enumerate(weight_is_wanted)
    ]
    return gradient, None, None, *by_weights, None, None, None, None


class _DirectLoss(torch.autograd.Function):
    """The operator without the dispatcher, which on a training batch costs more than the kernel."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        evidence, *_, choices, with_gradient, _ = inputs
        if with_gradient:
            is_mean = _parse(choices)[1].reduction == "mean"
            scale = 1 / max(evidence.shape[0], 1) if is_mean else 1.0
            loss, count, gradient, by_weight = _launch(*inputs, gradient_scale=scale)
            ctx.kept = KeptGradient(gradient, scale)
        else:
            loss, count, _, by_weight = _launch(*inputs)
        _remember(ctx, inputs, (loss, count, None, by_weight))
        return loss

    backward = staticmethod(_differentiate)


LIBRARY.impl("loss", _forward, "CompositeExplicitAutograd")
LIBRARY.impl("loss_backward", _backward, "CompositeExplicitAutograd")
torch.library.register_fake("viewfuse::loss", _fake_forward, lib=LIBRARY)
torch.library.register_fake("viewfuse::loss_backward", _fake_backward, lib=LIBRARY)
torch.library.register_autograd(
    "viewfuse::loss", _differentiate, setup_context=_setup_context, lib=LIBRARY
)
