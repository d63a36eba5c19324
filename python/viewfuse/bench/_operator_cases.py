"""The operators, forward and backward through autograd, against plain PyTorch."""

import sys
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from .. import ops
from . import plain_losses as plain
from ._case import OURS, Case, Trial, require_close

Shape = tuple[int, int, int]
Forms = dict[str, Callable[..., Tensor]]

_SHAPES: dict[str, list[Shape]] = {
    "cpu": [(256, 6, 10), (8192, 6, 10), (4096, 2, 101), (512, 3, 1000)],
    "cuda": [(256, 6, 10), (2**20, 6, 10), (2**18, 2, 101), (2**15, 3, 1000), (2**16, 12, 100)],
}
_PAPER = "loss: tmdl-oa"

# Each takes logits and a target: ours, and its rival.
_PARTS: dict[str, tuple[Callable[..., Tensor], Callable[..., Tensor]]] = {
    "accumulate_evidence": (
        lambda x, y: ops.accumulate_evidence(x, activation="softplus"),
        lambda x, y: softplus(x).sum(1),
    ),
    "dirichlet_mse_loss": (
        lambda x, y: ops.dirichlet_mse_loss(x, y, activation="softplus"),
        lambda x, y: plain.mse(softplus(x).sum(1), y).mean(),
    ),
    "pairwise_opinion_entropy": (
        lambda x, y: ops.pairwise_opinion_entropy(x, activation="softplus"),
        lambda x, y: plain.pairwise_entropy(softplus(x)),
    ),
    "opinion_entropy_loss": (
        lambda x, y: ops.opinion_entropy_loss(x, activation="softplus"),
        lambda x, y: plain.consistency_loop(softplus(x)).mean(),
    ),
    "opinion": (
        lambda x, y: _summarise(ops.opinion(x, activation="softplus")),
        lambda x, y: plain.opinion_summary(softplus(x)),
    ),
}


def cases() -> Iterator[Case]:
    for device, shapes in _SHAPES.items():
        for shape in shapes:
            yield from _loss_cases(shape, device)
        for (name, (ours, rival)), shape in product(_PARTS.items(), shapes[1::2]):
            case = _case(f"operator: {name}, {device}", shape, device, ours, {"plain": rival})
            case.is_quick = shape == shapes[1] and name in ("accumulate_evidence", "opinion")
            yield case


def _loss_cases(shape: Shape, device: str) -> Iterator[Case]:
    def loss_case(job: str, paper: str, forms: Forms, changes: dict, **data: Any) -> Case:
        ours = partial(ops.trusted_loss, **plain.PAPERS[paper] | changes)
        small = ", small batch" * (device == "cuda" and shape[0] == 256)
        job = f"{job}, {data.get('dtype', 'float32')}, {device}{small}"
        case = _case(job, shape, device, ours, forms, **data)
        case.contenders["copy"] = _copy
        return case

    for paper, forms in plain.RIVALS.items():
        case = loss_case(f"loss: {paper}", paper, forms, {})
        case.is_quick = paper == "tmdl-oa" or shape[0] == 256
        yield case
    forms = plain.RIVALS["tmdl-oa"]
    yield loss_case(_PAPER, "tmdl-oa", forms, {}, dtype="bfloat16")
    yield loss_case(f"{_PAPER} with soft targets", "tmdl-oa", forms, {}, soft=True)
    forms = {name: partial(form, activation=lambda x: x) for name, form in forms.items()}
    yield loss_case(f"{_PAPER} on evidence", "tmdl-oa", forms, {"activation": None}, ready=True)
    forms = {"loop": partial(plain.ecml, in_pairs=True)}
    case = loss_case("loss: ecml with view weights", "ecml", forms, {})
    case.contenders[OURS] = _EcmlInPairs(shape[1], device)
    yield case


def _case(job: str, shape: Shape, device: str, ours: Callable, forms: Forms, **data: Any) -> Case:
    contenders = {OURS: ours}
    for name, form in forms.items():
        contenders[f"eager: {name}"] = partial(_in_float32, form)
        contenders[f"compiled: {name}"] = _Compiled(form)
    prepare = partial(operator_trial, next(iter(forms.values())), shape, device, **data)
    compiled = [f"compiled: {name}" for name in forms]
    return Case(job, str(shape), contenders, prepare, device, slow_rivals=compiled)


def operator_trial(
    formula: Callable[..., Tensor],
    shape: Shape,
    device: str = "cpu",
    dtype: str = "float32",
    soft: bool = False,
    ready: bool = False,
) -> Trial:
    """Contenders get random logits, or `ready` evidence, and a target. `formula` is the truth."""
    if "torch._dynamo" in sys.modules:  # past eight variants, a function would silently run eagerly
        torch.compiler.reset()
    random = torch.Generator(device).manual_seed(0)
    x = torch.randn(shape, generator=random, device=device, dtype=getattr(torch, dtype))
    x = (softplus(x) if ready else x).requires_grad_()
    target = torch.randint(shape[2], shape[:1], generator=random, device=device)
    if soft:
        target = torch.randn(shape[0], shape[2], generator=random, device=device).softmax(1)

    def differentiate(function: Callable[..., Tensor], x: Tensor) -> tuple[Tensor, ...]:
        result = function(x, target)
        return result.detach(), *torch.autograd.grad(result, x, torch.ones_like(result))

    truths = [
        t.numpy(force=True) for t in differentiate(formula, x.detach().double().requires_grad_())
    ]
    spare = torch.empty_like(x)

    def run(function: Callable[..., Tensor]) -> Any:
        results = _copy(x, spare) if function is _copy else differentiate(function, x)
        if x.is_cuda:
            torch.cuda.synchronize()
        return results

    def check(results: Any) -> None:
        pairs = [(spare, x.double().numpy(force=True))] if results is spare else None
        for result, truth in pairs or zip(results, truths, strict=True):
            tolerance = 2e-2 if x.element_size() == 2 else 2e-3
            require_close(result.double().numpy(force=True), truth, tolerance)

    return Trial(run, check)


def _copy(x: Tensor, spare: Tensor) -> Tensor:
    """The floor: one read and one write of the input."""
    return spare.copy_(x.detach())


def _in_float32(form: Callable[..., Tensor], x: Tensor, target: Tensor) -> Tensor:
    """In half precision the plain formulas go wrong."""
    return form(x.float(), target)


def _summarise(opinion: Any) -> Tensor:
    return torch.stack([opinion.uncertainty, opinion.entropy, opinion.conflict])


class _Compiled:
    """It waits for its first call, since merely loading the compiler takes seconds."""

    def __init__(self, form: Callable[..., Tensor]) -> None:
        self._form = form

    @cached_property
    def _function(self) -> Callable[..., Tensor]:
        return torch.compile(_in_float32, dynamic=False)

    def __call__(self, x: Tensor, target: Tensor) -> Tensor:
        return self._function(self._form, x, target)


class _EcmlInPairs:
    """The loss of ECML's published code. Its weights go to the device at the first call."""

    def __init__(self, views: int, device: str) -> None:
        self._shares, self._device = [0.5 ** (views - max(v, 1)) for v in range(views)], device

    @cached_property
    def _options(self) -> dict[str, Any]:
        weight = torch.tensor(self._shares, device=self._device)
        return plain.PAPERS["ecml"] | {"fusion": "sum", "view_weight": weight}

    def __call__(self, x: Tensor, target: Tensor) -> Tensor:
        return ops.trusted_loss(x, target, **self._options)
