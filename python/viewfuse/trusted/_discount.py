"""Less evidence from a view that lies far from the training data."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

_RANK = 32
_RIDGE = 0.05  # of the mean variance, added to every direction's
_QUANTILE = 0.95
_STEEPNESS = 4.0
_HELD_OUT = 0.3
_FEWEST_ROWS = 10  # fewer cannot tell near from far


class Discount(nn.Module):
    """One view's factor max(1, d) ** -steepness.

    d is a squared Mahalanobis distance, in units of the radius that holds most training rows. Its
    covariance is a few principal axes plus the same variance in all other directions, so the cost
    is linear in the view's width:

        d = precision * |x|^2 - |x @ axes|^2,   x = features - centre
    """

    centre: Tensor
    axes: Tensor
    precision: Tensor
    steepness: Tensor

    def __init__(self, centre: Tensor, axes: Tensor, precision: Tensor, steepness: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("axes", axes)
        self.register_buffer("precision", precision)
        self.register_buffer("steepness", steepness)

    @classmethod
    def fit(cls, features: Tensor, rng: np.random.Generator) -> Self:
        """Fit on (N, width) rows in random order.

        The radius comes from rows that had no part in the axes: a wide view's own training rows lie
        far closer than new ones will.
        """
        rows, width = features.shape
        steepness = features.new_tensor(_STEEPNESS)
        if rows >= _FEWEST_ROWS:
            held_out, fitted = features.tensor_split([round(_HELD_OUT * rows)])
            centre = features.mean(0)
            shape = cls(centre, *_inverse_covariance(fitted - centre, rng), steepness)
            radius = shape.distance(held_out).quantile(_QUANTILE)
            if radius > 0:  # NaN for a view that does not vary
                return cls(centre, shape.axes / radius.sqrt(), shape.precision / radius, steepness)
        zeros = features.new_zeros
        return cls(zeros(width), zeros(width, 1), zeros(()), steepness)

    def distance(self, features: Tensor) -> Tensor:
        centred = features - self.centre
        return self.precision * centred.square().sum(1) - (centred @ self.axes).square().sum(1)

    def forward(self, features: Tensor) -> Tensor:
        """(N, width) -> (N,) factors from 0 to 1."""
        return self.distance(features).clamp(min=1) ** -self.steepness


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


def fit_discounts(
    features: Tensor, present: Tensor, view_sizes: Sequence[int], rng: np.random.Generator
) -> list[Discount]:
    """One discount a view, from (N, D) scaled rows in random order and their (N, V) presence."""
    views = features.split(list(view_sizes), dim=1)
    return [Discount.fit(view[present[:, index]], rng) for index, view in enumerate(views)]
