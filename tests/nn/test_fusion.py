"""CalibratedFusion gives your own encoders the estimator's discount and calibration."""

import warnings
from copy import deepcopy

import numpy as np
import onnxruntime
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

from viewfuse.datasets._demo import digit_views
from viewfuse.metrics import expected_calibration_error
from viewfuse.nn import CalibratedFusion, MultiViewLogits, TrustedLoss


class Whole(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoders = nn.ModuleList(
            nn.Sequential(nn.Linear(n, 48), nn.ReLU()) for n in (24, 16, 24)
        )
        self.heads = MultiViewLogits([nn.Linear(48, 10) for _ in range(3)])
        self.fusion = CalibratedFusion([48] * 3, 10)

    def encode(self, views, mask=None):
        embeddings = [encoder(view) for encoder, view in zip(self.encoders, views, strict=True)]
        return embeddings, self.heads(embeddings, mask)

    def forward(self, views, mask=None):
        return self.fusion(*self.encode(views, mask), mask)


@pytest.fixture(scope="module")
def trained():
    """A model whose fusion is fitted, with test views and their classes."""
    torch.manual_seed(0)
    views, y = digit_views()
    views, y = [torch.tensor(view, dtype=torch.float32) / 16 for view in views], torch.tensor(y)
    train, held_out, test = torch.randperm(len(y)).tensor_split([900, 1350])
    model, criterion = Whole(), TrustedLoss(loss="log")
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(150):
        optimizer.zero_grad()
        criterion(model.encode([view[train] for view in views])[1], y[train]).backward()
        optimizer.step()
    model.requires_grad_(False).eval()
    model.fusion.fit(*model.encode([view[held_out] for view in views]), y[held_out])
    return model, [view[test] for view in views], y[test]


def test_it_is_calibrated_with_and_without_a_view(trained):
    model, views, y = trained
    for mask in (torch.ones(3), torch.tensor([0, 1, 1]), torch.tensor([0, 1, 0])):
        opinion = model(views, mask.bool().expand(len(y), 3))
        assert expected_calibration_error(y, opinion.probability) < 0.06
    assert (model(views).probability.argmax(1) == y).float().mean() > 0.94


@pytest.mark.parametrize(
    "fault",
    [lambda x: x + 3 * x.std(0), lambda x: 3 * x],
    ids=["drifting", "scaled"],
)
@pytest.mark.parametrize("view", range(3))
def test_a_broken_view_is_the_less_sure(trained, view, fault):
    model, views, y = trained
    broken = [fault(x) if v == view else x for v, x in enumerate(views)]
    scores = torch.cat([model(own).view_uncertainty[:, view] for own in (views, broken)])
    assert roc_auc_score(np.repeat([0, 1], len(y)), scores) > 0.9


def test_it_lives_in_a_state_dict(trained):
    model, views, _ = trained
    fresh = Whole()
    with pytest.raises(RuntimeError, match="Call fit"):
        fresh(views)
    fresh.load_state_dict(model.state_dict())
    torch.testing.assert_close(vars(fresh(views)), vars(model(views)))


def test_a_state_dict_of_version_0_1_keeps_its_checks(trained):
    model, views, _ = trained
    older, fresh = model.state_dict(), Whole()
    del older["fusion.is_robust"]
    fresh.load_state_dict(older)
    embeddings, logits = model.encode(views)
    embeddings[0][:, embeddings[0].std(0).argmax()] = 60
    assert fresh.fusion(embeddings, logits).view_uncertainty[:, 0].min() > 0.99
    assert model.fusion(embeddings, logits).view_uncertainty[:, 0].median() < 0.01


def test_it_follows_a_model_to_half_precision_and_to_its_device(trained):
    model, views, _ = trained
    halved = deepcopy(model).half()
    assert {own.dtype for own in halved.fusion.buffers() if own.is_floating_point()} == {
        torch.float32
    }
    found = halved([view.half() for view in views]).probability
    torch.testing.assert_close(found, model(views).probability, atol=0.02, rtol=0)
    with torch.device("meta"):
        assert {own.device.type for own in CalibratedFusion([4, 4], 3).buffers()} == {"meta"}


def test_it_exports_to_onnx_with_a_mask(trained, tmp_path):
    model, views, _ = trained
    mask = torch.rand(len(views[0]), 3, generator=torch.Generator().manual_seed(0)) < 0.7
    views = [view.masked_fill(~mask[:, [v]], torch.nan) for v, view in enumerate(views)]
    batch = {0: torch.export.Dim.DYNAMIC}
    example = ([view[:5] for view in views], mask[:5])
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about torch internals
        torch.onnx.export(
            model, example, tmp_path / "m.onnx", dynamic_shapes=([batch] * 3, batch), verbose=False
        )
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    inputs = {
        own.name: x.numpy() for own, x in zip(session.get_inputs(), [*views, mask], strict=True)
    }
    for found, (name, expected) in zip(
        session.run(None, inputs), vars(model(views, mask)).items(), strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=2e-3, atol=1e-4, err_msg=name)


def test_bad_input_is_named(trained):
    model, views, y = trained
    embeddings, logits = model.encode(views)
    fusion = CalibratedFusion([48] * 3, 10)
    for cause, arguments in {
        "Expected embeddings of the shapes": (embeddings[:2], logits, y),
        "class indices from 0 to 9": (embeddings, logits, y + 1),
        "must be finite": (embeddings, logits * torch.nan, y),
        "mask must have shape": (embeddings, logits, y, torch.ones(2, 3)),
    }.items():
        with pytest.raises(ValueError, match=cause):
            fusion.fit(*arguments)
    assert not fusion.is_fitted
