"""Every backend against mpmath, where the plain formulas fail even in float64."""

from functools import cache

import mpmath as mp
import pytest
import torch

from tests.ops import mpmath_oracle as oracle
from tests.ops.backends import REFERENCE, assert_gradients, assert_values, kl_floor, upstream_for
from viewfuse import ops

FUSIONS = ["sum", "mean", "dempster"]
LOSSES = ["mse", "digamma", "log"]


@cache
def extreme_evidence():
    """(N, 2, 3) from 0 to 1e15, for target 0: all classes large, the right one, or a wrong one."""
    generator = torch.Generator().manual_seed(0)
    rows = [torch.zeros(2, 3)]
    for scale in (1e-6, 1e-2, 1, 30, 1e3, 1e6, 1e8, 1e15):
        for large in ([1, 1, 1], [1, 0, 0], [0, 1, 0]):
            sizes = torch.where(torch.tensor(large) == 1, scale, min(scale, 1))
            rows.append(sizes * (0.5 + torch.rand(2, 3, generator=generator) / 2))
    return torch.stack(rows)


@cache
def confident_logits():
    """(N, 3, 3), most with one class far ahead, whose gradient is then a small difference."""
    generator = torch.Generator().manual_seed(1)
    ahead = torch.eye(3)[torch.arange(12) % 3][:, None] * torch.linspace(0, 11, 12)[:, None, None]
    return ahead + torch.randn(12, 3, 3, generator=generator) - 1


@cache
def opposed_views(count=12, size=1e8):
    """Half the views are sure of class 0 or 1 and half of class 2: alpha reaches 1e45."""
    rows = torch.zeros(2, count, 3)
    rows[:, ::2, 2] = 1.1 * size
    rows[0, 1::2, 0] = rows[1, 1::2, 1] = size
    return rows


def class_zero(rows):
    return torch.zeros(rows).long()


def probabilities(rows):
    """(rows, 3): spread out, smoothed towards each class, and one-hot. Four kinds meet three."""
    kinds = torch.tensor(
        [[0.5, 0.125, 0.375], [1 - 2**-19, 2**-20, 2**-20], [0.0625, 0.875, 0.0625], [0, 1, 0]]
    )
    return kinds[torch.arange(rows) % 4]


@cache
def truth(make_evidence, make_target, **options):
    evidence = make_evidence()
    return oracle.values_and_gradients(evidence, make_target(len(evidence)), **options)


def check(backend, make_evidence, make_target=class_zero, *, atol=1e-30, digits=100, **options):
    values, gradients = truth(make_evidence, make_target, digits=digits, **options)
    target = make_target(len(values))
    for dtype, rtol, floor in ((torch.float32, 1e-4, atol), (torch.float64, 1e-10, atol * 1e-6)):
        # torch's trigamma, which the reference differentiates through, has about 8 digits.
        loose = backend.name == "reference"
        value, gradient = backend.with_gradient(
            ops.trusted_loss, make_evidence().to(dtype), target, reduction="none", **options
        )
        assert_values(value, values, rtol=rtol, atol=floor)
        assert_gradients(
            gradient,
            gradients * upstream_for(values)[:, None, None],
            rtol=max(rtol, 1e-6 * loose),
            atol=atol if loose else floor,
        )


@pytest.mark.parametrize("fusion", FUSIONS)
@pytest.mark.parametrize("loss", LOSSES)
def test_prediction_losses(backend, loss, fusion):
    check(backend, extreme_evidence, loss=loss, fusion=fusion, consistency_weight=0)


@pytest.mark.parametrize("fusion", FUSIONS)
def test_kl(backend, fusion):
    options = {"fusion": fusion, "kl_weight": 1, "consistency_weight": 0}
    check(backend, extreme_evidence, atol=kl_floor(3), **options)


@pytest.mark.parametrize("consistency", ["entropy", "conflict"])
def test_consistency(backend, consistency):
    check(backend, extreme_evidence, atol=1e-6, consistency=consistency, consistency_weight=1)


@pytest.mark.parametrize("activation", ["relu", "softplus", "exp"])
@pytest.mark.parametrize("loss", LOSSES)
def test_gradients_by_logits_of_confident_views(backend, loss, activation):
    options = {"loss": loss, "activation": activation, "view_loss_weight": 0.5}
    check(backend, confident_logits, consistency_weight=0, average_opinions=True, **options)


@pytest.mark.parametrize("loss", LOSSES)
def test_dempster_losses_of_opposed_views(backend, loss):
    options = {"loss": loss, "fusion": "dempster", "kl_weight": 0.1, "consistency_weight": 0}
    check(backend, opposed_views, digits=130, **options)


@pytest.mark.parametrize("fusion", ["sum", "dempster"])
@pytest.mark.parametrize("loss", LOSSES)
def test_prediction_losses_of_soft_targets(backend, loss, fusion):
    check(backend, extreme_evidence, probabilities, loss=loss, fusion=fusion, consistency_weight=0)


@pytest.mark.parametrize("fusion", ["sum", "dempster"])
def test_kl_of_soft_targets(backend, fusion):
    options = {"fusion": fusion, "kl_weight": 1, "consistency_weight": 0}
    check(backend, extreme_evidence, probabilities, atol=kl_floor(3), digits=70, **options)


@pytest.mark.parametrize("loss", LOSSES)
def test_soft_targets_of_confident_and_of_opposed_views(backend, loss):
    options = {"loss": loss, "consistency_weight": 0}
    check(backend, confident_logits, probabilities, activation="exp", view_loss_weight=1, **options)
    options |= {"fusion": "dempster", "kl_weight": 0.1, "digits": 130}
    check(backend, opposed_views, probabilities, **options)


@cache
def true_view_weight_gradients(make_target, **options):
    evidence = extreme_evidence()
    return oracle.view_weight_gradients(evidence, make_target(len(evidence)), **options)


@pytest.mark.parametrize("make_target", [class_zero, probabilities])
@pytest.mark.parametrize(("fusion", "loss"), list(zip(FUSIONS, LOSSES, strict=True)))
def test_view_weights(backend, fusion, loss, make_target):
    options = {"fusion": fusion, "loss": loss, "consistency_weight": 0}
    check(backend, extreme_evidence, make_target, view_weight=(0.25, 3.0), **options)

    expected = true_view_weight_gradients(make_target, view_weight=(0.25, 3.0), **options)
    weight = torch.tensor([0.25, 3.0]).repeat(len(expected), 1).requires_grad_()
    arguments = extreme_evidence(), make_target(len(expected))
    total = backend(ops.trusted_loss, *arguments, view_weight=weight, reduction="sum", **options)
    # Scaling all the evidence leaves p as it is, so the classes' parts in this sum cancel.
    assert_gradients(torch.autograd.grad(total, weight)[0], expected, atol=2e-6)


@pytest.mark.parametrize(("count", "size"), [(12, 1e8), (32, 1e15), (32, 1e30)])
def test_dempster_opinion_of_opposed_views(backend, count, size):
    evidence = opposed_views(count, size)
    views = [[[mp.mpf(x) for x in view] for view in row] for row in evidence.tolist()]
    expected = [[float(p) for p in oracle.probability(oracle.fuse(v, "dempster"))] for v in views]
    opinion = backend(ops.opinion, evidence, fusion="dempster")
    assert_values(opinion.probability, torch.tensor(expected), rtol=2e-5)
    assert opinion.evidence[:, 2].isposinf().all()
    assert (opinion.uncertainty < 1e-37).all()


def test_entropy_of_views_that_all_but_agree(backend):
    first = 100 * torch.rand(64, 1, 10)
    close = torch.cat([first, first * (1 + 1e-2 * torch.randn(64, 1, 10))], 1)
    with mp.workdps(50):
        pairs = [[[mp.mpf(x) for x in view] for view in row] for row in close.tolist()]
        expected = torch.tensor([float(oracle.disagreement(*pair, "entropy")) for pair in pairs])
    assert_values(backend(ops.pairwise_opinion_entropy, close)[:, 0, 1], expected)
    assert_values(backend(ops.opinion_entropy_loss, close, reduction="none"), 2 * expected)


def test_entropy_of_many_views_that_nearly_agree(backend):
    spread = torch.logspace(-2, 0, 16)[:, None, None]
    close = 100 * torch.rand(16, 1, 4) * (spread * torch.randn(16, 12, 4)).exp()
    truth = REFERENCE(ops.opinion_entropy_loss, close.double(), reduction="none")
    assert_values(backend(ops.opinion_entropy_loss, close, reduction="none"), truth)


@pytest.mark.parametrize("size", [1e6, 1e7, 1e30])
def test_entropy_of_many_opposed_views(backend, size):
    """Pairs share a logarithm, and here their product is about to overflow, or does."""
    evidence = torch.zeros(3, 7, 3)
    evidence[:, 1:, 0] = evidence[:, 0, 1] = size
    evidence[2] = torch.rand(7, 3)
    options = {"mask": torch.arange(21).reshape(3, 7) != 9, "reduction": "none"}
    value, gradient = backend.with_gradient(ops.opinion_entropy_loss, evidence, **options)
    truth = REFERENCE.with_gradient(ops.opinion_entropy_loss, evidence.double(), **options)
    assert_values(value, truth[0])
    assert_gradients(gradient, truth[1], atol=1e-37)


def test_entropy_is_never_negative(backend):
    first = 100 * torch.rand(200, 1, 10)
    evidence = torch.cat([first, first.nextafter(first + 1), first], 1)
    for result in (
        backend(ops.pairwise_opinion_entropy, evidence),
        backend(ops.opinion_entropy_loss, evidence, reduction="none"),
    ):
        assert (result >= 0).all()
        assert (result < 1e-6).all()
