from types import SimpleNamespace

import pytest
import torch
from torch import nn

from viewfuse.nn import MultiViewLogits, TrustedLoss


class TextEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.EmbeddingBag(10, 3, mode="sum")

    def forward(self, input_ids, attention_mask):
        pooled = self.embedding(input_ids, per_sample_weights=attention_mask)
        return SimpleNamespace(logits=pooled)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def model():
    return MultiViewLogits([nn.Linear(2, 3), nn.Linear(5, 3)])


@pytest.fixture
def views():
    return [torch.randn(4, 2), torch.randn(4, 5)]


def test_stacks_each_encoders_logits(model, views):
    logits = model(views)
    assert logits.shape == (4, 2, 3)
    torch.testing.assert_close(logits[:, 1], model.encoders[1](views[1]))


def test_named_views_follow_the_encoders_order_and_dicts_are_keywords():
    model = MultiViewLogits({"text": TextEncoder(), "numbers": nn.Linear(2, 3)})
    text = {"input_ids": torch.randint(10, (4, 6)), "attention_mask": torch.ones(4, 6)}
    numbers = torch.randn(4, 2)
    logits = model({"numbers": numbers, "text": text})
    torch.testing.assert_close(logits, model([text, numbers]))
    torch.testing.assert_close(logits[:, 0], model.encoders["text"](**text).logits)

    text["input_ids"][2] = -1
    mask = torch.tensor([[1, 1], [1, 1], [0, 1], [1, 1]])
    torch.testing.assert_close(model([text, numbers], mask), logits * mask[..., None])


@pytest.mark.parametrize("present", [[True, False, True, False], [False] * 4])
def test_missing_rows_reach_no_gradient(model, views, present):
    mask = torch.tensor([[True] * 4, present]).T
    target = torch.tensor([0, 1, 2, 0])

    def gradients(logits):
        return torch.autograd.grad(TrustedLoss()(logits, target, mask), list(model.parameters()))

    expected = gradients(model(views))
    views[1][~mask[:, 1]] = torch.nan
    torch.testing.assert_close(gradients(model(views, mask)), expected)


def test_missing_rows_do_not_skew_batch_statistics():
    norm = nn.BatchNorm1d(2, momentum=1)
    view = torch.tensor([[torch.nan, 0], [10, 20], [0, 0], [12, 26]])
    MultiViewLogits([norm])([view], torch.tensor([[False], [True], [False], [True]]))
    torch.testing.assert_close(norm.running_mean, torch.tensor([11.0, 23]))


def test_masked_forward_compiles_whole(model, views):
    mask = torch.rand(4, 2) < 0.6
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(views, mask), model(views, mask))


def test_bad_input_names_its_cause(model, views):
    with pytest.raises(ValueError, match="encoders is empty"):
        MultiViewLogits([])
    with pytest.raises(ValueError, match="1 views for 2 encoders"):
        model(views[:1])
    with pytest.raises(TypeError, match="not one tensor"):
        model(torch.zeros(2, 2))
    with pytest.raises(ValueError, match="views must be a list"):
        model({"a": views[0], "b": views[1]})
    with pytest.raises(ValueError, match=r"the names \['a'\]"):
        MultiViewLogits({"a": nn.Identity()})({"b": views[0]})
    with pytest.raises(ValueError, match=r"shape \(samples, 2\)"):
        model(views, torch.ones(4, 3, dtype=torch.bool))
    with pytest.raises(ValueError, match="mask has 3 rows, but a view has 4"):
        model(views, torch.ones(3, 2, dtype=torch.bool))
    with pytest.raises(ValueError, match=r"got \[\(4, 2\), \(4, 5\)\]"):
        MultiViewLogits([nn.Identity(), nn.Identity()])(views)
