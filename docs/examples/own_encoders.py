"""Train your own encoders as a trusted classifier: a CNN on images and an MLP on measurements.

    python docs/examples/own_encoders.py

The data is scikit-learn's copy of the UCI optical digits (E. Alpaydin and C. Kaynak). The second
view, derived here, is the amount of ink in each row and column.
"""

import torch
from sklearn.datasets import load_digits
from torch import nn

from viewfuse.nn import CalibratedFusion, MultiViewLogits, TrustedLoss

torch.manual_seed(0)
digits = load_digits()
images = torch.tensor(digits.images, dtype=torch.float32) / 16
views = {"image": images[:, None], "ink": torch.cat([images.sum(1), images.sum(2)], dim=1)}
target = torch.tensor(digits.target)
test, held_out, train = torch.randperm(len(target)).tensor_split([360, 660])

# A tenth of the samples lack the image. What stands in its place is never read.
mask = torch.ones(len(target), 2, dtype=torch.bool)
mask[::10, 0] = False
views["image"][::10] = torch.nan

model = MultiViewLogits(
    {
        "image": nn.Sequential(
            nn.Conv2d(1, 16, 3, padding=1),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(16 * 4 * 4, 10),
        ),
        "ink": nn.Sequential(nn.BatchNorm1d(16), nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 10)),
    }
)
criterion = TrustedLoss()
optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)


def logits_of(rows):
    return model({name: view[rows] for name, view in views.items()}, mask[rows])


for _ in range(15):
    for rows in train[torch.randperm(len(train))].tensor_split(20):
        optimizer.zero_grad()
        criterion(logits_of(rows), target[rows], mask[rows]).backward()
        optimizer.step()

model.eval().requires_grad_(False)


def encode(views, rows):
    """The input of each encoder's last layer, the logits, and the mask."""
    chosen = {name: view[rows] for name, view in views.items()}
    embeddings = [encoder[:-1](chosen[name]) for name, encoder in model.encoders.items()]
    return embeddings, model(chosen, mask[rows]), mask[rows]


# Rows that the encoders have not seen teach the fusion how far to trust each view.
embeddings, logits, present = encode(views, held_out)
fusion = CalibratedFusion([16 * 4 * 4, 64], n_classes=10)
fusion.fit(embeddings, logits, target[held_out], present)
opinion = fusion(*encode(views, test))

right = opinion.probability.argmax(1) == target[test]
has_image = mask[test, 0]
print(f"accuracy: {right.float().mean():.3f}")
print(f"median uncertainty with the image: {opinion.uncertainty[has_image].median():.7f}")
print(f"median uncertainty without it: {opinion.uncertainty[~has_image].median():.7f}")

drifting = fusion(*encode(views | {"ink": views["ink"] + 4}, test))
for name, found in [("sound", opinion), ("drifting", drifting)]:
    print(f"median uncertainty of {name} ink: {found.view_uncertainty[:, 1].median():.7f}")
