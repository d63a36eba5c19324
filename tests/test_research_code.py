"""The lines on the manual's page train exactly as the loss that they replace."""

import pytest
import torch

from tests.test_docs import ROOT, blocks
from viewfuse.datasets._demo import digit_views


def training_curve(loss_function, steps=60):
    torch.manual_seed(0)
    views, target = digit_views()
    views, target = [torch.tensor(view[:300]).float() / 16 for view in views], torch.tensor(target)
    heads = torch.nn.ModuleList(torch.nn.Linear(view.shape[1], 10) for view in views)
    optimizer, curve = torch.optim.Adam(heads.parameters(), lr=3e-2), []
    for step in range(steps):
        logits = [head(view) for head, view in zip(heads, views, strict=True)]
        evidences = [torch.nn.functional.softplus(z) for z in logits]
        loss = loss_function(evidences, target[:300], step / 1000)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        curve.append(loss.item())
    return curve


@pytest.mark.parametrize("paper", ["tmc", "ecml"])
def test_same_training_curve(paper):
    page = {}
    exec("\n".join(blocks(ROOT / "docs" / "research-code.md", "python")), page)
    plain = training_curve(page[f"{paper}_loss"])
    assert plain[-1] < 0.8 * plain[0]
    assert training_curve(page[f"fused_{paper}_loss"]) == pytest.approx(plain, rel=1e-3)
