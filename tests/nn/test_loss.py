import pickle

import pytest
import torch

from viewfuse import ops
from viewfuse.nn import TrustedLoss


@pytest.fixture
def batch():
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(9, 3, 4, generator=generator)
    mask = torch.rand(9, 3, generator=generator) < 0.8
    return logits, torch.arange(9) % 4, mask


def test_default_is_exponential_evidence_with_a_loss_on_each_view(batch):
    logits, target, mask = batch
    expected = ops.trusted_loss(
        logits.exp(), target, consistency_weight=0.1, view_loss_weight=1, mask=mask
    )
    torch.testing.assert_close(TrustedLoss()(logits, target, mask), expected)


def test_soft_targets_and_view_weights(batch):
    logits, target, mask = batch
    smoothed, weight = 0.9 * torch.eye(4)[target] + 0.025, torch.tensor([0.25, 0.25, 0.5])
    options = {"activation": "exp", "view_weight": weight, "mask": mask}
    loss = ops.trusted_loss(logits, smoothed, consistency_weight=0.1, view_loss_weight=1, **options)
    fixed, plain = TrustedLoss(view_weight=weight.tolist()), TrustedLoss()
    assert (
        fixed(logits, smoothed, mask) == plain(logits, smoothed, mask, view_weight=weight) == loss
    )
    for opinion in (fixed.opinion(logits, mask), plain.opinion(logits, mask, weight)):
        assert torch.equal(opinion.probability, ops.opinion(logits, **options).probability)
    assert list(fixed.state_dict()) == ["view_weight"]
    assert not plain.state_dict()


def test_a_parameter_as_view_weight_is_learnt(batch):
    loss = TrustedLoss(view_weight=torch.nn.Parameter(torch.ones(3)))
    loss(*batch).backward()
    (weight,) = loss.parameters()
    assert weight.grad.all()


def test_tmdl_oa_preset_gives_the_worked_example():
    evidence = torch.tensor([[[4, 1, 0], [2, 2, 1], [0, 0.5, 6]]])
    loss = TrustedLoss.from_preset("tmdl-oa", consistency_weight=0.5)
    assert loss(evidence, torch.tensor([0])).item() == pytest.approx(0.9429164701)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("tmc", {"fusion": "dempster", "consistency_weight": 0}),
        (
            "ecml",
            {
                "fusion": "mean",
                "consistency": "conflict",
                "consistency_weight": 1,
                "average_opinions": True,
            },
        ),
    ],
)
def test_presets_with_a_kl_term_take_its_weight_by_call(batch, name, options):
    logits, target, _ = batch
    evidence = torch.nn.functional.softplus(logits)
    for given, weight in [(None, 1), (0, 0), (torch.tensor(0.3), 0.3)]:
        expected = ops.trusted_loss(
            evidence, target, loss="digamma", view_loss_weight=1, kl_weight=weight, **options
        )
        found = TrustedLoss.from_preset(name)(logits, target, kl_weight=given)
        torch.testing.assert_close(found, expected)


def test_opinion_uses_the_activation_and_fusion_of_training():
    loss = TrustedLoss.from_preset("tmc")
    logits = torch.tensor([[[20.0, 0, 0]]])
    assert loss.opinion(logits).uncertainty.item() == pytest.approx(0.123, abs=5e-4)
    both = logits.expand(1, 2, 3)
    dempster = ops.accumulate_evidence(both, activation="softplus", fusion="dempster")
    torch.testing.assert_close(loss.opinion(both).evidence, dempster)
    torch.testing.assert_close(
        loss.opinion(both, torch.tensor([[True, False]])).evidence, loss.opinion(logits).evidence
    )


def test_default_activation_cannot_die():
    logits = torch.tensor([[[-1.0, -2, -3]]], requires_grad=True)
    TrustedLoss()(logits, torch.tensor([2])).backward()
    assert logits.grad[0, 0, 2] < 0
    assert TrustedLoss().opinion(logits).uncertainty < 1


def test_large_wrong_evidence_in_float16_has_a_finite_kl():
    logits = torch.tensor([[[0, 1e4, 1e4]] * 4], dtype=torch.float16, requires_grad=True)
    loss = TrustedLoss.from_preset("tmc")(logits, torch.tensor([0]))
    loss.backward()
    assert loss.isfinite()
    assert logits.grad.isfinite().all()


def test_autocast_gives_a_float32_loss(batch):
    inputs, target, _ = batch
    layer = torch.nn.Linear(4, 4)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = TrustedLoss()(layer(inputs), target)
    loss.backward()
    assert loss.dtype == torch.float32
    torch.testing.assert_close(loss, TrustedLoss()(layer(inputs), target), rtol=0.03, atol=0)
    assert layer.weight.grad.isfinite().all()


def test_pickles_and_prints_its_options(batch):
    loss = TrustedLoss(reduction="none", ignore_index=1)
    rows = pickle.loads(pickle.dumps(loss))(*batch)
    assert rows[1] == 0 < rows[0]
    assert "reduction='none'" in repr(loss)


@pytest.mark.parametrize("option", ["loss", "activation", "fusion", "backend"])
def test_unknown_choice_fails_at_construction(option):
    with pytest.raises(ValueError, match=f"{option} must be one of"):
        TrustedLoss(**{option: "other"})


def test_unknown_preset_lists_the_known():
    with pytest.raises(ValueError, match="tmdl-oa"):
        TrustedLoss.from_preset("tmdl")
