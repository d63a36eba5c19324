"""The kernels against the float64 reference, over shapes, layouts, options and dtypes."""

import itertools
import random

import pytest
import torch

from tests.ops.backends import (
    REFERENCE,
    assert_gradients,
    assert_values,
    kl_floor,
    on_each_backend,
    on_kernels,
    random_batch,
    upstream_for,
)
from viewfuse import ops

OPTIONS = {
    "activation": [None, "relu", "softplus", "exp"],
    "fusion": ["sum", "mean", "dempster"],
    "loss": ["mse", "digamma", "log"],
    "consistency": ["entropy", "conflict"],
    "consistency_weight": [0.0, 0.5, "scalar", "rows"],
    "view_loss_weight": [0.0, 0.7, "scalar", "rows"],
    "kl_weight": [0.0, 0.1, "scalar", "rows"],
    "average_opinions": [False, True],
    "reduction": ["mean", "sum", "none"],
    "masked": [False, True],
    "ignore_index": [-100, 1],
    "dtype": [torch.float32, torch.float64, torch.float16, torch.bfloat16],
    "shape": [(19, 3, 7), (5, 2, 131), (3, 4, 2500)],
}
GRADIENT_TOLERANCE = {
    torch.float64: {"rtol": 1e-7, "atol": 1e-9},
    torch.float32: {"rtol": 1e-4, "atol": 1e-7},
    torch.float16: {"rtol": 1e-3, "atol": 2e-7},
    torch.bfloat16: {"rtol": 8e-3, "atol": 1e-7},
}


def every_pair(options):
    """A few cases in which every two options meet in all their values."""
    rng = random.Random(0)

    def pairs(case):
        return set(itertools.combinations(case.items(), 2))

    settings = [(name, value) for name, values in options.items() for value in values]
    left = {(a, b) for a, b in itertools.combinations(settings, 2) if a[0] != b[0]}
    while left:
        draws = [{name: rng.choice(values) for name, values in options.items()} for _ in range(40)]
        case = max(draws, key=lambda draw: len(pairs(draw) & left))
        left -= pairs(case)
        yield case


def make_input(shape, dtype, activation, masked):
    evidence, target = random_batch(*shape, activation=activation)
    evidence = evidence.clamp(max=6e4).to(dtype)
    if not masked:
        return evidence, target, None
    mask = torch.rand(shape[:2]) > 0.3
    mask[0] = False
    return evidence.masked_fill(~mask[..., None], torch.nan), target, mask


@pytest.mark.parametrize("case", list(every_pair(OPTIONS)))
def test_loss_options_in_pairs(backend, case):
    options = dict(case)
    shape, dtype = options.pop("shape"), options.pop("dtype")
    evidence, target, mask = make_input(shape, dtype, case["activation"], options.pop("masked"))
    target[1] = case["ignore_index"]
    sizes = {"scalar": (), "rows": shape[:1]}
    weights = {n: torch.rand(sizes[v]).requires_grad_() for n, v in case.items() if v in sizes}

    def run(on, x):
        x = x.detach().requires_grad_()
        loss = on(ops.trusted_loss, x, target, mask=mask, **options | weights)
        return loss, *torch.autograd.grad(loss, [x, *weights.values()], upstream_for(loss))

    loss, gradient, *by_weights = run(backend, evidence)
    true_loss, true_gradient, *true_by_weights = run(REFERENCE, evidence.double())
    assert (loss.dtype, gradient.dtype) == (torch.promote_types(dtype, torch.float32), dtype)
    floor = 1e-6 + (kl_floor(shape[2]) if case["kl_weight"] else 0)
    precision = 1e-6 if dtype == torch.float64 else 1
    assert_values(loss, true_loss, rtol=1e-4 * precision, atol=floor * precision)
    assert_gradients(gradient, true_gradient, **GRADIENT_TOLERANCE[dtype])
    for actual, truth in zip(by_weights, true_by_weights, strict=True):
        assert_values(actual, truth, atol=floor)


@pytest.mark.parametrize(
    "case",
    list(every_pair({n: OPTIONS[n] for n in ("activation", "fusion", "masked", "dtype", "shape")})),
)
def test_opinion_options_in_pairs(backend, case):
    dtype = case["dtype"]
    evidence, _, mask = make_input(case["shape"], dtype, case["activation"], case["masked"])
    evidence, exact = evidence.requires_grad_(), evidence.detach().double().requires_grad_()
    options = {"activation": case["activation"], "fusion": case["fusion"], "mask": mask}
    opinion = backend(ops.opinion, evidence, **options)
    truth = REFERENCE(ops.opinion, exact, **options)
    for name, field in vars(opinion).items():
        atol = 1e-6 if name in ("entropy", "conflict", "pairwise_conflict") else 1e-30
        assert_values(field, getattr(truth, name), atol=atol)
    for names in (["evidence"], [name for name in vars(opinion) if name != "evidence"]):
        # Fused evidence can have a gradient beyond float16.
        scale = 1 / (1 + truth.evidence.max().item()) if names == ["evidence"] else 1
        gradients = []
        for result, x in ((opinion, evidence), (truth, exact)):
            fields = [getattr(result, name) for name in names]
            upstream = [scale * upstream_for(field) for field in fields]
            gradients += torch.autograd.grad(fields, x, upstream, retain_graph=True)
        assert_gradients(*gradients, **GRADIENT_TOLERANCE[dtype])


def operators(target):
    return [
        (ops.trusted_loss, [target], {"consistency_weight": 0.5, "reduction": "none"}),
        (ops.dirichlet_mse_loss, [target], {}),
        (ops.opinion_entropy_loss, [], {"reduction": "sum"}),
        (ops.accumulate_evidence, [], {}),
        (ops.pairwise_opinion_entropy, [], {}),
    ]


def check_operators(backend, evidence, target):
    for operator, arguments, options in operators(target):
        value, gradient = backend.with_gradient(operator, evidence, *arguments, **options)
        truth = REFERENCE.with_gradient(operator, evidence.double(), *arguments, **options)
        assert_values(value, truth[0], atol=1e-6)
        assert_gradients(gradient, truth[1], atol=1e-9)


@pytest.mark.parametrize(
    "shape",
    [
        *[(1, 1, 2), (1, 2, 2), (17, 13, 3), (33, 6, 10), (3, 5, 33), (9, 2, 101), (2, 3, 1000)],
        *[(2, 13, 5003), (2, 32, 17), (1, 2, 50_000)],
    ],
    ids=str,
)
def test_shapes(backend, shape):
    check_operators(backend, *random_batch(*shape))


@pytest.mark.parametrize("classes", [5, 131])
@pytest.mark.parametrize(
    "layout",
    [
        pytest.param(lambda x: x.transpose(0, 1).contiguous().transpose(0, 1), id="views first"),
        pytest.param(lambda x: x.transpose(1, 2).contiguous().transpose(1, 2), id="views last"),
        pytest.param(lambda x: x.repeat(2, 2, 2)[1::2, 1:4, 1 : x.shape[2] + 1], id="sliced"),
        pytest.param(lambda x: x[:1].expand_as(x), id="stride 0"),
    ],
)
@on_kernels
def test_strided_input(backend, layout, classes):
    # Moved first, since a copy to a GPU would close the gaps.
    evidence, target = map(backend.move, random_batch(11, 3, classes))
    check_operators(backend, layout(evidence), target.repeat_interleave(2)[::2])


@on_kernels
def test_strided_masks_weights_and_upstream(backend):
    evidence, target = random_batch(11, 3, 5, dtype=torch.bfloat16)  # so that backward is a kernel
    options = {
        "mask": (torch.rand(3, 11) > 0.3).T,
        "consistency_weight": backend.move(torch.rand(22))[::2],
        "view_loss_weight": backend.move(torch.tensor(0.5)).expand(11),
    }
    upstream, by_pairs = torch.rand(11, 3)[:, 1], torch.rand(3, 3, 11).permute(2, 0, 1)
    gradients = []
    for on in (backend, REFERENCE):
        x = evidence.clone().requires_grad_()
        losses = on(ops.trusted_loss, x, target.int(), reduction="none", **options)
        pairs = on(ops.pairwise_opinion_entropy, x, mask=options["mask"])
        gradients += torch.autograd.grad([losses, pairs], x, [upstream, by_pairs])
    assert_gradients(*gradients, rtol=2e-2)


@on_kernels
def test_long_sums_of_equal_terms_stay_accurate(backend):
    evidence = torch.full((1, 2, 50_000), 0.3)
    evidence[0, 1] = 0.7
    options = {"loss": "digamma", "kl_weight": 1.0, "consistency_weight": 0}
    for operator, arguments, extra in (
        (ops.trusted_loss, [torch.tensor([3])], options),
        (lambda *x, **k: ops.opinion(*x, **k).uncertainty, [], {}),
    ):
        truth = REFERENCE(operator, evidence.double(), *arguments, **extra)
        assert_values(backend(operator, evidence, *arguments, **extra), truth, rtol=2e-5)


@on_each_backend
def test_a_masked_view_is_as_if_absent(backend):
    evidence, target = random_batch(6, 4, 5)
    mask = torch.tensor([True, False, True, True]).expand(6, 4)
    options = {"consistency_weight": 1, "view_loss_weight": 1, "kl_weight": 1, "fusion": "mean"}
    options["average_opinions"] = True
    holed = evidence.masked_fill(~mask[..., None], torch.nan)
    loss, gradient = backend.with_gradient(ops.trusted_loss, holed, target, mask=mask, **options)
    truth = backend.with_gradient(ops.trusted_loss, evidence[:, mask[0]], target, **options)
    assert_values(loss, truth[0])
    assert_gradients(gradient[:, mask[0]], truth[1])
    assert (gradient[:, 1] == 0).all()

    opinion = backend(ops.opinion, holed, mask=mask)
    assert_values(opinion.conflict, backend(ops.opinion, evidence[:, mask[0]]).conflict)
    assert (opinion.view_uncertainty[:, 1] == 1).all()
    assert (opinion.pairwise_conflict[:, 1] == 0).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@on_each_backend
def test_an_ignored_row_is_as_if_absent(backend, dtype):
    evidence, target = random_batch(6, 3, 5, dtype=dtype)
    evidence[0], target[0] = torch.nan, -100
    loss, gradient = backend.with_gradient(ops.trusted_loss, evidence, target, consistency_weight=1)
    truth = backend.with_gradient(ops.trusted_loss, evidence[1:], target[1:], consistency_weight=1)
    assert_values(loss, truth[0])
    assert_gradients(gradient[1:], truth[1])
    assert (gradient[0] == 0).all()

    target[:] = -100
    loss, gradient = backend.with_gradient(ops.trusted_loss, evidence, target, consistency_weight=1)
    assert loss.isnan()
    assert (gradient == 0).all()


@on_each_backend
def test_no_rows(backend):
    evidence, target = random_batch(0, 3, 5)
    for operator, arguments, options in operators(target):
        value, gradient = backend.with_gradient(operator, evidence, *arguments, **options)
        assert gradient.shape == evidence.shape
        if value.dim():
            assert len(value) == 0
        else:
            assert value == 0 if options.get("reduction") == "sum" else value.isnan()
    assert backend(ops.opinion, evidence).pairwise_conflict.shape == (0, 3, 3)
