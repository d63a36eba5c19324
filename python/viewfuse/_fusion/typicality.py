"""How typical a row is: the share of held-out rows, with the same views, that are stranger.

Strangeness adds three signs, each standardised on the held-out rows: the distance from the nearest
class's centre, the distance that the view checks measure, and the answer's uncertainty.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .._common.cached import PicklesItsFields
from .._features.samples import Samples
from .checks import Placed
from .folds import Folds
from .stored import StoredScores, patterns

_MOST_CENTRES = 128
_FEWEST_ROWS = 3  # the centre of fewer would be close to a training row
_SHRINKAGE = 0.2
_WEIGHTS = np.array([1.0, 0.4, 1.0])
_LEAST_GAP = 0.1  # so that views which tell no classes apart still count
_FAULT = 3.0  # the strangeness that a stuck or incomplete view adds


class Centres(NamedTuple):
    """The classes' means in one view's coordinates, after whitening within the classes."""

    whitening: np.ndarray  # (rank, rank)
    means: np.ndarray  # (centres, rank)

    @classmethod
    def fit(cls, coordinates: np.ndarray, centre: np.ndarray, n_centres: int) -> Self:
        """`centre` numbers each row's centre."""
        belongs = (centre[:, None] == np.arange(n_centres)).astype(np.float64)
        belongs *= belongs.sum(axis=0) >= _FEWEST_ROWS
        means = belongs.T @ coordinates / belongs.sum(axis=0).clip(min=1)[:, None]
        within = coordinates - belongs @ means
        variances, axes = np.linalg.eigh(within.T @ within / len(within))
        whitening = axes / np.sqrt(variances + _SHRINKAGE * variances.mean() + 1e-6)
        return cls(whitening.astype(np.float32), (means @ whitening).astype(np.float32))

    def distances(self, coordinates: np.ndarray) -> np.ndarray:
        """(N, centres), squared. The product is not BLAS's, whose bits depend on the batch."""
        x = np.einsum("ni,ij->nj", coordinates[:, : len(self.whitening)], self.whitening)
        along = np.einsum("nj,cj->nc", x, self.means)
        return np.square(x).sum(axis=1)[:, None] - 2 * along + np.square(self.means).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Typicality(PicklesItsFields):
    centres: list[Centres]  # of each view
    # Of the stored held-out rows, and 0 for a missing view.
    to_centres: np.ndarray  # (N, V, centres)
    distance: np.ndarray  # (N, V)

    @classmethod
    def fit(
        cls,
        samples: Samples,
        folds: Folds,
        placed: Sequence[Sequence[Placed]],
        distance: np.ndarray,
        kept: np.ndarray,
    ) -> Self:
        """`distance` is that of all held-out rows, and `kept` picks the stored ones."""
        _, stratum, sizes = np.unique(samples.strata(), return_inverse=True, return_counts=True)
        centre = np.argsort(np.argsort(-sizes, kind="stable"))[stratum]
        n_centres, stored = min(len(sizes), _MOST_CENTRES), folds.held_out[kept]
        place = np.full(len(samples), -1)
        place[stored] = np.arange(len(stored))
        to_centres, centres = np.zeros((len(stored), len(placed), n_centres), np.float32), []
        for view, by_fold in enumerate(placed):
            own = Centres(np.zeros((1, 1), np.float32), np.zeros((n_centres, 1), np.float32))
            for fold in by_fold:
                own = Centres.fit(fold.fitted_at.coordinates, centre[fold.fitted], n_centres)
                is_stored = place[fold.held_out] >= 0
                found = own.distances(fold.held_out_at.coordinates[is_stored])
                to_centres[place[fold.held_out[is_stored]], view] = found
            centres.append(own)  # the last is fitted on all rows
        return cls(centres, to_centres, distance[kept])

    def of(
        self,
        stored: StoredScores,
        uncertainty: np.ndarray,
        distance: np.ndarray,
        coordinates: np.ndarray,
        is_present: np.ndarray,
        is_faulty: np.ndarray,
    ) -> np.ndarray:
        """(N,), from what the engine found. The two (N, V) masks mark views.

        A stuck or incomplete view is faulty. Its distances mean nothing, so it gets average ones.
        """
        to_centres = np.stack(
            [c.distances(coordinates[:, v]) for v, c in enumerate(self.centres)], 1
        )
        usual_distance, usual_to_centre = self._usual
        distance = np.where(is_faulty, usual_distance, distance)
        to_centres = np.where(is_faulty[..., None], usual_to_centre[:, None], to_centres)
        typicality, n_faults = np.zeros(len(distance)), is_faulty.sum(axis=1)
        for shown, rows in patterns(is_present):
            alike, answers = stored.answers(shown, "uncertainty")
            known = self._signs(self.to_centres[alike], self.distance[alike], answers, shown)
            signs = self._signs(to_centres[rows], distance[rows], uncertainty[rows], shown)
            weights = _WEIGHTS / (known.std(axis=0) + 1e-3)
            ordered = np.sort((known * weights).sum(axis=1))
            strangeness = (signs * weights).sum(axis=1) + _FAULT * n_faults[rows]
            # Equal rows are as typical as each other, whatever the round-off.
            typicality[rows] = 1 - np.searchsorted(ordered, strangeness - 1e-4) / len(ordered)
        return typicality

    @cached_property
    def _usual(self) -> tuple[np.ndarray, np.ndarray]:
        """Each view's mean distance, and that from the nearest centre."""
        count = (self.distance > 0).sum(axis=0).clip(min=1)
        return self.distance.sum(axis=0) / count, self.to_centres.min(axis=2).sum(axis=0) / count

    @cached_property
    def _view_weights(self) -> np.ndarray:
        """(V,): how much nearer rows are to their own centre than to others, over its variance.

        These are the weights of a linear discriminant, so a view that tells the classes apart
        counts for more.
        """
        nearest = self.to_centres.sum(axis=1).argmin(axis=1)
        own = self.to_centres[np.arange(len(nearest)), :, nearest].astype(np.float64)
        is_present = self.distance > 0
        count = is_present.sum(axis=0).clip(min=1)
        variance = (np.square(own - own.sum(axis=0) / count) * is_present).sum(axis=0) / count
        gap = (self.to_centres.mean(axis=2) - own).sum(axis=0) / count
        return (gap.clip(min=0) + _LEAST_GAP) / (variance + 1)

    def _signs(
        self,
        to_centres: np.ndarray,
        distance: np.ndarray,
        uncertainty: np.ndarray,
        shown: np.ndarray,
    ) -> np.ndarray:
        """(N, 3)."""
        weights = self._view_weights[shown] / self._view_weights[shown].sum()
        from_class = (to_centres[:, shown] * weights[:, None]).sum(axis=1).min(axis=1)
        from_data = (distance / (self._usual[0] + 0.1))[:, shown].sum(axis=1, dtype=np.float64)
        return np.c_[
            np.log1p(from_class.clip(min=0)),
            np.log(0.1 + from_data.clip(min=0)),
            np.log(uncertainty.mean(axis=1, dtype=np.float64) + 1e-12),
        ]
