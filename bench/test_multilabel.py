"""One model of TrustedMultiLabelClassifier, on synthetic data of Corel5k's shape."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from tests.synthetic import make_multilabel
from viewfuse import TrustedMultiLabelClassifier
from viewfuse.metrics import ranking_average_precision

ROWS, SIZES, LABELS, EPOCHS = 3500, (100, 1000, 4096, 4096), 260, 3
UNITS = (256, 256, 256, 256, 112)  # the joined network is wide enough to get fewer


class OneModel(TrustedMultiLabelClassifier):
    """The estimator always calibrates. This trains its networks once, as the rival does."""

    calibration = None


def plain_fit(X, Y):
    torch.manual_seed(0)
    X, Y = torch.from_numpy(X), torch.from_numpy(Y).long()
    mean, deviation = X.mean(0), X.std(0)
    X = (X - mean) / deviation
    networks = nn.ModuleList(
        nn.Sequential(
            nn.Linear(width, units),
            nn.LayerNorm(units, elementwise_affine=False),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.Linear(units, 2 * LABELS),
        )
        for width, units in zip([*SIZES, sum(SIZES)], UNITS, strict=True)
    )

    def evidence(batch):
        logits = [net(x) for net, x in zip(networks, [*batch.split(SIZES, 1), batch], strict=True)]
        return torch.stack(logits).clamp(max=10).exp().unflatten(2, (LABELS, 2))

    hidden = {"params": [net[0].weight for net in networks], "weight_decay": 4 / ROWS}
    others = {"params": [p for net in networks for p in (net[0].bias, *net[-1].parameters())]}
    adam, batches = torch.optim.Adam([hidden, others], 5e-3, fused=True), math.ceil(ROWS / 128)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, EPOCHS * batches)
    for _ in range(EPOCHS):
        for rows in torch.randperm(ROWS).tensor_split(batches):
            found = evidence(nn.functional.dropout(X[rows], 0.2))
            against, in_favour = (torch.cat([found.sum(0, keepdim=True), found]) + 1).unbind(3)
            right = torch.where(Y[rows] == 1, in_favour, against)
            adam.zero_grad()
            (((against + in_favour) / right).log().sum() / len(rows)).backward()
            adam.step()
            schedule.step()
    networks.eval().requires_grad_(False)

    def predict(X):
        alpha = evidence((torch.from_numpy(X) - mean) / deviation).sum(0) + 1
        return (alpha[..., 1] / alpha.sum(2)).numpy()

    return predict


@pytest.mark.parametrize("contender", ["viewfuse", "plain loop"])
def test_one_model_of_many_labels(measure, threads, contender):
    views, Y = make_multilabel(ROWS + 200, SIZES, LABELS)
    X = np.hstack(views)

    def ours():
        model = OneModel(
            SIZES,
            hidden_layer_sizes=UNITS[:1],
            max_epochs=EPOCHS,
            discount=False,
            n_jobs=threads,
            device="cpu",
            random_state=0,
        )
        model.fit(X[:ROWS], Y[:ROWS])
        assert tuple(own.networks[0].layer_sizes[0] for own in model._fitted.model.members) == UNITS
        return model.predict_proba

    def check(predict):
        assert ranking_average_precision(Y[ROWS:], predict(X[ROWS:])) > 0.1

    measure(
        ours if contender == "viewfuse" else lambda: plain_fit(X[:ROWS], Y[:ROWS]),
        group=f"TrustedMultiLabelClassifier: one model | {EPOCHS} epochs at Corel5k's shape",
        contender=contender,
        check=check,
        rounds=2,
    )
