"""What a fit does about missing views and unknown labels, which the paper does not treat.

Each view is regressed on the rows that have it, and its scores are zero in the others. The solver
then sees the covariances of a complete data set.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ._algebra import matmul
from ._regression import Regression
from ._rows import TrainingRows

_ROUNDS = 2  # more rounds gained nothing on validation rows, and did harm with hundreds of labels


@dataclass(frozen=True)
class Presence:
    """What takes a solution over all the rows back to the rows that have each view."""

    shares: np.ndarray  # (V, V): the share of the weight in rows that have both views
    complete_share: float  # and in rows that have them all
    label_offsets: np.ndarray  # (V, q): the labels' mean in a view's rows, less that in all rows

    @classmethod
    def of(cls, present: np.ndarray, shares: np.ndarray, centred_y: np.ndarray) -> Self:
        held = present.T * shares
        offsets = matmul(held, centred_y) / held.sum(axis=1, keepdims=True)
        return cls(matmul(held, 1.0 * present), shares[present.all(axis=1)].sum(), offsets)

    def overlap_where_shared(self, overlap: np.ndarray) -> np.ndarray:
        """The covariance of two views' scores over the rows that have both.

        Each pair has its own rows, so the result is held between 0 and that of identical scores.
        The latter, which gives the lowest gain, stands for views that never meet.
        """
        deviations = np.sqrt(np.maximum(overlap.diagonal(), 0) / self.shares.diagonal())
        most = np.outer(deviations, deviations)
        return np.divide(overlap, self.shares, out=most.copy(), where=self.shares > 0).clip(0, most)


def filled_with_frequencies(rows: TrainingRows, shares: np.ndarray) -> np.ndarray:
    """A label that is never known counts as never on."""
    on, known = (np.einsum("n,na->a", shares, part) for part in (rows.labels, rows.known))
    frequency = np.divide(on, known, out=np.zeros_like(on), where=known > 0)
    return np.where(rows.known, rows.labels, frequency)


def imputed(y: np.ndarray, known: np.ndarray, views: Iterable[Regression]) -> np.ndarray:
    """Replace each unknown label by the mean of its views' ridge regressions, and repeat.

    Those regressions are where the solver starts. They do not depend on the objective's weights,
    so the candidates of a search share the result.
    """
    for _ in range(_ROUNDS):
        total, n_views = np.zeros(y.shape), np.zeros((len(y), 1))
        for view in views:
            total[view.rows] += view.with_labels(y).fitted_labels()
            n_views[view.rows] += 1
        y = np.where(~known & (n_views > 0), (total / np.maximum(n_views, 1)).clip(0, 1), y)
    return y
