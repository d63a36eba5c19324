"""The set-up for rows that lack views or labels, which the paper does not treat.

Each view is whitened on the rows that have it, and is zero in the others. The whitened views are
then those of a complete data set, so G is positive semidefinite and the solver needs no change.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._data.views import Matrix
from ._algebra import matmul
from ._moments import Moments
from ._rows import TrainingRows, as_counts
from ._settings import Settings
from ._whitening import LabelSummary, WhitenedView, whiten_samples

_ROUNDS = 2  # more rounds gained nothing on validation rows, and did harm with hundreds of labels


@dataclass(frozen=True)
class Presence:
    """What takes a solution over all the rows back to the rows that have each view."""

    shares: np.ndarray  # (V, V): the share of the weight in rows that have both views
    label_offsets: np.ndarray  # (V, q): the labels' mean in a view's rows, less that in all rows

    def overlap_where_shared(self, overlap: np.ndarray) -> np.ndarray:
        """The covariance of two views' scores over the rows that have both.

        Each pair has its own rows, so the result is held between 0 and that of identical scores.
        The latter, which gives the lowest gain, stands for views that never meet.
        """
        deviations = np.sqrt(np.maximum(overlap.diagonal(), 0) / self.shares.diagonal())
        most = np.outer(deviations, deviations)
        return np.divide(overlap, self.shares, out=most.copy(), where=self.shares > 0).clip(0, most)


def whiten_with_gaps(
    features: Sequence[Matrix], present: np.ndarray, rows: TrainingRows, settings: Settings
) -> tuple[LabelSummary, dict[int, WhitenedView], list[np.ndarray], Presence]:
    """The labels, the views that vary, and their Z and presence.

    `features[i]` holds only the rows in which `present[:, i]` is true.
    """
    counts = as_counts(rows.weights)
    shares = np.ones(len(rows)) if counts is None else counts
    shares = shares / shares.sum()
    y = _filled_with_frequencies(rows, shares)
    views, samples = {}, []
    for i, (matrix, has_view) in enumerate(zip(features, present.T, strict=True)):
        if has_view.sum() < 2:
            continue
        own_counts = None if counts is None else as_counts(counts[has_view])
        own_labels = LabelSummary.of(Moments.of([], y[has_view], own_counts))
        if found := whiten_samples(matrix, y[has_view], own_counts, own_labels, settings):
            views[i] = found[0]
            samples.append(np.zeros((len(found[1]), len(y))))
            samples[-1][:, has_view] = found[1]

    present = present[:, list(views)]
    if views and not rows.known.all():
        y = _imputed(y, rows.known, samples, present, shares)
    labels = LabelSummary.of(Moments.of([], y, counts))
    centred = (y - labels.mean) * np.sqrt(shares)[:, None]
    for (i, view), whitened in zip(views.items(), samples, strict=True):
        views[i] = replace(view, target=matmul(centred.T, whitened.T))
    held = present.T * shares
    presence = Presence(matmul(held, 1.0 * present), _means(held, y) - labels.mean)
    return labels, views, samples, presence


def _means(weights: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(V, q) from (V, n_rows) weights."""
    return matmul(weights, y) / weights.sum(axis=1, keepdims=True)


def _filled_with_frequencies(rows: TrainingRows, shares: np.ndarray) -> np.ndarray:
    """A label that is never known counts as never on."""
    on, known = (np.einsum("n,na->a", shares, part) for part in (rows.labels, rows.known))
    frequency = np.divide(on, known, out=np.zeros_like(on), where=known > 0)
    return np.where(rows.known, rows.labels, frequency)


def _imputed(
    y: np.ndarray,
    known: np.ndarray,
    samples: Sequence[np.ndarray],
    present: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """Replace each unknown label by the mean of its views' ridge regressions, and repeat.

    Those regressions are where the solver starts. They do not depend on the objective's weights,
    so the candidates of a search share the result.
    """
    roots, held = np.sqrt(shares)[:, None], present.T * shares
    n_views = present.sum(axis=1, keepdims=True)
    is_open = ~known & (n_views > 0)
    for _ in range(_ROUNDS):
        total = matmul(1.0 * present, _means(held, y))
        for whitened in samples:  # Z'Z is the view's hat matrix
            total += matmul(whitened.T, matmul(whitened, y * roots)) / roots
        y = np.where(is_open, (total / np.maximum(n_views, 1)).clip(0, 1), y)
    return y
