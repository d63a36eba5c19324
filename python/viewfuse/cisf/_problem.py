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

from .._data.views import Matrix
from ._algebra import matmul, row_blocks
from ._features import take_columns, varying_columns
from ._gaps import Presence, whiten_with_gaps
from ._kernel import BLOCK_ROWS, Nystroem, with_joined_view
from ._moments import Moments
from ._plan import Size, choose_form
from ._rows import TrainingRows, as_counts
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
    presence: Presence | None = None  # of `views`, if the rows have gaps
    balances_labels: bool = False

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
    def from_rows(cls, rows: TrainingRows, settings: Settings, n_solves: int = 1) -> Self:
        """In the form that is cheaper for so many solves."""
        rows = rows.prepared(settings)
        set_up = cls._linear if settings.kernel == "linear" else cls._with_kernel
        balances_labels = rows.code.multilabel and settings.class_weight is not None
        return replace(set_up(rows, settings, n_solves), balances_labels=balances_labels)

    @classmethod
    def _linear(cls, rows: TrainingRows, settings: Settings, n_solves: int) -> Self:
        """Constant columns go first: without them, a wide view may be narrow."""
        widths, present = rows.views.widths, rows.views.present
        pairs = zip(rows.views.matrices, present.T, strict=True)
        views = [view if has.all() else view[np.flatnonzero(has)] for view, has in pairs]
        columns = list(map(varying_columns, views))
        views = list(map(take_columns, views, columns))
        form = _form(views, rows, settings, n_solves)
        if rows.has_gaps:
            problem = cls._with_gaps(views, present, rows, settings)
        elif form == "samples":
            problem = cls._from_samples(views, rows, settings)
        else:
            moments = Moments.of(views, rows.labels, as_counts(rows.weights))
            problem = cls.from_moments(moments, settings)
        widened = {i: view.widened(columns[i], widths[i]) for i, view in problem.views.items()}
        return replace(problem, widths=widths, views=widened)

    @classmethod
    def _with_kernel(cls, rows: TrainingRows, settings: Settings, n_solves: int) -> Self:
        views, counts = rows.views.matrices, as_counts(rows.weights)
        form = _form(views, rows, settings, n_solves)
        nystroem = Nystroem.fit(rows.views, counts, settings)
        settings = replace(settings, standardize=False)  # it would undo the kernel's spectrum
        if rows.has_gaps:
            present = with_joined_view(rows.views.present)
            problem = cls._with_gaps(nystroem.where_present(rows.views), present, rows, settings)
        elif form == "samples":
            problem = cls._from_samples(nystroem(views), rows, settings)
        else:
            counted = replace(rows, weights=counts)
            blocks = (counted[block] for block in row_blocks(len(rows), BLOCK_ROWS))
            parts = (Moments.of(nystroem(b.views.matrices), b.labels, b.weights) for b in blocks)
            problem = cls.from_moments(reduce(add, parts), settings)
        return replace(problem, nystroem=nystroem)

    @classmethod
    def _from_samples(cls, views: Sequence[Matrix], rows: TrainingRows, settings: Settings) -> Self:
        counts = as_counts(rows.weights)
        labels = LabelSummary.of(Moments.of([], rows.labels, counts))
        whitened, samples = {}, []
        for i, view in enumerate(views):
            if found := whiten_samples(view, rows.labels, counts, labels, settings):
                whitened[i] = found[0]
                samples.append(found[1])
        return cls(labels, tuple(view.shape[1] for view in views), whitened, samples=samples)

    @classmethod
    def _with_gaps(
        cls, views: Sequence[Matrix], present: np.ndarray, rows: TrainingRows, settings: Settings
    ) -> Self:
        labels, whitened, samples, presence = whiten_with_gaps(views, present, rows, settings)
        widths = tuple(view.shape[1] for view in views)
        return cls(labels, widths, whitened, samples=samples, presence=presence)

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


def _form(views: Sequence[Matrix], rows: TrainingRows, settings: Settings, n_solves: int) -> str:
    """Rows with gaps need the sample form, whatever `settings` asks for."""
    size = Size.of(views, rows.labels.shape[1], settings, n_rows=len(rows))
    return choose_form(size, "gaps" if rows.has_gaps else settings.form, n_solves=n_solves)
