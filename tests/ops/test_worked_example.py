"""Values known from outside: 40-digit arithmetic, the paper's propositions, reported faults."""

import math

import pytest
import torch

from tests.ops.backends import assert_values, random_batch
from viewfuse import ops

EVIDENCE = [[[4, 1, 0], [2, 2, 1], [0, 0.5, 6]]]


@pytest.mark.parametrize(("dtype", "rtol"), [(torch.float32, 1e-5), (torch.float64, 1e-9)])
def test_worked_example(backend, dtype, rtol):
    evidence, target = torch.tensor(EVIDENCE, dtype=dtype, requires_grad=True), torch.tensor([0])

    def holds(actual, expected):
        assert actual.dtype == dtype
        assert_values(actual, torch.tensor(expected, dtype=torch.float64), rtol=rtol)

    a, b, c = 0.04718046889, 0.3289876866, 0.1813345783
    holds(backend(ops.pairwise_opinion_entropy, evidence)[0], [[0, a, b], [a, 0, c], [b, c, 0]])
    holds(backend(ops.accumulate_evidence, evidence)[0], [6, 3.5, 7])
    holds(backend(ops.accumulate_evidence, evidence, fusion="mean")[0], [2, 3.5 / 3, 7 / 3])
    holds(backend(ops.accumulate_evidence, evidence, fusion="dempster")[0], [26 / 3, 43 / 9, 9])
    holds(backend(ops.dirichlet_mse_loss, evidence, target), 0.6641651032)
    holds(backend(ops.dirichlet_mse_loss, evidence.sum(1), target), 0.6641651032)
    holds(backend(ops.opinion_entropy_loss, evidence), 0.5575027338)

    opinion = backend(ops.opinion, evidence)
    holds(opinion.uncertainty, [0.1538461538])
    holds(opinion.probability[0], [7 / 19.5, 4.5 / 19.5, 8 / 19.5])
    holds(opinion.entropy, [-sum(x / 19.5 * math.log2(x / 19.5) for x in (7, 4.5, 8))])
    holds(opinion.conflict, [(a + b + c) / 3])
    holds(opinion.view_uncertainty[0], [3 / 8, 3 / 8, 3 / 9.5])
    holds(opinion.view_probability[0, 0], [5 / 8, 2 / 8, 1 / 8])

    total = backend(ops.trusted_loss, evidence, target, consistency_weight=0.5)
    total.backward()
    holds(total, 0.9429164701)
    holds(evidence.grad[0, 0], [-0.04411837752, 0.01076400988, -0.04492070506])


def test_accumulation_never_raises_uncertainty(backend):
    opinion = backend(ops.opinion, random_batch(50, 4, 5)[0])
    assert (opinion.uncertainty <= opinion.view_uncertainty.amin(1)).all()


def test_evidence_for_the_true_class_lowers_the_error(backend):
    evidence, target = random_batch(50, 1, 5, dtype=torch.float64)
    added = (1 + torch.rand(50, 1, 1)) * torch.eye(5)[target][:, None]
    before, after = (
        backend(ops.dirichlet_mse_loss, x, target, reduction="none")
        for x in (evidence, torch.cat([evidence, added], 1))
    )
    assert (after < before).all()


def test_uncertainty_is_not_the_probability(backend):
    opinion = backend(ops.opinion, torch.tensor([[[0.0, 0.0]], [[50.0, 50.0]]]))
    assert_values(opinion.probability, torch.full((2, 2), 0.5))
    assert_values(opinion.uncertainty, torch.tensor([1, 2 / 102]))


def test_opinion_applies_the_activation(backend):
    opinion = backend(ops.opinion, torch.tensor([[[20.0, 0, 0]]]), activation="softplus")
    assert opinion.uncertainty.item() == pytest.approx(3 / (23 + 2 * math.log(2)))


def test_base_rate_takes_the_uncertain_share(backend):
    evidence = torch.tensor([[[2.0, 0.0], [0.0, 0.0]]])
    opinion = backend(ops.opinion, evidence, base_rate=[0.1, 0.9])
    assert_values(opinion.probability, torch.tensor([[0.55, 0.45]]))
    assert_values(opinion.view_probability[0, 1], torch.tensor([0.1, 0.9]))
