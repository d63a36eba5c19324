"""Half precision and autocast."""

import pytest
import torch

from tests.ops.backends import (
    REFERENCE,
    assert_gradients,
    assert_values,
    on_each_backend,
    random_batch,
)
from viewfuse import ops

HALVES = [torch.float16, torch.bfloat16]


@pytest.mark.parametrize("dtype", HALVES)
def test_every_half_value_is_read_exactly(backend, dtype):
    values = torch.arange(2**15, dtype=torch.int16).view(dtype)
    values = values[(values < 1e30) & ((values == 0) | (values.float() > 1e-37))]
    values = values[: len(values) // 128 * 128].reshape(-1, 1, 128)
    assert torch.equal(backend(ops.accumulate_evidence, values), values[:, 0].float())


@pytest.mark.parametrize("dtype", HALVES)
def test_gradients_are_rounded_as_torch_rounds(backend, dtype):
    upstream = torch.randn(40, 128) * 10 ** torch.linspace(-9, 6, 40)[:, None]
    upstream[0, :4] = torch.tensor([65519.9, 65520, 1 + 2**-11, 1 + 3 * 2**-8])  # edges and ties
    evidence = torch.ones(40, 1, 128, dtype=dtype, requires_grad=True)
    backend(ops.accumulate_evidence, evidence).backward(upstream)
    assert torch.equal(evidence.grad[:, 0], upstream.to(dtype))


def test_large_wrong_evidence_in_float16_gives_a_finite_loss(backend):
    evidence = torch.full((2, 3, 10), 1e4, dtype=torch.float16)
    evidence[:, :, 0] = 0
    options = {"loss": "digamma", "kl_weight": 1, "view_loss_weight": 1, "consistency_weight": 1}
    target = torch.tensor([0, 0])
    loss, gradient = backend.with_gradient(ops.trusted_loss, evidence, target, **options)
    assert_values(loss, REFERENCE(ops.trusted_loss, evidence.double(), target, **options))
    assert gradient.isfinite().all()


@on_each_backend
def test_float16_gradients_under_a_loss_scale(backend):
    logits, target = random_batch(32, 3, 1000, activation="softplus", dtype=torch.float16)
    gradients = []
    for on, x in ((backend, logits.clone()), (REFERENCE, logits.double())):
        x.requires_grad_()
        loss = on(ops.trusted_loss, x, target, consistency_weight=0.5, activation="softplus")
        gradients += torch.autograd.grad(65536 * loss, x)
    assert_gradients(*gradients, rtol=1e-3)


@pytest.mark.parametrize("dtype", HALVES)
@on_each_backend
def test_autocast(backend, dtype):
    layer = torch.nn.Linear(4, 15, device=backend.device)
    features, target = backend.move(torch.randn(8, 4)), torch.randint(5, (8,))
    options = {"consistency_weight": 0.5, "activation": "exp"}
    with torch.autocast(backend.device, dtype=dtype):
        logits = layer(features).reshape(8, 3, 5)
        loss = backend(ops.trusted_loss, logits, target, **options)
        opinion = backend(ops.opinion, logits, activation="exp")
    logits.retain_grad()
    loss.backward()
    exact = logits.detach().cpu().double().requires_grad_()
    truth = REFERENCE(ops.trusted_loss, exact, target, **options)
    truth.backward()
    assert (logits.dtype, loss.dtype) == (dtype, torch.float32)
    assert {field.dtype for field in vars(opinion).values()} == {torch.float32}
    assert_values(loss, truth)
    assert_gradients(logits.grad.cpu(), exact.grad, rtol=8e-3)
