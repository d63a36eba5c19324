"""From raw features with NaNs to what the networks read."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from ._samples import Samples

# Under "capped" scaling, no training value lies further from its feature's mean than this.
_CAP = 6.0
# Far beyond any sane input, and far below where a sum of squares overflows float32.
_LIMIT = 1e12


class Scaler(nn.Module):
    """(X - offset) * factor, with `fill` for a stray NaN and 0 throughout a missing view."""

    offset: Tensor
    factor: Tensor
    fill: Tensor
    membership: Tensor  # (D, V): 1 where a feature belongs to a view

    def __init__(
        self, view_sizes: Sequence[int], offset: Tensor, factor: Tensor, fill: Tensor
    ) -> None:
        super().__init__()
        membership = np.eye(len(view_sizes), dtype=np.float32).repeat(view_sizes, axis=0)
        self.register_buffer("offset", offset)
        self.register_buffer("factor", factor)
        self.register_buffer("fill", fill)
        self.register_buffer("membership", torch.from_numpy(membership), persistent=False)

    def forward(self, X: Tensor, may_have_nan: bool = True) -> tuple[Tensor, Tensor]:
        """(..., D) -> float32 features (..., D), and which views are present (..., V)."""
        # In X's own precision, since float32 may not resolve a feature beside its offset.
        scaled = (X - self.offset.to(X.dtype)).mul_(self.factor.to(X.dtype))
        scaled = scaled.clamp_(-_LIMIT, _LIMIT).float()
        if not may_have_nan:
            return scaled, X.new_ones((*X.shape[:-1], self.membership.shape[1]), dtype=torch.bool)
        known = torch.eq(X, X).float()
        present = known @ self.membership > 0
        stray = present.float() @ self.membership.T - known
        return torch.addcmul(scaled.nan_to_num(), stray, self.fill), present

    @classmethod
    def stack(cls, view_sizes: Sequence[int], members: Sequence["Scaler"]) -> Self:
        """One scaler for (M, N, D) input."""
        statistics = zip(*((s.offset, s.factor, s.fill) for s in members), strict=True)
        stacked = cls(view_sizes, *(torch.stack(values)[:, None] for values in statistics))
        return stacked.to(members[0].offset.device)


def fit_scaler(samples: Samples, view_sizes: Sequence[int], scaling: str | None) -> Scaler:
    """Take each feature's statistics over the rows where it is known.

    A feature that never varies gets the factor 0, since no network has learnt what it means.
    """
    low, high, mean, deviation = _statistics(samples)
    if scaling is None:
        offset, spread = torch.zeros_like(mean), torch.ones_like(mean)
    elif scaling == "minmax":
        offset, spread = low, high - low
    else:
        offset, spread = mean, deviation
    if scaling == "capped":
        spread = spread.maximum(torch.maximum(high - mean, mean - low) / _CAP)
    factor = torch.where((high > low) & (spread > 0), 1 / spread, 0)
    scaler = Scaler(view_sizes, offset, factor, ((mean - offset) * factor).float())
    return scaler.to(samples.table.device)


def _statistics(samples: Samples) -> tuple[Tensor, ...]:
    """Minimum, maximum, mean and standard deviation, in float64; 0 for an unknown feature."""
    count, total, squares = samples.table.put(np.zeros((3, samples.table.width)))
    low, high = count + torch.inf, count - torch.inf
    for block in samples.blocks():
        values = block.features()
        count += torch.eq(values, values).sum(0)
        total += values.nansum(0, dtype=torch.float64)
        low = low.minimum(values.nan_to_num(torch.inf).amin(0))
        high = high.maximum(values.nan_to_num(-torch.inf).amax(0))
    low, high = torch.where(count > 0, low, 0), torch.where(count > 0, high, 0)
    mean = total / count.clamp(min=1)
    for block in samples.blocks():
        squares += (block.features() - mean).square_().nansum(0)
    return low, high, mean, (squares / count.clamp(min=1)).sqrt()
