"""The set-up: each view's regression, and what ties the views together.

None of this depends on the objective or on its weights, so the candidates of a search share it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Self

import numpy as np
from scipy.linalg import lapack

from .._data.views import Matrix, spans
from ..linalg import CORE
from ._algebra import gram, row_blocks
from ._features import VaryingColumns, column_statistics
from ._gaps import Presence, filled_with_frequencies, imputed
from ._kernel import BLOCK_ROWS, Kernel, LandmarkBasis, Nystroem, with_joined_view
from ._moments import Moments
from ._plan import choose_form
from ._regression import Regression, Samples
from ._rows import TrainingRows
from ._settings import Settings


@dataclass(frozen=True)
class Problem:
    """Holds `covariance` in the statistics form, and `labels` in the sample form."""

    label_mean: np.ndarray
    label_variances: np.ndarray  # the eigenvalues of the labels' covariance, ascending
    widths: Sequence[int]
    views: dict[int, Regression]  # by position; a constant view is left out
    covariance: np.ndarray | None = None  # of the scaled, varying columns of all the views
    labels: np.ndarray | None = None  # Y
    presence: Presence | None = None  # of `views`, if some rows lack one
    kernel: Kernel | None = None
    bases: Sequence[LandmarkBasis] = ()  # if the views are the kernel's Nystroem features

    @classmethod
    def from_rows(cls, rows: TrainingRows, settings: Settings, n_solves: int = 1) -> Self:
        """In the form that is cheaper for so many solves."""
        rows = rows.prepared(settings)
        _require_two(len(rows))
        if settings.kernel == "linear":
            return cls._linear(
                rows.matrices_where_present(), rows.views.present, rows, settings, n_solves
            )
        n_landmarks = settings.landmark_count(len(rows))
        if n_landmarks >= len(rows):
            return cls._with_whole_kernel(rows, settings)
        return cls._with_landmarks(rows, n_landmarks, settings, n_solves)

    @classmethod
    def from_moments(
        cls, moments: Moments, settings: Settings, columns: Sequence[VaryingColumns] = ()
    ) -> Self:
        """Give `columns` if the moments hold only those. They are then overwritten."""
        _require_two(round(moments.count))
        scatter, (*places, labels) = moments.scatter, moments.spans
        out = scatter if columns else None
        if not columns:
            variance = scatter.diagonal() / moments.count
            columns = [
                VaryingColumns.of(moments.mean[at], variance[at], settings.standardizes)
                for at in places
            ]
        scale = np.concatenate([*(c.scale for c in columns), np.ones(moments.widths[-1])])
        if len(scale) < len(scatter):
            varying = [at.start + c.numbers for at, c in zip(places, columns, strict=True)]
            kept = np.concatenate([*varying, np.arange(labels.start, labels.stop)])
            scatter = out = scatter[np.ix_(kept, kept)]
        covariance = np.multiply(scatter, scale / moments.count, out=out)
        covariance *= scale[:, None]

        *places, last = spans([*(len(c.numbers) for c in columns), moments.widths[-1]])
        variances = CORE.eigenvalues(covariance[last, last])
        shared = variances.sum(), moments.count, settings
        views = {
            i: Regression.of_covariance(covariance[at, at], covariance[at, last].T, own, *shared)
            for i, (at, own) in enumerate(zip(places, columns, strict=True))
            if len(own.numbers)
        }
        problem = cls(moments.mean[labels], variances, moments.widths[:-1], views)
        if settings.solver == "bcd":
            return replace(problem, covariance=covariance[: last.start, : last.start])
        # The paper's solver needs samples, but any with this covariance will do. It is singular
        # where views overlap, so the Cholesky factorisation pivots.
        factor, pivots, rank, _ = lapack.dpstrf(covariance.T, lower=True)
        samples, rows = np.tril(factor[:, :rank])[np.argsort(pivots)], np.arange(rank)
        views = {i: replace(v, rows=rows, features=samples[places[i]].T) for i, v in views.items()}
        return replace(problem, views=views, labels=samples[last])

    @classmethod
    def _linear(
        cls,
        matrices: Sequence[Matrix],
        present: np.ndarray,
        rows: TrainingRows,
        settings: Settings,
        n_solves: int,
    ) -> Self:
        """`matrices[i]` holds only the rows in which `present[:, i]` is true."""
        widths, counts = [matrix.shape[1] for matrix in matrices], rows.counts
        # Constant columns go first: without them, a wide view may be narrow.
        columns = [
            VaryingColumns.of(*_statistics(matrix, counts[has_view]), settings.standardizes)
            for matrix, has_view in zip(matrices, present.T, strict=True)
        ]
        matrices = [own.taken_from(matrix) for own, matrix in zip(columns, matrices, strict=True)]
        shapes = [matrix.shape for matrix in matrices]
        if choose_form(rows, shapes, settings, n_solves) == "statistics":
            moments = Moments.of(matrices, rows.labels, None if rows.weights is None else counts)
            return replace(cls.from_moments(moments, settings, columns), widths=widths)
        y, samples = _samples(rows, present)
        views = {
            i: Regression.of_rows(matrix, columns[i], samples[i], settings)
            for i, matrix in enumerate(matrices)
            if matrix.shape[1]
        }
        return cls._from_samples(views, widths, y, present, rows)

    @classmethod
    def _with_whole_kernel(cls, rows: TrainingRows, settings: Settings) -> Self:
        """Every row is a landmark, so the kernel's values are the inner products of the rows."""
        present = with_joined_view(rows.views.present)
        shapes = [(n, n + 1) for n in present.sum(axis=0).tolist()]
        choose_form(rows, shapes, replace(settings, form="samples"))
        kernel = Kernel.fit(rows.views, rows.counts, np.arange(len(rows)), settings)
        (y, samples), views = _samples(rows, present), {}
        for i, values in enumerate(kernel.among_landmarks()):
            if len(own := samples[i].numbers) < 2:
                continue
            own_values = values if len(own) == len(rows) else values[np.ix_(own, own)]
            if view := Regression.of_kernel(own_values, samples[i], settings):
                views[i] = view
        problem = cls._from_samples(views, [len(rows)] * len(samples), y, present, rows)
        return replace(problem, kernel=kernel)

    @classmethod
    def _with_landmarks(
        cls, rows: TrainingRows, n_landmarks: int, settings: Settings, n_solves: int
    ) -> Self:
        present = with_joined_view(rows.views.present)
        shapes = [(n, min(n, n_landmarks)) for n in present.sum(axis=0).tolist()]
        form = choose_form(rows, shapes, settings, n_solves)
        nystroem = Nystroem.fit(rows.views, rows.counts, n_landmarks, settings)
        settings = replace(settings, standardize=False)  # it would undo the kernel's spectrum
        blocks = row_blocks(len(rows), BLOCK_ROWS)
        if form == "statistics":
            counts = rows.counts
            parts = (Moments.of(nystroem(rows.views[b]), rows.labels[b], counts[b]) for b in blocks)
            problem = cls.from_moments(reduce(add, parts), settings)
        else:
            by_view = zip(*(nystroem(rows.views[block]) for block in blocks), strict=True)
            problem = cls._linear(list(map(np.vstack, by_view)), present, rows, settings, n_solves)
        return replace(problem, kernel=nystroem.kernel, bases=nystroem.bases)

    @classmethod
    def _from_samples(
        cls,
        views: dict[int, Regression],
        widths: Sequence[int],
        y: np.ndarray,
        present: np.ndarray,
        rows: TrainingRows,
    ) -> Self:
        if not rows.known.all():
            y = imputed(y, rows.known, views.values())
            views = {i: view.with_labels(y) for i, view in views.items()}
        shares, present = rows.counts / rows.counts.sum(), present[:, list(views)]
        mean = np.einsum("n,na->a", shares, y)
        labels = (y - mean).T * np.sqrt(shares)
        presence = None if present.all() else Presence.of(present, shares, y - mean)
        return cls(mean, CORE.eigenvalues(gram(labels)), widths, views, None, labels, presence)


def _require_two(n_samples: int) -> None:
    if n_samples < 2:
        raise ValueError("CISF needs at least 2 samples, but got 1 sample.")


def _statistics(view: Matrix, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return column_statistics(view, counts) if len(counts) else (np.zeros(view.shape[1]),) * 2


def _samples(rows: TrainingRows, present: np.ndarray) -> tuple[np.ndarray, list[Samples]]:
    """The labels, with their frequencies where they are unknown, and each view's rows."""
    shares = rows.counts / rows.counts.sum()
    y = filled_with_frequencies(rows, shares)
    return y, [Samples.of(np.flatnonzero(has), shares, y, rows.counts) for has in present.T]
