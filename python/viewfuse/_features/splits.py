"""What a member is fitted on: scaled views, and the rows of one fold or of all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from .._common.threads import run_each
from .._data.views import Matrix, Views, may_have_nan
from .samples import Samples
from .scaling import Scaler, counts_as_sparse, fit_scaler

# A view's rank scores are computed once if they take no more room than this, or than the view's
# own stored values if it is sparse. Otherwise the engine computes them for each batch.
_SCALED_VALUES = 2**25
_SCALED_VALUES_OF_SPARSE = 2**22
_DRAWS = 30


@dataclass(frozen=True, eq=False)
class Features:
    views: Views
    scalers: list[Scaler]

    @classmethod
    def fit(
        cls,
        samples: Samples,
        scalings: Sequence[str | None],
        may_be_sparse: bool,
        n_jobs: int | None,
    ) -> Self:
        def fit_view(view: int) -> Scaler:
            matrix, rows = samples.views.matrices[view], samples.with_view(view).rows
            is_sparse = may_be_sparse and counts_as_sparse(matrix, rows)
            return fit_scaler(matrix, rows, scalings[view], is_sparse)

        return cls(samples.views, run_each(fit_view, range(len(scalings)), n_jobs))

    @cached_property
    def for_training(self) -> "Features":
        """The same features, with the costly scaling done already and the blanks drawn."""
        matrices, scalers = list(self.views.matrices), list(self.scalers)
        for view, (matrix, scaler) in enumerate(zip(matrices, scalers, strict=True)):
            most = _SCALED_VALUES_OF_SPARSE if sparse.issparse(matrix) else _SCALED_VALUES
            if scaler.ranks and (scaler.is_sparse or np.prod(matrix.shape) <= most):
                matrices[view] = scaler.transform(matrix, np.arange(self.views.n_rows))
                if not scaler.is_sparse and may_have_nan(matrix):
                    _draw_blanks(matrices[view], matrix, self.views.present[:, view])
                scalers[view] = Scaler.identity(
                    matrix.shape[1], scaler.is_sparse, scaler.total_variance
                )
        return Features(Views(matrices, self.views.present), scalers)


@dataclass(frozen=True, eq=False)
class Split:
    """All its samples are of the views of `features`."""

    features: Features
    training: Samples
    held_out: Samples | None = None  # None if it trains on all rows
    validation: Samples | None = None  # of other views, for the history and early stopping


def _draw_blanks(scaled: np.ndarray, raw: Matrix, has_view: np.ndarray) -> None:
    """Fill each blank from a random row, so that a network cannot learn from where blanks are.

    It reads the mean for a column that the input lacks, which must not then pass for a blank.
    """
    is_blank, donors = (
        np.isnan(raw.toarray() if sparse.issparse(raw) else raw),
        np.flatnonzero(has_view),
    )
    rows, columns = np.nonzero(is_blank & has_view[:, None] & ~is_blank.all(axis=0))
    rng = np.random.default_rng(0)
    for _ in range(_DRAWS if len(rows) else 0):
        donor = rng.choice(donors, len(scaled))[rows]  # one per row, which keeps a category whole
        is_known = ~is_blank[donor, columns]
        scaled[rows[is_known], columns[is_known]] = scaled[donor[is_known], columns[is_known]]
        rows, columns = rows[~is_known], columns[~is_known]
