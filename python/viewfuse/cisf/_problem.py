"""The set-up: whiten each view, and express the labels and the other views in its coordinates.

None of this depends on alpha, beta, gamma, eta or kappa. docs/cisf-method.md defines the symbols.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import Self

import numpy as np
from scipy.linalg import block_diag, lapack

from .._views import Matrix
from ._algebra import matmul, row_blocks
from ._kernel import BLOCK_ROWS, Nystroem
from ._moments import Moments
from ._settings import Settings
from ._whitening import LabelSummary, WhitenedView, whiten_moments, whiten_samples


@dataclass(frozen=True)
class Problem:
    """Holds `cross` in the statistics form, and `samples` in the sample form."""

    labels: LabelSummary
    widths: tuple[int, ...]
    views: dict[int, WhitenedView]  # by position; a constant view is left out
    cross: list[np.ndarray] = field(default_factory=list)  # G_ij in the order 01, 02, 12, 03, ...
    samples: list[np.ndarray] = field(default_factory=list)  # Z_i, (r_i, n)
    nystroem: Nystroem | None = None

    @classmethod
    def from_moments(cls, moments: Moments, settings: Settings) -> Self:
        labels, spans = LabelSummary.of(moments), moments.spans
        whitened = (whiten_moments(moments, i, labels, settings) for i in range(len(spans) - 1))
        views = {i: view for i, view in enumerate(whitened) if view}
        cross = []
        for i, j in ((i, j) for j in views for i in views if i < j):
            half = matmul(views[i].factors[0], moments.scatter[spans[i], spans[j]])
            half /= moments.count
            cross.append(matmul(half, views[j].factors[0].T))
        return cls(labels, moments.widths[:-1], views, cross=cross)

    @classmethod
    def from_samples(cls, views: Sequence[Matrix], y: np.ndarray, settings: Settings) -> Self:
        labels = LabelSummary.of(Moments.of([], y))
        whitened, samples = {}, []
        for i, view in enumerate(views):
            if found := whiten_samples(view, y, labels, settings):
                whitened[i] = found[0]
                samples.append(found[1])
        return cls(labels, tuple(view.shape[1] for view in views), whitened, samples=samples)

    @classmethod
    def from_rows(
        cls, views: Sequence[Matrix], y: np.ndarray, settings: Settings, form: str
    ) -> Self:
        if settings.kernel == "linear":
            if form == "samples":
                return cls.from_samples(views, y, settings)
            return cls.from_moments(Moments.of(views, y), settings)

        nystroem = Nystroem.fit(views, settings)
        settings = replace(settings, standardize=False)  # it would undo the kernel's spectrum
        if form == "samples":
            problem = cls.from_samples(nystroem(views), y, settings)
        else:
            blocks = row_blocks(len(y), BLOCK_ROWS)
            parts = (Moments.of(nystroem([v[rows] for v in views]), y[rows]) for rows in blocks)
            problem = cls.from_moments(reduce(add, parts), settings)
        return replace(problem, nystroem=nystroem)

    @cached_property
    def samples_or_factor(self) -> list[np.ndarray]:
        """Z_i, or the rows of an H with H H' = G, which serves the multiplier form as well."""
        if self.samples:
            return self.samples
        views = list(self.views.values())
        ends = np.cumsum([0, *(view.target.shape[1] for view in views)])
        gram = block_diag(*(view.own_gram() for view in views))
        pairs = ((i, j) for j in range(len(views)) for i in range(j))
        for (i, j), block in zip(pairs, self.cross, strict=True):
            gram[ends[i] : ends[i + 1], ends[j] : ends[j + 1]] = block
        # G is singular where views overlap, so the Cholesky factorisation pivots.
        factor, pivots, rank, _ = lapack.dpstrf(gram.T, lower=True, overwrite_a=True)
        return np.split(np.tril(factor[:, :rank])[np.argsort(pivots)], ends[1:-1])
