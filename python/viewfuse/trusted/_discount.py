"""Less evidence from a view that lies far from the training data."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ._samples import Samples
from ._scaling import Scaler

_RANK = 32
_RIDGE = 0.05  # of the mean variance, added to every direction's
_QUANTILE = 0.95
_STEEPNESS = 4.0
_HELD_OUT = 0.3
_FEWEST_ROWS = 10  # fewer cannot tell near from far
_SAMPLE_ROWS = (256, 4096)  # the least and the most, with _SAMPLE_VALUES in between
_SAMPLE_VALUES = 2**25
_ROWS_A_CLASS = 64


class Discount(nn.Module):
    """One view's factor max(1, d / radius) ** -steepness.

    d is a squared Mahalanobis distance. Its covariance is a few principal axes plus one variance
    for all other directions, so the cost is linear in the view's width:

        d = precision * |x|^2 - |x @ axes|^2,   x = features - centre

    The radius is that of the class which the view names, so that a rare class far from the bulk of
    the data is not taken for noise.
    """

    centre: Tensor
    axes: Tensor
    precision: Tensor
    radii: Tensor  # (K,)
    steepness: Tensor

    def __init__(
        self, centre: Tensor, axes: Tensor, precision: Tensor, radii: Tensor, steepness: Tensor
    ) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("axes", axes)
        self.register_buffer("precision", precision)
        self.register_buffer("radii", radii)
        self.register_buffer("steepness", steepness)

    def distance(self, features: Tensor) -> Tensor:
        centred = features - self.centre
        return self.precision * centred.square().sum(1) - (centred @ self.axes).square().sum(1)

    def forward(self, features: Tensor, answer: Tensor) -> Tensor:
        """(N, width) features and the (N,) class that the view names -> (N,) factors up to 1."""
        return (self.distance(features) / self.radii[answer]).clamp(min=1) ** -self.steepness


def fit_discounts(
    training: Samples,
    scaler: Scaler,
    view_sizes: Sequence[int],
    n_classes: int,
    rng: np.random.Generator,
) -> list[Discount]:
    """One discount a view, from a sample of the training rows."""

    def views(samples: Samples) -> Sequence[Tensor]:
        return scaler(samples.features())[0].split(list(view_sizes), dim=1)

    shuffled = training[rng.permutation(len(training))]
    sample = shuffled[: np.clip(_SAMPLE_VALUES // sum(view_sizes), *_SAMPLE_ROWS)]
    present = sample.table.put(sample.present)
    discounts = [_fit_view(x[present[:, v]], n_classes, rng) for v, x in enumerate(views(sample))]

    by_class = shuffled.first_of_each_class(_ROWS_A_CLASS)
    blocks = [
        torch.stack([own.distance(x) for own, x in zip(discounts, views(block), strict=True)])
        for block in by_class.blocks()
    ]
    distances = torch.cat(blocks, dim=1).cpu().numpy()  # (V, N)
    for discount, distance, known in zip(discounts, distances, by_class.present.T, strict=True):
        _widen_for_outlying_classes(discount, distance[known], by_class.target[known])
    return discounts


def _fit_view(features: Tensor, n_classes: int, rng: np.random.Generator) -> Discount:
    """Fit on (N, width) rows in random order.

    The radius comes from rows that had no part in the axes: a wide view's own training rows lie
    far closer than new ones will.
    """
    rows, width = features.shape
    radii, steepness = features.new_ones(n_classes), features.new_tensor(_STEEPNESS)
    if rows >= _FEWEST_ROWS:
        held_out, fitted = features.tensor_split([round(_HELD_OUT * rows)])
        centre = features.mean(0)
        discount = Discount(centre, *_inverse_covariance(fitted - centre, rng), radii, steepness)
        radius = discount.distance(held_out).quantile(_QUANTILE)
        if radius > 0:  # NaN for a view that does not vary
            discount.radii *= radius
            return discount
    zeros = features.new_zeros
    return Discount(zeros(width), zeros(width, 1), zeros(()), radii, steepness)


def _widen_for_outlying_classes(
    discount: Discount, distance: np.ndarray, target: np.ndarray
) -> None:
    """A class with over a quarter of its rows beyond the common radius gets its own."""
    classes = len(discount.radii)
    beyond = np.bincount(target, distance > discount.radii[0].item(), classes)
    for outlying in np.flatnonzero(beyond > np.bincount(target, minlength=classes) / 4):
        discount.radii[outlying] = float(np.quantile(distance[target == outlying], _QUANTILE))


def _inverse_covariance(centred: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Return (axes, precision), for an inverse of precision * I - axes @ axes.T."""
    rows, width = centred.shape
    rank = min(_RANK, width, rows // 4)
    basis = torch.from_numpy(rng.standard_normal((width, rank), dtype=np.float32)).to(centred)
    for _ in range(2):  # subspace iteration
        basis = torch.linalg.qr(centred.T @ (centred @ basis)).Q
    scores = centred @ basis
    variances, rotation = torch.linalg.eigh(scores.T @ scores / rows)
    total = centred.square().sum() / rows
    rest = (total - variances.sum()).clamp(min=0) / max(1, width - rank)
    ridge = _RIDGE * total / width
    precision = 1 / (rest + ridge)
    return basis @ rotation * (precision - 1 / (variances + ridge)).clamp(min=0).sqrt(), precision
