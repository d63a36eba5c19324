import math

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

from tests.ops.backends import (
    REFERENCE,
    TRITON,
    assert_gradients,
    assert_values,
    on_each_backend,
    on_kernels,
    random_batch,
)
from viewfuse import ops
from viewfuse.ops import _backend, _reference_backend

EVERYTHING = {
    "activation": "softplus",
    "fusion": "dempster",
    "loss": "digamma",
    "view_loss_weight": 0.5,
    "kl_weight": 0.2,
}


def small_problem():
    logits, target = random_batch(3, 3, 3, activation="softplus", dtype=torch.float64)
    return logits.requires_grad_(), target


@pytest.mark.parametrize("options", [{"activation": "exp"}, EVERYTHING], ids=["paper", "all terms"])
@on_each_backend
def test_first_and_second_derivatives_of_the_loss(backend, options):
    logits, target = small_problem()
    weight = torch.rand(3, dtype=torch.float64, requires_grad=True)

    def loss(x, w):
        return backend(ops.trusted_loss, x, target, consistency_weight=w, **options)

    assert torch.autograd.gradcheck(loss, (logits, weight), fast_mode=True)
    assert torch.autograd.gradgradcheck(loss, (logits, weight), fast_mode=True)


@on_each_backend
def test_first_and_second_derivatives_of_an_opinion(backend):
    def fields(x):
        opinion = backend(ops.opinion, x, activation="softplus", fusion="dempster")
        return tuple(vars(opinion).values())

    assert torch.autograd.gradcheck(fields, small_problem()[0], fast_mode=True)
    assert torch.autograd.gradgradcheck(fields, small_problem()[0], fast_mode=True)


@on_kernels
def test_one_tensor_as_two_weights(backend):
    logits, target = small_problem()
    weight = backend.move(torch.tensor(0.3, dtype=torch.float64)).requires_grad_()
    options = {"activation": "exp", "consistency_weight": weight, "kl_weight": weight}
    loss = backend(ops.trusted_loss, logits, target, **options)
    (plain,) = torch.autograd.grad(loss, weight, retain_graph=True)
    assert_values(torch.autograd.grad(loss, weight, create_graph=True)[0], plain, rtol=1e-9)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@on_kernels
def test_repeatable_and_never_writes_its_input(backend, dtype):
    logits, target = random_batch(70, 3, 5, activation="softplus", dtype=dtype)
    logits, target = backend.move(logits).requires_grad_(), backend.move(target)
    before = logits.clone(), target.clone()
    loss = backend(ops.trusted_loss, logits, target, consistency_weight=1, **EVERYTHING)
    first, second = (torch.autograd.grad(3 * loss, logits, retain_graph=True)[0] for _ in range(2))
    assert torch.equal(first, second)
    assert loss == backend(ops.trusted_loss, logits, target, consistency_weight=1, **EVERYTHING)
    assert torch.equal(logits, before[0])
    assert torch.equal(target, before[1])


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("ignored", [0, 2])
@on_kernels
def test_a_gradient_is_the_callers_to_overwrite(backend, reduction, ignored):
    logits, target = random_batch(7, 3, 5, activation="softplus", dtype=torch.float64)
    target[:ignored] = -100
    options = {"consistency_weight": 1, "reduction": reduction, **EVERYTHING}
    expected = REFERENCE(ops.trusted_loss, logits.requires_grad_(), target, **options)
    (expected,) = torch.autograd.grad(expected.sum(), logits)
    loss = backend(ops.trusted_loss, logits, target, **options).sum()
    for scale in (1, 3, 1):
        (gradient,) = torch.autograd.grad(scale * loss, logits, retain_graph=True)
        assert_gradients(gradient, scale * expected)
        gradient.fill_(torch.nan)
    for _ in range(3):  # the first gradient becomes logits.grad, to which the others are added
        loss.backward(retain_graph=True)
    assert_gradients(logits.grad, 3 * expected)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")  # inside torch's forward mode
@pytest.mark.parametrize("earlier_passes", [0, 1])
@pytest.mark.parametrize("way", ["traced", "dual"])
def test_a_backward_pass_that_is_itself_transformed(way, earlier_passes):
    logits, one = small_problem()[0], torch.tensor(1.0, dtype=torch.float64)
    (expected,) = torch.autograd.grad(ops.opinion_entropy_loss(logits, activation="exp"), logits)
    loss = ops.opinion_entropy_loss(logits, activation="exp")

    def backward(upstream):
        return torch.autograd.grad(loss, logits, upstream, retain_graph=True)[0]

    for _ in range(earlier_passes):
        backward(one)
    if way == "traced":
        doubled = make_fx(backward)(one)(2 * one)
    else:
        with forward_ad.dual_level():
            doubled = forward_ad.unpack_dual(backward(forward_ad.make_dual(one, 2 * one))).tangent
    assert_gradients(doubled, 2 * expected)


def test_saved_tensor_hooks_get_the_kept_gradient_and_it_is_never_written():
    logits, packed = small_problem()[0], []

    def pack(tensor):
        packed.append((tensor.detach(), tensor.detach().clone()))
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        loss = ops.opinion_entropy_loss(logits, activation="exp")
    (3 * loss).backward()
    assert sum(tensor.shape == logits.shape for tensor, _ in packed) == 2
    assert all(torch.equal(*pair) for pair in packed)


@on_each_backend
def test_the_exp_activation_has_its_slope_up_to_its_limit(backend):
    logits = torch.tensor([[[10.0, 10.5]]])
    _, gradient = backend.with_gradient(ops.accumulate_evidence, logits, activation="exp")
    assert_values(gradient, torch.tensor([[[0.5 * math.exp(10), 0]]]))


@on_kernels
def test_under_activation_checkpointing(backend):
    logits, target = small_problem()

    def loss(x):
        return backend(ops.trusted_loss, 2 * x, target, consistency_weight=1, **EVERYTHING)

    (expected,) = torch.autograd.grad(3 * loss(logits), logits)
    again = 3 * checkpoint(loss, logits, use_reentrant=False)
    for _ in range(2):
        assert_gradients(torch.autograd.grad(again, logits, retain_graph=True)[0], expected)


@pytest.mark.parametrize("classes", [5, 131])
def test_the_gradient_of_the_mean_conflict_alone(backend, classes):
    """All pairs of a row then weigh the same, which the C++ kernel turns to account."""
    logits, _ = random_batch(20, 4, classes, activation="exp")
    options = {"activation": "exp", "mask": torch.rand(20, 4) > 0.3}

    def conflict(x, **options):
        return ops.opinion(x, **options).conflict

    truth = REFERENCE.with_gradient(conflict, logits.double(), **options)[1]
    assert_gradients(backend.with_gradient(conflict, logits, **options)[1], truth, atol=1e-7)


@on_kernels
def test_one_launch_each_way_and_never_the_reference(backend, monkeypatch):
    logits, target = small_problem()
    _backend.choose_backend(
        backend.name, torch.device(backend.device)
    )  # a GPU's trial launches too
    launchers, calls = _backend.launchers(backend.name, backend.move(logits)), []
    for name in ("loss_forward", "loss_backward", "opinion_forward", "opinion_backward"):

        def spy(*arguments, name=name, launch=getattr(launchers, name), **options):  # noqa: B008
            calls.append((name, options.get("with_gradient")))
            return launch(*arguments, **options)

        monkeypatch.setattr(launchers, name, spy)
    monkeypatch.delattr(_reference_backend, "evidential")

    weight = torch.ones(3, requires_grad=True)
    backend(ops.trusted_loss, logits, target, consistency_weight=weight, **EVERYTHING).backward()
    assert calls in ([("loss_forward", True)], [("loss_forward", False), ("loss_backward", None)])
    calls.clear()
    backend(ops.opinion, logits, activation="exp").entropy.sum().backward()
    assert calls == [("opinion_forward", None), ("opinion_backward", None)]
    calls.clear()
    backend(ops.opinion_entropy_loss, logits.detach(), activation="exp")
    with torch.no_grad():
        backend(ops.opinion_entropy_loss, logits, activation="exp")
    assert calls == [("loss_forward", False)] * 2


@pytest.mark.parametrize("backend", [TRITON], indirect=True)
def test_backward_of_a_mean_launches_nothing_but_the_kernel(backend):
    evidence, target = map(backend.move, random_batch(4, 3, 5))
    loss = ops.dirichlet_mse_loss(evidence.requires_grad_(), target, backend=backend.name)
    upstream, seen = torch.ones_like(loss), []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            seen.append(operator)
            return operator(*args, **(kwargs or {}))

    with Recorder():
        torch.autograd.grad(loss, evidence, upstream)
    assert [op for op in seen if not op.is_view] == [torch.ops.viewfuse.loss_backward.default]


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")  # inside torch's forward mode
@on_kernels
def test_function_transforms(backend):
    logits, target = small_problem()

    def loss(x, y):
        return backend(ops.trusted_loss, x, y, consistency_weight=1, reduction="sum", **EVERYTHING)

    (gradient,) = torch.autograd.grad(loss(logits, target), logits)
    logits = logits.detach()
    assert_values(torch.func.grad(loss)(logits, target), gradient, rtol=1e-6)
    by_sample = torch.vmap(torch.func.grad(loss))(logits[:, None], target[:, None])
    assert_values(by_sample[:, 0], gradient, rtol=1e-6)
    with forward_ad.dual_level():
        dual = loss(forward_ad.make_dual(logits, gradient), target)
        assert_values(forward_ad.unpack_dual(dual).tangent, gradient.square().sum(), rtol=1e-6)

    def uncertainty(x):
        return backend(ops.opinion, x, activation="exp").uncertainty

    assert_values(torch.vmap(uncertainty)(logits[:, None])[:, 0], uncertainty(logits))


@on_kernels
def test_batched_upstream_gradients(backend):
    logits, target = small_problem()

    def outputs(on):
        return lambda x: (
            on(ops.dirichlet_mse_loss, x, target, activation="exp", reduction="none"),
            on(ops.accumulate_evidence, x, activation="exp"),
        )

    jacobian = torch.autograd.functional.jacobian
    torch.testing.assert_close(
        jacobian(outputs(backend), logits, vectorize=True), jacobian(outputs(REFERENCE), logits)
    )


@on_kernels
def test_a_weight_whose_memory_holds_its_negative(backend):
    evidence, target = random_batch(4, 3, 5)
    weight = backend.move(torch.full((4,), -0.5j)).conj().imag
    assert weight.is_neg()
    assert_values(
        backend(ops.trusted_loss, evidence, target, consistency_weight=weight),
        backend(ops.trusted_loss, evidence, target, consistency_weight=0.5),
    )
