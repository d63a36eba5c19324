"""torch.ops.viewfuse.loss: the registered operator behind every loss, and its autograd rule."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._evidential.options import TERM_COUNT, LossOptions, weight_columns
from . import _reference_backend as reference
from . import _torch_internals as internals
from ._backend import LIBRARY, is_plain_eager, launchers
from ._inputs import Weights, adjacent_classes, contiguous, result_dtype
from ._kept_gradient import KeptGradient, by_row, divide
from ._nan import is_hunting_nan, refuse_bad_values

_ARGUMENTS = (
    "Tensor evidence, Tensor? target, Tensor? mask, "
    "Tensor? consistency_weight, Tensor? view_loss_weight, Tensor? kl_weight, "
    "float[] constants, str choices"
)
_VIEW_WEIGHT = "Tensor? view_weight=None"
# Never change an argument, or what an output means. Exported programs and torch.compile's disk
# cache outlive an upgrade, and would pair the new kernel with the old graph. Add arguments last.
LIBRARY.define(
    f"loss({_ARGUMENTS}, bool with_gradient, bool with_weight_gradient, {_VIEW_WEIGHT})"
    " -> (Tensor loss, Tensor count, Tensor gradient, Tensor weight_gradient)"
)
LIBRARY.define(
    f"loss_backward(Tensor upstream, Tensor? count, {_ARGUMENTS}, {_VIEW_WEIGHT}) -> Tensor"
)
_PLACES_OF_WEIGHTS = (3, 4, 5, 10)  # among the arguments of `loss`


class LossCall(NamedTuple):
    evidence: Tensor
    target: Tensor | None
    mask: Tensor | None
    weights: Weights
    options: LossOptions
    backend: str
    with_gradient: bool = False
    with_weight_gradient: bool = False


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
    weight_tensors = _tensors_among(weights)
    recording = torch.is_grad_enabled()
    # On the CPU arithmetic costs more than memory, so the forward pass keeps the gradient. Not in
    # half precision, where it would be rounded, or underflow, before the loss scale reaches it.
    with_gradient = (
        recording and backend == "cpp" and evidence.requires_grad and evidence.element_size() > 2
    )
    with_weight_gradient = False
    for weight in weight_tensors:
        with_weight_gradient |= recording and weight.requires_grad
    call = LossCall(
        evidence, target, mask, weights, options, backend, with_gradient, with_weight_gradient
    )
    # Checkpointing and offloading must see the kept gradient, which only the operator saves.
    if is_plain_eager((evidence, target, mask, *weight_tensors)) and not (
        with_gradient and internals.may_have_saved_tensor_hooks()
    ):
        return _DirectLoss.apply(call, evidence, *weight_tensors)
    operator = torch.ops.viewfuse.loss.default
    flags = with_gradient, with_weight_gradient
    return operator(*_to_arguments(call), *flags, *weights[TERM_COUNT:])[0]


def _tensors_among(weights: Weights) -> list[Tensor]:
    return [weight for weight in weights if not isinstance(weight, float)]


def _to_arguments(call: LossCall) -> tuple:
    """Those of `_ARGUMENTS`. A weight is its tensor if it has one, and else its constant."""
    weights = call.weights[:TERM_COUNT]
    tensors = [w if isinstance(w, Tensor) else None for w in weights]
    constants = [0.0 if isinstance(w, Tensor) or w == 0 else w for w in weights]
    choices = _encode(call.backend, call.options)
    return call.evidence, call.target, call.mask, *tensors, constants, choices


def _from_arguments(
    evidence: Tensor,
    target: Tensor | None,
    mask: Tensor | None,
    consistency_weight: Tensor | None,
    view_loss_weight: Tensor | None,
    kl_weight: Tensor | None,
    constants: Sequence[float],
    choices: str,
    with_gradient: bool = False,
    with_weight_gradient: bool = False,
    view_weight: Tensor | None = None,
) -> LossCall:
    pairs = zip((consistency_weight, view_loss_weight, kl_weight), constants, strict=True)
    weights = tuple([constant if tensor is None else tensor for tensor, constant in pairs])
    if view_weight is not None:
        weights += (view_weight.contiguous(),)
    backend, options = _decode(choices)
    return LossCall(
        evidence, target, mask, weights, options, backend, with_gradient, with_weight_gradient
    )


def _encode(backend: str, options: LossOptions) -> str:
    """An operator takes no Python objects, and each of its arguments costs time to dispatch."""
    return (
        f"{backend} {options.activation} {options.fusion} {options.loss} {options.consistency} "
        f"{bool(options.average_opinions)} {int(options.ignore_index)} {options.reduction}"
    )


@lru_cache
def _decode(choices: str) -> tuple[str, LossOptions]:
    words: list[Any] = choices.split()
    backend, activation, fusion, loss, consistency, average, ignore_index, reduction = words
    activation = None if activation == "None" else activation
    return backend, LossOptions(
        activation, fusion, loss, consistency, average == "True", int(ignore_index), reduction
    )


def _launch_forward(call: LossCall, **cpp_options: float) -> tuple:
    outputs = launchers(call.backend, call.evidence).loss_forward(
        adjacent_classes(call.evidence),
        contiguous(call.target),
        contiguous(call.mask),
        call.weights,
        call.options,
        with_gradient=call.with_gradient,
        with_weight_gradient=call.with_weight_gradient,
        **cpp_options,
    )
    if is_hunting_nan() and outputs[0].isnan().any():
        refuse_bad_values(call.evidence, call.target, call.mask, call.weights, call.options)
    return outputs


def _launch_backward(upstream: Tensor, count: Tensor | None, call: LossCall) -> Tensor:
    return launchers(call.backend, call.evidence).loss_backward(
        upstream,
        count,
        adjacent_classes(call.evidence),
        contiguous(call.target),
        contiguous(call.mask),
        call.weights,
        call.options,
    )


def _dispatch_backward(upstream: Tensor, count: Tensor | None, call: LossCall) -> Tensor:
    arguments = *_to_arguments(call), *call.weights[TERM_COUNT:]
    return torch.ops.viewfuse.loss_backward.default(upstream, count, *arguments)


def _forward(*arguments: Any) -> tuple:
    loss, *others = _launch_forward(_from_arguments(*arguments))
    return loss, *(loss.new_empty(0) if output is None else output for output in others)


def _fake_forward(*arguments: Any) -> tuple:
    call = _from_arguments(*arguments)
    evidence, rows = call.evidence, call.evidence.shape[0]
    columns = weight_columns(call.weights, evidence.shape[1])
    shapes = (
        (rows,) if call.options.reduction == "none" else (),
        (),
        evidence.shape if call.with_gradient else (0,),
        (rows, columns) if call.with_weight_gradient else (0,),
    )
    return tuple(evidence.new_empty(shape, dtype=result_dtype(evidence)) for shape in shapes)


def _backward(upstream: Tensor, count: Tensor | None, *arguments: Any) -> Tensor:
    as_in_forward: tuple = (*arguments[:8], False, False, *arguments[8:])  # with its two flags
    return _launch_backward(upstream, count, _from_arguments(*as_in_forward))


def _fake_backward(upstream: Tensor, count: Tensor | None, evidence: Tensor, *_: Any) -> Tensor:
    return evidence.new_empty(evidence.shape)


def _remember(
    ctx: Any, call: LossCall, weight_tensors: Sequence[Tensor], *by_products: Tensor | None
) -> None:
    """`by_products` are the count, the gradient and the weights' gradient."""
    evidence, target, mask, weights, *ctx.settings = call
    ctx.floats = (
        [w if isinstance(w, float) else None for w in weights] if weight_tensors else weights
    )
    ctx.save_for_backward(*by_products, evidence, target, mask, *weight_tensors)
    ctx.set_materialize_grads(False)


def _differentiate(
    ctx: Any, upstream: Tensor | None, wants_evidence: bool, *wants_weights: bool
) -> Sequence[Tensor | None]:
    """The gradient by the evidence, and by each weight that is a tensor."""
    if upstream is None:
        return (None,) * (1 + len(wants_weights))
    count, saved_gradient, weight_gradient, evidence, target, mask, *tensors = ctx.saved_tensors
    weights = ctx.floats
    if tensors:
        remaining = iter(tensors)
        weights = tuple([next(remaining) if weight is None else weight for weight in weights])
    call = LossCall(evidence, target, mask, weights, *ctx.settings)

    # An exported graph may be asked for a weight's gradient that its trace did not foresee.
    if torch.is_grad_enabled() or (any(wants_weights) and not call.with_weight_gradient):
        return _differentiate_reference(upstream, call)

    count = count if call.options.reduction == "mean" else None
    if not wants_evidence:
        gradient = None
    elif saved_gradient is not None and call.with_gradient:
        gradient = saved_gradient * by_row(divide(upstream, count))
    elif call.with_gradient:
        gradient = ctx.kept.hand_over(upstream, count, partial(_dispatch_backward, call=call))
    # The kernel divides by the count itself, since on a GPU each further operation is a launch.
    elif is_plain_eager(
        (upstream, count, evidence, target, mask, *tensors)
    ) and not internals.may_be_batched(upstream):
        gradient = _launch_backward(upstream, count, call)
    else:
        gradient = _dispatch_backward(upstream, count, call)
    if not tensors:
        return (gradient,)
    if not any(wants_weights):
        return gradient, *(None for _ in tensors)
    scaled = weight_gradient * divide(upstream, count).unsqueeze(-1)
    by_weight = *scaled[:, :TERM_COUNT].unbind(1), scaled[:, TERM_COUNT:]
    places = [i for i, weight in enumerate(ctx.floats) if weight is None]
    return gradient, *(
        by_weight[i].sum_to_size(weights[i].shape) if is_wanted else None
        for i, is_wanted in zip(places, wants_weights, strict=True)
    )


def _differentiate_reference(upstream: Tensor, call: LossCall) -> list[Tensor | None]:
    with torch.enable_grad():
        # Aliases keep one tensor that is passed twice from being counted twice.
        weights = tuple(w.view_as(w) if isinstance(w, Tensor) else w for w in call.weights)
        loss = reference.loss(call.evidence, call.target, call.mask, weights, call.options)
        inputs = call.evidence, *_tensors_among(weights)
        return reference.differentiable_gradients([loss], [upstream], inputs)


def _setup_context(ctx: Any, inputs: tuple, output: tuple) -> None:
    call, (_loss, *by_products) = _from_arguments(*inputs), output
    _remember(ctx, call, _tensors_among(call.weights), *by_products)
    ctx.mark_non_differentiable(*by_products)


def _differentiate_operator(ctx: Any, upstream: Tensor | None, *_: None) -> tuple:
    wanted = ctx.needs_input_grad
    places = [0, *(_PLACES_OF_WEIGHTS[i] for i, weight in enumerate(ctx.floats) if weight is None)]
    gradients = _differentiate(ctx, upstream, *(wanted[place] for place in places))
    by_place = dict(zip(places, gradients, strict=True))
    return tuple(by_place.get(place) for place in range(len(wanted)))


class _DirectLoss(torch.autograd.Function):
    """The operator without the dispatcher, which on a training batch costs more than the kernel."""

    @staticmethod
    def forward(ctx: Any, call: LossCall, evidence: Tensor, *weight_tensors: Tensor) -> Tensor:
        """The tensors are those of `call`, given apart for autograd to see."""
        if call.with_gradient:
            scale = 1 / max(evidence.shape[0], 1) if call.options.reduction == "mean" else 1.0
            loss, count, gradient, weight_gradient = _launch_forward(call, gradient_scale=scale)
            ctx.kept = KeptGradient(gradient, scale)
        else:
            loss, count, _, weight_gradient = _launch_forward(call)
        _remember(ctx, call, weight_tensors, count, None, weight_gradient)
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor | None) -> tuple:
        return None, *_differentiate(ctx, upstream, *ctx.needs_input_grad[1:])


LIBRARY.impl("loss", _forward, "CompositeExplicitAutograd")
LIBRARY.impl("loss_backward", _backward, "CompositeExplicitAutograd")
torch.library.register_fake("viewfuse::loss", _fake_forward, lib=LIBRARY)
torch.library.register_fake("viewfuse::loss_backward", _fake_backward, lib=LIBRARY)
torch.library.register_autograd(
    "viewfuse::loss", _differentiate_operator, setup_context=_setup_context, lib=LIBRARY
)
