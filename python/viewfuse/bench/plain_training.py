"""The rival of TrustedClassifier: one model's networks, loss and steps as a plain PyTorch loop.

The loop keeps its data on the device and reads nothing back. It fits no discount and keeps no
history, so it does less than the estimator.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from .plain_losses import consistency_broadcast

BATCH_SIZE = 128
HIDDEN = 256


def count_epochs(rows: int) -> int:
    return max(30, math.ceil(400 / math.ceil(rows / BATCH_SIZE)))


def network(width: int, rows: int, classes: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Dropout(max(0.0, 1 - rows / width) / 2),
        nn.Linear(width, HIDDEN),
        nn.LayerNorm(HIDDEN, elementwise_affine=False),
        nn.ReLU(),
        nn.Dropout(0.3),
        nn.Linear(HIDDEN, classes),
    )


def loss(evidence: Tensor, target: Tensor) -> Tensor:
    alpha = torch.cat([evidence.sum(1, keepdim=True), evidence], 1) + 1
    own = alpha.gather(2, target[:, None, None].expand(-1, alpha.shape[1], 1))[..., 0]
    return ((alpha.sum(2) / own).log().sum(1) + 0.1 * consistency_broadcast(evidence)).mean()


def fit(
    views: Sequence[np.ndarray],
    y: np.ndarray,
    *,
    epochs: int | None = None,
    learning_rate: float = 5e-3,
    device: str = "cpu",
    fused: bool | None = None,
) -> Callable[[Sequence[np.ndarray]], np.ndarray]:
    """Return a function from views to predicted classes. `fused` goes to Adam."""
    torch.manual_seed(0)
    epochs = epochs or count_epochs(len(y))
    sizes, classes = [view.shape[1] for view in views], int(y.max()) + 1
    X, target = torch.from_numpy(np.hstack(views)).to(device), torch.from_numpy(y).long().to(device)
    mean, deviation = X.mean(0), X.std(0).clamp(min=1e-12)
    X = (X - mean) / deviation
    networks = [network(width, len(y), classes).to(device) for width in [*sizes, sum(sizes)]]

    def evidence(batch: Tensor) -> Tensor:
        inputs = zip(networks, [*batch.split(sizes, 1), batch], strict=True)
        return torch.stack([net(x) for net, x in inputs], 1).clamp(max=10).exp()

    batches = math.ceil(len(y) / BATCH_SIZE)
    hidden: dict = {"params": [net[1].weight for net in networks], "weight_decay": 1 / len(y)}
    others = {"params": [p for net in networks for p in (net[1].bias, *net[-1].parameters())]}
    adam = torch.optim.Adam([hidden, others], learning_rate, fused=fused)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, epochs * batches)
    for _ in range(epochs):
        for rows in torch.randperm(len(y), device=device).tensor_split(batches):
            adam.zero_grad()
            loss(evidence(X[rows]), target[rows]).backward()
            adam.step()
            schedule.step()
    nn.ModuleList(networks).eval()

    @torch.no_grad()
    def predict(views: Sequence[np.ndarray]) -> np.ndarray:
        X = torch.from_numpy(np.hstack(views)).to(device)
        answers = [evidence((part - mean) / deviation).sum(1).argmax(1) for part in X.split(1024)]
        return torch.cat(answers).cpu().numpy()

    return predict
