"""Seeded multi-view problems of any size, for tests and benchmarks.

A few hidden factors decide a sample's target. Each view is a random linear image of its own
blurred copy of them, so views help each other and no width makes the problem trivial.
Views are float32, and are filled in place a block of rows at a time.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

_FACTORS = 16
_BLOCK_ROWS = 1024


def make_multiclass(
    n_samples: int, view_sizes: Sequence[int], n_classes: int, *, random_state: int = 0
) -> tuple[list[np.ndarray], np.ndarray]:
    """Views, and (n_samples,) shuffled classes from 0 whose counts differ by at most one."""
    rng = np.random.default_rng(random_state)
    y = rng.permutation(n_samples) % n_classes
    # More classes crowd the factor space, so their centres move apart.
    centres = _unit_rows(rng, n_classes) * (1.6 + 0.75 * np.log(n_classes))
    factors = centres[y] + 0.7 * rng.standard_normal((n_samples, _FACTORS), dtype=np.float32)
    return [_observe(rng, factors, width) for width in view_sizes], y


def make_multilabel(
    n_samples: int, view_sizes: Sequence[int], n_labels: int, *, random_state: int = 0
) -> tuple[list[np.ndarray], np.ndarray]:
    """Views, and (n_samples, n_labels) int8 indicators: correlated, and rarer the more there are.

    Every row has a label.
    """
    rng = np.random.default_rng(random_state)
    factors = rng.standard_normal((n_samples, _FACTORS), dtype=np.float32)
    directions = _unit_rows(rng, n_labels).T
    frequency = min(0.3, 4 / n_labels) * rng.uniform(0.5, 1.5, n_labels)
    cut = ndtri(1 - frequency)
    Y = np.empty((n_samples, n_labels), dtype=np.int8)
    for rows in _blocks(n_samples):
        margin = factors[rows] @ directions - cut
        Y[rows] = (margin > 0) | (margin == margin.max(axis=1, keepdims=True))
    return [_observe(rng, factors, width) for width in view_sizes], Y


def _unit_rows(rng: np.random.Generator, n_rows: int) -> np.ndarray:
    rows = rng.standard_normal((n_rows, _FACTORS), dtype=np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _observe(rng: np.random.Generator, factors: np.ndarray, width: int) -> np.ndarray:
    loadings = _unit_rows(rng, width).T
    view = rng.standard_normal((len(factors), width), dtype=np.float32)
    for rows in _blocks(len(factors)):
        blur = rng.standard_normal(factors[rows].shape, dtype=np.float32)
        view[rows] += 2 * (factors[rows] + 0.8 * blur) @ loadings
    return view


def _blocks(n_rows: int) -> list[slice]:
    return [slice(start, start + _BLOCK_ROWS) for start in range(0, n_rows, _BLOCK_ROWS)]
