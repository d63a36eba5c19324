"""Train two encoders with TrustedLoss under PyTorch Lightning (pip install lightning)."""

import lightning
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from viewfuse.nn import MultiViewLogits, TrustedLoss


class TwoViews(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = MultiViewLogits(
            nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 10)) for _ in range(2)
        )
        self.criterion = TrustedLoss()

    def training_step(self, batch):
        *views, target = batch
        return self.criterion(self.network(views), target)

    def forward(self, views):
        return self.criterion.opinion(self.network(views))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-2)


def main(precision="bf16-mixed"):
    lightning.seed_everything(0)
    pixels, target = map(torch.tensor, load_digits(return_X_y=True))
    top, bottom = (pixels.float() / 16).chunk(2, dim=1)
    train, test = slice(None, 1400), slice(1400, None)

    model = TwoViews()
    trainer = lightning.Trainer(
        max_epochs=10, devices=1, precision=precision, logger=False, enable_checkpointing=False
    )
    rows = TensorDataset(top[train], bottom[train], target[train])
    trainer.fit(model, DataLoader(rows, batch_size=64, shuffle=True))

    opinion = model.cpu()([top[test], bottom[test]])
    return (opinion.probability.argmax(1) == target[test]).float().mean().item()


if __name__ == "__main__":
    print(f"accuracy {main():.3f}")
