"""Both options against what they mean. test_exactness.py compares them with mpmath."""

import pytest
import torch
import torch.nn.functional as F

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

EVERY_TERM = {"consistency_weight": 0.3, "view_loss_weight": 0.5, "kl_weight": 0.2}
METHODS = [
    EVERY_TERM | {"fusion": "sum", "loss": "mse", "activation": "softplus"},
    EVERY_TERM | {"fusion": "mean", "loss": "log", "activation": "exp", "average_opinions": True},
    EVERY_TERM | {"fusion": "dempster", "loss": "digamma", "activation": "relu"},
]
each_method = pytest.mark.parametrize("method", METHODS, ids=lambda method: method["fusion"])


def masked_batch(rows, views, classes, dtype=torch.float32):
    logits, _ = random_batch(rows, views, classes, activation="softplus", dtype=dtype)
    mask = torch.rand(rows, views) > 0.3
    logits[~mask] = torch.nan
    return logits, (3 * torch.randn(rows, classes, dtype=dtype)).softmax(1), mask


@each_method
@on_each_backend
def test_a_soft_target_gives_the_mean_of_each_class_loss(backend, method):
    logits, target, mask = masked_batch(9, 3, 4, torch.float64)
    options = method | {"mask": mask, "reduction": "none"}
    value, gradient = backend.with_gradient(ops.trusted_loss, logits, target, **options)
    by_class = [
        REFERENCE.with_gradient(ops.trusted_loss, logits, torch.full((9,), k), **options)
        for k in range(4)
    ]
    values, gradients = (torch.stack(part, dim=-1) for part in zip(*by_class, strict=True))
    assert_values(value, (values * target).sum(-1), rtol=1e-10)
    assert_gradients(gradient, (gradients * target[:, None, None]).sum(-1), rtol=1e-6)


@pytest.mark.parametrize("shape", [(21, 3, 5), (3, 2, 131)], ids=str)
@each_method
def test_both_with_missing_views_in_every_layout(backend, method, shape):
    logits, target, mask = masked_batch(*shape)
    weight = torch.rand(shape[1::-1]).T.masked_fill(~mask, -torch.inf)  # anything, where missing
    weight[0, 0] = 0

    def run(backend, dtype):
        inputs = [x.to(dtype).requires_grad_() for x in (logits, weight)]
        options = method | {"mask": mask, "reduction": "none", "view_weight": inputs[1]}
        losses = backend(ops.trusted_loss, inputs[0], target, **options)
        return losses.detach(), *torch.autograd.grad(losses, inputs, upstream_for(losses))

    actual, truth = run(backend, torch.float32), run(REFERENCE, torch.float64)
    assert_values(actual[0], truth[0], atol=kl_floor(shape[2]))
    for gradient, true_gradient in zip(actual[1:], truth[1:], strict=True):
        assert_gradients(gradient, true_gradient, atol=kl_floor(shape[2]))
        assert (gradient[~mask] == 0).all()


@on_kernels
def test_both_on_a_row_that_a_gpu_reads_in_chunks(backend):
    logits, target, _ = masked_batch(1, 1, 9000, torch.float64)
    logits = logits.normal_()
    logits[0, 0, -1] = 1e6  # a dominant class, in the last chunk
    options = METHODS[2] | {"view_loss_weight": 0, "view_weight": [0.5]}
    actual, truth = (
        on.with_gradient(ops.trusted_loss, logits, target, **options) for on in (backend, REFERENCE)
    )
    assert_values(actual[0], truth[0], rtol=1e-9)
    assert_gradients(actual[1], truth[1], rtol=1e-6)


@pytest.mark.parametrize("shape", [(3,), (8, 3)], ids=str)
@each_method
@on_each_backend
def test_view_weights_act_in_the_fusion_alone(backend, method, shape):
    evidence, target = random_batch(8, 3, 5, dtype=torch.float64)
    target[2] = -100
    inputs = evidence.requires_grad_(), torch.rand(shape, dtype=torch.float64).requires_grad_()
    options = method | {"activation": None, "average_opinions": False}
    actual = backend(ops.trusted_loss, evidence, target, view_weight=inputs[1], **options)

    fused_only = options | {"view_loss_weight": 0, "consistency_weight": 0}
    expected = (
        REFERENCE(ops.trusted_loss, evidence, target, **options)
        - REFERENCE(ops.trusted_loss, evidence, target, **fused_only)
        + REFERENCE(ops.trusted_loss, evidence * inputs[1][..., None], target, **fused_only)
    )
    results = [[loss, *torch.autograd.grad(3 * loss, inputs)] for loss in (actual, expected)]
    torch.testing.assert_close(*results)


@on_kernels
def test_view_weights_have_a_gradient_when_the_evidence_has_none(backend):
    evidence, target = random_batch(8, 3, 5, dtype=torch.bfloat16)
    weight = torch.rand(3, requires_grad=True)
    options = {"view_weight": weight, "consistency_weight": 0.1}
    losses = [on(ops.trusted_loss, evidence, target, **options) for on in (backend, REFERENCE)]
    torch.testing.assert_close(*(torch.autograd.grad(loss, weight) for loss in losses))


@on_each_backend
def test_an_opinion_with_view_weights(backend):
    logits, _, mask = masked_batch(8, 3, 5)
    weight = torch.rand(8, 3).masked_fill(~mask, torch.nan)
    options = {"fusion": "dempster", "mask": mask}
    actual = backend(ops.opinion, logits, activation="softplus", view_weight=weight, **options)
    fused = ops.opinion(F.softplus(logits) * weight[..., None], **options)
    plain = ops.opinion(F.softplus(logits), **options)
    for name, field in vars(actual).items():
        truth = plain if name.startswith("view") or name.endswith("conflict") else fused
        assert_values(field, getattr(truth, name), atol=1e-6)
    options |= {"activation": "softplus", "view_weight": weight}
    assert_values(backend(ops.accumulate_evidence, logits, **options), fused.evidence, atol=1e-6)


@each_method
def test_first_and_second_derivatives_by_target_and_view_weights(method):
    logits, weight = torch.randn(3, 2, 3, dtype=torch.float64), torch.rand(2, dtype=torch.float64)
    scores = torch.randn(3, 3, dtype=torch.float64)

    def loss(logits, weight, scores=scores):
        return ops.trusted_loss(logits, scores.softmax(1), view_weight=weight, **method)

    inputs = logits.requires_grad_(), weight.requires_grad_()
    assert torch.autograd.gradgradcheck(loss, inputs, fast_mode=True)
    assert torch.autograd.gradcheck(loss, (*inputs, scores.clone().requires_grad_()))


@on_kernels
def test_a_target_in_half_precision_with_any_strides(backend):
    evidence, _ = random_batch(6, 2, 300)
    target = torch.randn(300, 6).softmax(0).bfloat16().T
    expected = REFERENCE(ops.dirichlet_mse_loss, evidence, target.float())
    assert_values(backend(ops.dirichlet_mse_loss, evidence, target), expected)
