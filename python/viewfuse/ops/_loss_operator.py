"""torch.ops.viewfuse.loss: the registered operator behind every loss, and its autograd rule."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._options import WEIGHT_NAMES, LossOptions
from . import _reference_backend as reference
from . import _torch_internals as internals
from ._backend import LIBRARY, is_plain_eager, launchers
from ._inputs import Weights, adjacent_classes, contiguous, result_dtype
from ._kept_gradient import KeptGradient, by_row, divide

_ARGUMENTS = (
    "Tensor evidence, Tensor? target, Tensor? mask, "
    "Tensor? consistency_weight, Tensor? view_loss_weight, Tensor? kl_weight, "
    "float[] constants, str choices"
)
# Never change an argument, or what an output means. Exported programs and torch.compile's disk
# cache outlive an upgrade, and would pair the new kernel with the old graph.
LIBRARY.define(
    f"loss({_ARGUMENTS}, bool with_gradient, bool with_weight_gradient)"
    " -> (Tensor loss, Tensor count, Tensor gradient, Tensor weight_gradient)"
)
LIBRARY.define(f"loss_backward(Tensor upstream, Tensor? count, {_ARGUMENTS}) -> Tensor")


class LossCall(NamedTuple):
    """The operator's arguments. A weight is its tensor if it has one, and else its constant."""

    evidence: Tensor
    target: Tensor | None
    mask: Tensor | None
    consistency_weight: Tensor | None
    view_loss_weight: Tensor | None
    kl_weight: Tensor | None
    constants: Sequence[float]
    choices: str  # the backend and the options, from `_encode`
    with_gradient: bool = False
    with_weight_gradient: bool = False

    @property
    def weight_tensors(self) -> tuple[Tensor | None, ...]:
        return self.consistency_weight, self.view_loss_weight, self.kl_weight

    @property
    def tensors(self) -> tuple[Tensor | None, ...]:
        return self.evidence, self.target, self.mask, *self.weight_tensors

    @property
    def weights(self) -> Weights:
        pairs = zip(self.weight_tensors, self.constants, strict=True)
        return tuple([constant if tensor is None else tensor for tensor, constant in pairs])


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
    weight_tensors = [w if isinstance(w, Tensor) else None for w in weights]
    constants = [0.0 if isinstance(w, Tensor) or w == 0 else w for w in weights]
    recording = torch.is_grad_enabled()
    # On the CPU arithmetic costs more than memory, so the forward pass keeps the gradient. Not in
    # half precision, where it would be rounded, or underflow, before the loss scale reaches it.
    with_gradient = (
        recording and backend == "cpp" and evidence.requires_grad and evidence.element_size() > 2
    )
    with_weight_gradient = recording and any(
        tensor.requires_grad for tensor in weight_tensors if tensor is not None
    )
    tensors = (evidence, target, mask, *weight_tensors)
    settings = (constants, _encode(backend, options), with_gradient, with_weight_gradient)
    # Checkpointing and offloading must see the kept gradient, which only the operator saves.
    if is_plain_eager(tensors) and not (with_gradient and internals.may_have_saved_tensor_hooks()):
        return _DirectLoss.apply(*tensors, *settings)
    return torch.ops.viewfuse.loss.default(*tensors, *settings)[0]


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
    backend, options = _decode(call.choices)
    return launchers(backend, call.evidence).loss_forward(
        adjacent_classes(call.evidence),
        contiguous(call.target),
        contiguous(call.mask),
        call.weights,
        options,
        with_gradient=call.with_gradient,
        with_weight_gradient=call.with_weight_gradient,
        **cpp_options,
    )


def _launch_backward(upstream: Tensor, count: Tensor | None, call: LossCall) -> Tensor:
    backend, options = _decode(call.choices)
    return launchers(backend, call.evidence).loss_backward(
        upstream,
        count,
        adjacent_classes(call.evidence),
        contiguous(call.target),
        contiguous(call.mask),
        call.weights,
        options,
    )


def _forward(*arguments: Any) -> tuple:
    loss, *others = _launch_forward(LossCall(*arguments))
    return loss, *(loss.new_empty(0) if output is None else output for output in others)


def _fake_forward(*arguments: Any) -> tuple:
    call = LossCall(*arguments)
    _, options = _decode(call.choices)
    evidence, rows = call.evidence, call.evidence.shape[0]
    shapes = (
        (rows,) if options.reduction == "none" else (),
        (),
        evidence.shape if call.with_gradient else (0,),
        (rows, len(WEIGHT_NAMES)) if call.with_weight_gradient else (0,),
    )
    return tuple(evidence.new_empty(shape, dtype=result_dtype(evidence)) for shape in shapes)


def _backward(upstream: Tensor, count: Tensor | None, *arguments: Any) -> Tensor:
    return _launch_backward(upstream, count, LossCall(*arguments))


def _fake_backward(upstream: Tensor, count: Tensor | None, *arguments: Any) -> Tensor:
    evidence = LossCall(*arguments).evidence
    return evidence.new_empty(evidence.shape)


def _remember(
    ctx: Any, call: LossCall, count: Tensor, gradient: Tensor | None, weight_gradient: Tensor | None
) -> None:
    ctx.settings = call.constants, call.choices, call.with_gradient, call.with_weight_gradient
    ctx.save_for_backward(count, gradient, weight_gradient, *call.tensors)
    ctx.set_materialize_grads(False)


def _setup_context(ctx: Any, inputs: tuple, output: tuple) -> None:
    _loss, *by_products = output
    _remember(ctx, LossCall(*inputs), *by_products)
    ctx.mark_non_differentiable(*by_products)


def _differentiate(ctx: Any, upstream: Tensor | None, *_: None) -> tuple:
    if upstream is None:
        return (None,) * len(LossCall._fields)
    count, saved_gradient, weight_gradient, *tensors = ctx.saved_tensors
    call, wanted = LossCall(*tensors, *ctx.settings), LossCall(*ctx.needs_input_grad)
    _backend, options = _decode(call.choices)
    wants_a_weight = any(wanted.weight_tensors)

    # An exported graph may be asked for a weight's gradient that its trace did not foresee.
    if torch.is_grad_enabled() or (wants_a_weight and not call.with_weight_gradient):
        return _by_argument(*_differentiate_reference(upstream, call, options))

    count = count if options.reduction == "mean" else None
    backward_arguments = (*tensors, call.constants, call.choices)
    if not wanted.evidence:
        gradient = None
    elif saved_gradient is not None and call.with_gradient:
        gradient = saved_gradient * by_row(divide(upstream, count))
    elif call.with_gradient:
        gradient = ctx.kept.hand_over(upstream, count, backward_arguments)
    # The kernel divides by the count itself, since on a GPU each further operation is a launch.
    elif is_plain_eager((upstream, count, *tensors)) and not internals.may_be_batched(upstream):
        gradient = _launch_backward(upstream, count, call)
    else:
        gradient = torch.ops.viewfuse.loss_backward.default(upstream, count, *backward_arguments)
    if not wants_a_weight:
        return _by_argument(gradient, None, None, None)
    by_weights = [
        (by_weight * divide(upstream, count)).sum_to_size(weight.shape)
        if weight is not None and is_wanted
        else None
        for weight, is_wanted, by_weight in zip(
            call.weight_tensors, wanted.weight_tensors, weight_gradient.unbind(1), strict=True
        )
    ]
    return _by_argument(gradient, *by_weights)


def _differentiate_reference(
    upstream: Tensor, call: LossCall, options: LossOptions
) -> list[Tensor | None]:
    with torch.enable_grad():
        # Aliases keep one tensor that is passed twice from being counted twice.
        weights = tuple(w.view_as(w) if isinstance(w, Tensor) else w for w in call.weights)
        loss = reference.loss(call.evidence, call.target, call.mask, weights, options)
        return reference.differentiable_gradients([loss], [upstream], (call.evidence, *weights))


def _by_argument(by_evidence: Tensor | None, *by_weights: Tensor | None) -> tuple:
    """The gradients in the order of `LossCall`."""
    return by_evidence, None, None, *by_weights, None, None, None, None


class _DirectLoss(torch.autograd.Function):
    """The operator without the dispatcher, which on a training batch costs more than the kernel."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        call = LossCall(*arguments)
        if call.with_gradient:
            _, options = _decode(call.choices)
            scale = 1 / max(call.evidence.shape[0], 1) if options.reduction == "mean" else 1.0
            loss, count, gradient, weight_gradient = _launch_forward(call, gradient_scale=scale)
            ctx.kept = KeptGradient(gradient, scale)
        else:
            loss, count, _, weight_gradient = _launch_forward(call)
        _remember(ctx, call, count, None, weight_gradient)
        return loss

    backward = staticmethod(_differentiate)


LIBRARY.impl("loss", _forward, "CompositeExplicitAutograd")
LIBRARY.impl("loss_backward", _backward, "CompositeExplicitAutograd")
torch.library.register_fake("viewfuse::loss", _fake_forward, lib=LIBRARY)
torch.library.register_fake("viewfuse::loss_backward", _fake_backward, lib=LIBRARY)
torch.library.register_autograd(
    "viewfuse::loss", _differentiate, setup_context=_setup_context, lib=LIBRARY
)
