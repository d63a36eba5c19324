"""The views' scaling, as a torch module on the views side by side."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from .._data.views import spans
from .._features.scaling import Scaler
from ..reference import fusion


class Inputs(nn.Module):
    offset: Tensor  # these three are (1, 1, D)
    factor: Tensor
    fill: Tensor
    view_of_column: Tensor

    def __init__(self, scalers: Sequence[Scaler]) -> None:
        super().__init__()
        for name in ("offset", "factor", "fill"):
            values = np.concatenate([getattr(own, name) for own in scalers])
            self.register_buffer(name, torch.from_numpy(values[None, None]))
        self.widths = [len(scaler.factor) for scaler in scalers]
        views = np.repeat(np.arange(len(self.widths)), self.widths)
        self.register_buffer("view_of_column", torch.from_numpy(views), persistent=False)
        self.ranks = _Ranks(scalers) if any(own.ranks for own in scalers) else None

    def forward(
        self, raw: Tensor, present: Tensor, with_judged: bool = False
    ) -> tuple[Tensor, Tensor]:
        """(M, N, D) raw values and (M, N, V) presence -> the (M, N, D) features, twice.

        With `with_judged`, the second is what the checks read, which keeps NaN for a blank.
        """
        scores = judged = x = fusion.scale(raw, self.offset, self.factor)
        is_known, is_missing = torch.eq(x, x), ~present.index_select(2, self.view_of_column)
        if self.ranks is not None:
            scores = self.ranks(x)
            judged = torch.where(is_known, self.ranks.judged(x, scores), x) if with_judged else x
        features = torch.where(is_known, scores, self.fill).masked_fill(is_missing, 0)
        return features, judged.masked_fill(is_missing, 0) if with_judged else features

    def is_graded(self, columns: slice) -> Tensor | bool:
        """False for a flag: see `Ranks`."""
        return True if self.ranks is None else self.ranks.is_graded[columns] > 0

    def columns_of(self, views: range) -> slice:
        own = spans(self.widths)[views.start : views.stop]
        return slice(own[0].start, own[-1].stop)


class _Ranks(nn.Module):
    """A view with fewer knots than another repeats its last."""

    knots: Tensor
    slopes: Tensor
    first_score: Tensor
    tails: Tensor
    is_graded: Tensor
    is_ranked: Tensor
    is_sparse: Tensor

    def __init__(self, scalers: Sequence[Scaler]) -> None:
        super().__init__()
        widths = [len(own.fill) for own in scalers]
        n_knots = max(len(own.ranks.knots) for own in scalers if own.ranks)
        knots, scores = np.zeros((2, n_knots, sum(widths)), np.float32)
        tails, is_graded = np.zeros((2, sum(widths)), np.float32), np.ones(sum(widths), np.float32)
        for span, ranks in zip(spans(widths), (own.ranks for own in scalers), strict=True):
            if ranks:
                lines = np.arange(n_knots).clip(max=len(ranks.knots) - 1)
                knots[:, span], scores[:, span] = ranks.knots[lines], ranks.scores[lines]
                tails[:, span], is_graded[span] = ranks.tails, ranks.is_graded
        gaps, rises = np.diff(knots, axis=0), np.diff(scores, axis=0)
        arrays = {
            "knots": knots,
            "slopes": np.divide(rises, gaps, out=np.zeros_like(gaps), where=gaps > 1e-30),
            "first_score": scores[0],
            "tails": tails,
            "is_graded": is_graded,
            "is_ranked": np.repeat([own.ranks is not None for own in scalers], widths),
            "is_sparse": np.repeat([own.is_sparse for own in scalers], widths),
        }
        for name, array in arrays.items():
            self.register_buffer(name, torch.from_numpy(array))

    def forward(self, x: Tensor) -> Tensor:
        sign = torch.where(self.is_sparse & (x < 0), -1.0, 1.0)
        scores = sign * fusion.rank_scores(sign * x, self.knots, self.slopes, self.first_score)
        return torch.where(self.is_ranked, scores, x)

    def judged(self, x: Tensor, scores: Tensor) -> Tensor:
        seen = self.is_graded * scores + fusion.excess(x, self.knots, self.tails)
        return torch.where(self.is_ranked & ~self.is_sparse, seen, x)
