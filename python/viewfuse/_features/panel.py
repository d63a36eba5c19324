"""A short list of input columns, by stability selection (Meinshausen and Bühlmann, 2010)."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._data.schema import Schema
from .._data.views import Matrix, Views, side_by_side, spans
from .._targets import Target
from .samples import Samples, spread_out
from .splits import Features

N_HALVES = 40
_SCREENED, _SCREENED_PER_COLUMN = 300, 4
_PENALTIES = np.geomspace(0.9, 0.03, 12)  # as shares of the least that lets no column in
_L1_RATIO = 0.2
_MOST_ROWS, _MOST_TARGETS = 4000, 32


@dataclass(frozen=True, eq=False)
class Panel:
    """The chosen input columns, the most often chosen first."""

    positions: np.ndarray
    frequency: np.ndarray  # the share of half-samples that chose it
    # The output that the column's high values go with, or -1 if it is a category or a text.
    favoured: np.ndarray

    @classmethod
    def select(
        cls,
        features: Features,
        samples: Samples,
        input_columns: np.ndarray,
        size: int,
        seed: int,
        count_half: Callable[[], object],
    ) -> Self:
        """An elastic net runs on halves of the groups. `input_columns` maps encoded columns."""
        samples = samples[spread_out(len(samples), _MOST_ROWS)]
        pairs = zip(features.scalers, features.views.matrices, strict=True)
        X = side_by_side([scaler.transform(matrix, samples.rows) for scaler, matrix in pairs])
        Y = samples.centred_truth()
        # Two exclusive classes are one question, and many outputs are summed up by a few.
        responses = Y[:, 1:] if samples.n_outputs == 2 else Y
        if responses.shape[1] > _MOST_TARGETS:
            responses = Y @ np.linalg.eigh(Y.T @ Y).eigenvectors[:, -_MOST_TARGETS:]
        _, group = np.unique(samples.groups, return_inverse=True)
        rng, n_inputs = np.random.default_rng(seed), input_columns.max() + 1
        votes, strength = np.zeros((2, n_inputs))
        for half in range(N_HALVES):
            if half % 2 == 0:  # each pair of halves covers all rows
                side = rng.permutation(group.max() + 1)[group] % 2
            rows = np.flatnonzero(side == half % 2)
            sizes = _path_sizes(X[rows], responses[rows], samples.weight[rows], size)
            by_input = np.sqrt(np.bincount(input_columns, sizes**2, n_inputs))
            best = np.argsort(-by_input, kind="stable")[:size]
            votes[best[by_input[best] > 0]] += 1
            strength += by_input
            count_half()
        candidates = np.unique(input_columns)
        chosen = candidates[np.lexsort((-strength[candidates], -votes[candidates]))[:size]]
        first = np.argmax(input_columns == chosen[:, None], axis=1)
        together = (X[:, first].T @ (Y * samples.weight[:, None])) / (Y.std(axis=0) + 1e-9)
        is_single = np.bincount(input_columns)[chosen] == 1
        return cls(
            chosen, votes[chosen] / N_HALVES, np.where(is_single, together.argmax(axis=1), -1)
        )

    def table(self, schema: Schema, target: Target) -> Any:
        """An estimator's `panel_`."""
        import pandas as pd

        view_of = {j: view.name for view in schema.views for j in view.positions.tolist()}
        if target.n_labels * target.n_classes == 2:
            direction = np.array([-1, 1, 0])[self.favoured]
        else:
            direction = np.array([*target.output_names, None], dtype=object)[self.favoured]
        columns = {
            "view": [view_of[j] for j in self.positions.tolist()],
            "frequency": self.frequency,
            "direction": direction,
        }
        return pd.DataFrame(
            columns, pd.Index(np.take(schema.column_names, self.positions), name="column")
        )

    def columns_by_view(
        self, input_columns: np.ndarray, widths: tuple[int, ...]
    ) -> list[np.ndarray]:
        """Each view's encoded columns that are in the panel."""
        is_chosen = np.isin(input_columns, self.positions)
        return [np.flatnonzero(is_chosen[span]) for span in spans(widths)]


def restricted(views: Views, columns: list[np.ndarray], keeps_empty: bool) -> Views:
    """Some columns of each view. A view with none is dropped, or kept as a column of zeros."""
    kept = [v for v, own in enumerate(columns) if len(own) or keeps_empty]
    matrices = [
        views.matrices[v][:, columns[v]] if len(columns[v]) else np.zeros((views.n_rows, 1))
        for v in kept
    ]
    present = [views.present[:, v] if len(columns[v]) else None for v in kept]
    return Views.of(
        [m if sparse.issparse(m) else np.ascontiguousarray(m) for m in matrices], present
    )


def _path_sizes(X: Matrix, Y: np.ndarray, weight: np.ndarray, size: int) -> np.ndarray:
    """Each column's coefficients, summed over the penalties until enough columns have one."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import enet_path

    sizes = np.zeros(X.shape[1])
    if len(Y) < 2:
        return sizes
    weight = (weight / weight.sum()).astype(np.float32)
    Y = Y - weight @ Y
    spread = np.sqrt((weight @ (X * X) - (weight @ X) ** 2).clip(min=1e-6))
    alone = np.linalg.norm(X.T @ (Y * weight[:, None]).astype(np.float32), axis=1) / spread
    screened = np.argsort(-alone, kind="stable")[: max(_SCREENED, _SCREENED_PER_COLUMN * size)]
    if not (strongest := alone.max()) > 1e-9:
        return sizes
    dense = X[:, screened].toarray() if sparse.issparse(X) else X[:, screened]
    root = np.sqrt(weight * len(Y), dtype=np.float64)[:, None]
    design = np.asfortranarray((dense - weight @ dense) / spread[screened] * root)
    responses = np.asfortranarray(Y * root)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the order of entry is what counts
        path = enet_path(
            design,
            responses[:, 0] if Y.shape[1] == 1 else responses,
            l1_ratio=_L1_RATIO,
            alphas=_PENALTIES * strongest / _L1_RATIO,
            precompute=False,
            tol=1e-3,
            max_iter=200,
            check_input=False,
        )[1]
    by_penalty = np.linalg.norm(path.reshape(-1, *path.shape[-2:]), axis=0)
    n_penalties = 1 + np.count_nonzero(np.count_nonzero(by_penalty, axis=0) < 2 * size)
    sizes[screened] = by_penalty[:, :n_penalties].sum(axis=1)
    return sizes
