"""A view with more columns than rows trains in the span of its rows, which is far less work.

Gradient descent moves a first layer only within that span. So the view is rotated into a random
orthonormal basis of it, and the rotation is folded into the first layer afterwards.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft, linalg

from .._data.views import Views, spans
from .._features.scaling import Scaler
from .._features.splits import Features, Split
from .networks import Network, Networks

_MOST_ROWS = 1500  # the rotation's cost grows with their square
_LEAST_GAIN = 1.25
_JITTER = 1e-4  # of the mean squared length, for rows that depend on each other
# A first layer that spans the training rows would show exactly who took part.
_ROWS_PER_DIRECTION = 4


def wide_views(features: Features, n_rows: np.ndarray, n_outputs: int) -> list[int]:
    """Those that gain from the rotation. `n_rows` counts the training rows of each view."""
    scaled = features.for_training
    return [
        view
        for view, (scaler, n) in enumerate(zip(features.scalers, n_rows, strict=True))
        if _ROWS_PER_DIRECTION * n_outputs <= n <= min(_MOST_ROWS, len(scaler.fill) / _LEAST_GAIN)
        and features.views.n_rows <= 2 * _MOST_ROWS
        and scaler.ranks
        and scaled.scalers[view].ranks is None
        and scaler.total_variance > 0
        and not scaler.is_sparse
    ]


@dataclass(frozen=True, eq=False)
class Span:
    """One split's features, with its wide views rotated."""

    original: Features
    features: Features
    bases: dict[int, tuple[np.ndarray, np.ndarray]]  # of view X: rows, C. It is X[rows].T @ C

    @classmethod
    def of_each(cls, splits: Sequence[Split], views: Sequence[int], seed: int) -> list[Self]:
        """A basis comes from its split's training rows alone. To rotate, all share features."""
        if not views:
            return [cls(own, own, {}) for own in (split.features.for_training for split in splits)]
        original, rng = splits[0].features.for_training, np.random.default_rng(seed)
        grams = {v: original.views.matrices[v] @ original.views.matrices[v].T for v in views}
        found = []
        for split in splits:
            matrices, scalers, bases = list(original.views.matrices), list(original.scalers), {}
            for view, gram in grams.items():
                rows = split.training.with_view(view).rows
                if len(rows) < 2 or not gram[rows, rows].any():
                    continue
                rotated, coefficients = _rotate(gram[np.ix_(rows, rows)], rng)
                matrices[view] = np.zeros((len(gram), len(rows)), np.float32)
                matrices[view][rows] = rotated
                scalers[view] = Scaler.identity(len(rows), total_variance=len(rows))
                bases[view] = rows, coefficients
            found.append(
                cls(original, Features(Views(matrices, original.views.mask), scalers), bases)
            )
        return found

    def folded_in(self, network: Network) -> Network:
        """The same function of the original features."""
        if not self.bases:
            return network
        blocks = _blocks(network, self.features.views.widths)
        for view in blocks.keys() & self.bases.keys():
            rows, coefficients = self.bases[view]
            blocks[view] = self.original.views.matrices[view][rows].T @ (
                coefficients @ blocks[view]
            )
        return network.with_first_weights(np.vstack(list(blocks.values())))


def with_shared_directions(
    members: Sequence[Networks], features: Features, n_rows: np.ndarray, views: Sequence[int]
) -> list[Networks]:
    """Project all first layers on the leading directions that they share, for each wide view."""
    networks = [network for member in members for network in member.networks]
    blocks = [_blocks(network, features.views.widths) for network in networks]
    for view in views:
        reading = [own for own in blocks if view in own]
        if not reading:
            continue
        weights, rank = (
            np.hstack([own[view] for own in reading]),
            n_rows[view] // _ROWS_PER_DIRECTION,
        )
        if weights.shape[1] > rank:
            mixing = np.random.default_rng(0).standard_normal((weights.shape[1], rank), np.float32)
            basis = np.linalg.qr(weights @ np.linalg.qr(weights.T @ (weights @ mixing)).Q).Q
            for own in reading:
                own[view] = basis @ (basis.T @ own[view])
    changed = (
        n.with_first_weights(np.vstack(list(b.values())))
        for n, b in zip(networks, blocks, strict=True)
    )
    return [Networks([next(changed) for _ in member.networks]) for member in members]


def _rotate(gram: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows in the new basis, with a mean square of 1, and the basis's coefficients."""
    n_rows, mean_square = len(gram), float(gram.trace()) / len(gram)
    lower = linalg.cholesky(gram + _JITTER * mean_square * np.eye(n_rows), lower=True)
    signs, gain = rng.choice([-1, 1], n_rows), (n_rows / mean_square) ** 0.5
    inverse = linalg.lapack.dtrtri(lower, lower=True)[0]
    rotated, coefficients = (
        fft.dct((own * (gain * signs)).astype(np.float32), axis=1, norm="ortho")
        for own in (lower, inverse.T)
    )
    return rotated, coefficients


def _blocks(network: Network, widths: Sequence[int]) -> dict[int, np.ndarray]:
    """The first layer's weights, by view."""
    parts = spans(widths[view] for view in network.views)
    return {
        v: network.layers[0].weights[part] for v, part in zip(network.views, parts, strict=True)
    }
