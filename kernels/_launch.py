"""The four launchers, with the signatures of those in viewfuse.ops._cpp_backend.

Evidence has stride 1 over classes. The terms' weights and a loss's upstream gradient have any
stride, and every other tensor is contiguous. Nothing here reads a value or waits for the device.

This folder has no __init__.py. With one, a program run from the checkout would take it for the
package `kernels` that Hugging Face's libraries import. docs/gpu.md describes its layout.
"""

from collections.abc import Sequence
from itertools import repeat
from threading import Lock
from typing import Any, Protocol

import torch
import triton
from torch import Tensor

from ._loss_kernel import loss_kernel
from ._opinion_kernel import opinion_kernel
from ._relaunch import relaunch
from ._spec import ALIGNMENT, Spec, compiler_options, make_spec

# Of the consistency term, the views' losses and KL; then, if there are any, of the views.
Weights = tuple[Tensor | float, ...]

# Kernels that have run before, which are launched without Triton's far slower look-up. Only the
# Spec and the pointers' types tell them apart: see `runtime_kernel`. The interpreter leaves None.
_compiled: dict[tuple, Any] = {}
# If two threads compile one kernel, Triton unloads the first copy, perhaps while it is running.
_compiling = Lock()


class LossOptions(Protocol):
    @property
    def activation(self) -> str | None: ...
    @property
    def fusion(self) -> str: ...
    @property
    def loss(self) -> str: ...
    @property
    def consistency(self) -> str: ...
    @property
    def average_opinions(self) -> bool: ...
    @property
    def ignore_index(self) -> int: ...
    @property
    def reduction(self) -> str: ...


def loss_forward(
    evidence: Tensor,
    target: Tensor | None,
    mask: Tensor | None,
    weights: Weights,
    options: LossOptions,
    *,
    with_gradient: bool,
    with_weight_gradient: bool,
) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None]:
    """Return the loss, the rows that count (), and if asked gradients by evidence and weights."""
    spec = _loss_spec(evidence, target, mask, weights, options)
    rows, dtype = evidence.shape[0], torch.float64 if spec.double else torch.float32
    subtotals = evidence.new_empty((2, _programs(rows, spec)), dtype=dtype)
    losses = subtotals.new_empty(rows) if options.reduction == "none" else None
    columns = 3 + spec.views * spec.weighted
    by_weights = subtotals.new_empty((rows, columns)) if with_weight_gradient else None
    task = _task(target, weights, options)
    no_upstream = None, 0, None
    outputs = None, subtotals, losses, by_weights
    _launch(loss_kernel, spec, evidence, mask, *task, *no_upstream, *outputs)

    # Summed here, since atomic additions in the kernel would come in no fixed order.
    count, total = subtotals.sum(1).unbind()
    if losses is None:
        losses = total / count if options.reduction == "mean" else total.clone()
    gradient = None
    if with_gradient:
        gradient = loss_backward(count.new_ones(()), None, evidence, target, mask, weights, options)
    return losses, count, gradient, by_weights


def loss_backward(
    upstream: Tensor,
    count: Tensor | None,
    evidence: Tensor,
    target: Tensor | None,
    mask: Tensor | None,
    weights: Weights,
    options: LossOptions,
) -> Tensor:
    """Return each row's gradient times `upstream`, () or (N,), and over `count` if it is given."""
    spec = _loss_spec(evidence, target, mask, weights, options)
    gradient = torch.empty_like(evidence, memory_format=torch.contiguous_format)
    task = *_task(target, weights, options), upstream, _stride(upstream), count
    _launch(loss_kernel, spec, evidence, mask, *task, gradient, None, None, None)
    return gradient


def opinion_forward(
    evidence: Tensor,
    mask: Tensor | None,
    activation: str | None,
    fusion: str,
    fields: Sequence[Tensor | None],
) -> None:
    """Fill those of the six fields that are given, in the order of the reference's."""
    spec = _opinion_spec(evidence, mask, activation, fusion)
    _launch(opinion_kernel, spec, evidence, mask, *fields, None)


def opinion_backward(
    evidence: Tensor,
    mask: Tensor | None,
    activation: str | None,
    fusion: str,
    upstream: Sequence[Tensor | None],
) -> Tensor:
    """Return the evidence's gradient, from the gradients of any of the six fields."""
    spec = _opinion_spec(evidence, mask, activation, fusion)
    gradient = evidence.new_empty(evidence.shape)
    _launch(opinion_kernel, spec, evidence, mask, *upstream, gradient)
    return gradient


def _opinion_spec(
    evidence: Tensor, mask: Tensor | None, activation: str | None, fusion: str
) -> Spec:
    _, views, classes = evidence.shape
    double = evidence.dtype == torch.float64
    return make_spec(views, classes, double, activation, mask is not None, fusion)


def _loss_spec(
    evidence: Tensor,
    target: Tensor | None,
    mask: Tensor | None,
    weights: Weights,
    options: LossOptions,
) -> Spec:
    """A term whose weight is the float 0 is left out of the kernel."""
    _, views, classes = evidence.shape
    pairs_weight, view_loss_weight, kl_weight = weights[:3]
    has_pairs = views > 1 and (not isinstance(pairs_weight, float) or pairs_weight != 0)
    labelled = target is not None
    return make_spec(  # by position, which its cache looks up faster
        views,
        classes,
        evidence.dtype == torch.float64,
        options.activation,
        mask is not None,
        options.fusion if labelled else "sum",
        options.loss if labelled else None,
        options.consistency if has_pairs else None,
        labelled and (not isinstance(view_loss_weight, float) or view_loss_weight != 0),
        labelled and (not isinstance(kl_weight, float) or kl_weight != 0),
        labelled and bool(options.average_opinions),
        evidence.is_contiguous() and evidence.data_ptr() % ALIGNMENT == 0,
        target is not None and target.dim() == 2,
        len(weights) > 3,
    )


def _task(target: Tensor | None, weights: Weights, options: LossOptions) -> list[Any]:
    arguments: list[Any] = [target, int(options.ignore_index)]
    for weight in weights[:3]:
        arguments += (
            (None, 0, weight) if isinstance(weight, float) else (weight, _stride(weight), 0.0)
        )
    if len(weights) > 3 and isinstance(by_view := weights[3], Tensor):
        return [*arguments, by_view, by_view.shape[1] if by_view.dim() == 2 else 0]
    return [*arguments, None, 0]


def _stride(values: Tensor) -> int:
    return values.stride(0) if values.dim() else 0


def _programs(rows: int, spec: Spec) -> int:
    return -(-rows // spec.rows)


def _launch(
    kernel: triton.JITFunction, spec: Spec, evidence: Tensor, mask: Tensor | None, *operands: Any
) -> None:
    """`operands` are the kernel's arguments between the evidence's strides and the Spec."""
    rows = evidence.shape[0]
    if rows == 0:
        return
    programs = _programs(rows, spec)
    row_stride, view_stride, _ = evidence.stride()
    arguments = evidence, mask, rows, row_stride, view_stride, *operands, spec
    # A CPU tensor, under the interpreter, has device number -1, for which the guard does nothing.
    device = evidence.get_device()
    key = kernel.fn, device, spec, *map(getattr, arguments, repeat("dtype"), repeat(None))
    with torch.cuda.device(device):
        if (compiled := _compiled.get(key)) is not None:
            relaunch(compiled, programs, device, arguments)
            return
        with _compiling:
            _compiled[key] = kernel[(programs,)](*arguments, **compiler_options(spec))
