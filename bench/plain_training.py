"""The rival of TrustedClassifier: its default networks, loss and steps as a plain PyTorch loop.

The loop keeps its data on the device and reads nothing back. It fits no discount and keeps no
history, so it does less than the estimator.
"""

import math

import numpy as np
import torch
from torch import nn

from bench.plain_losses import consistency_broadcast

BATCH_SIZE = 128


def network(width, rows, classes):
    return nn.Sequential(
        nn.Dropout(max(0.0, 1 - rows / width) / 2),
        nn.Linear(width, 256),
        nn.LayerNorm(256, elementwise_affine=False),
        nn.ReLU(),
        nn.Dropout(0.3),
        nn.Linear(256, classes),
    )


def loss(evidence, target):
    alpha = torch.cat([evidence.sum(1, keepdim=True), evidence], 1) + 1
    own = alpha.gather(2, target[:, None, None].expand(-1, alpha.shape[1], 1))[..., 0]
    return ((alpha.sum(2) / own).log().sum(1) + 0.1 * consistency_broadcast(evidence)).mean()


def fit(views, y, *, epochs, learning_rate=5e-3, device="cpu", fused=None):
    """Return a function from views to predicted classes. `fused` goes to Adam."""
    torch.manual_seed(0)
    sizes, classes = [view.shape[1] for view in views], int(y.max()) + 1
    X, target = torch.from_numpy(np.hstack(views)).to(device), torch.from_numpy(y).long().to(device)
    mean, deviation = X.mean(0), X.std(0).clamp(min=1e-12)
    X = (X - mean) / deviation
    networks = nn.ModuleList(network(width, len(y), classes) for width in [*sizes, sum(sizes)])
    networks.to(device)

    def evidence(batch):
        inputs = zip(networks, [*batch.split(sizes, 1), batch], strict=True)
        return torch.stack([net(x) for net, x in inputs], 1).clamp(max=10).exp()

    batches = math.ceil(len(y) / BATCH_SIZE)
    hidden = {"params": [net[1].weight for net in networks], "weight_decay": 1 / len(y)}
    others = {"params": [p for net in networks for p in (net[1].bias, *net[-1].parameters())]}
    adam = torch.optim.Adam([hidden, others], learning_rate, fused=fused)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, epochs * batches)
    for _ in range(epochs):
        for rows in torch.randperm(len(y), device=device).tensor_split(batches):
            adam.zero_grad()
            loss(evidence(X[rows]), target[rows]).backward()
            adam.step()
            schedule.step()
    networks.eval()

    @torch.no_grad()
    def predict(views):
        X = torch.from_numpy(np.hstack(views)).to(device)
        answers = [evidence((part - mean) / deviation).sum(1).argmax(1) for part in X.split(1024)]
        return torch.cat(answers).cpu().numpy()

    return predict
