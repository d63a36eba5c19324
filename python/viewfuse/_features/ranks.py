"""Rank scores: a monotone map from each column's values to the normal scores of their ranks.

It is linear between a few knots, and constant beyond them. A knot lies halfway between two
neighbouring training values.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from .._data.views import Matrix
from .samples import row_blocks

_MOST_KNOTS = 24
_GRADED_SHARE = 0.9
_SPARSE_SHARES = np.array([0, 0.25, 0.5, 0.75, 0.95])


class Knots(NamedTuple):
    values: np.ndarray  # (knots, width) float64, in the column's own unit
    scores: np.ndarray  # (knots, width)
    is_graded: np.ndarray  # (width,): in a dense view, False for a flag of 0 and 1


def dense_knots(matrix: Matrix, rows: np.ndarray) -> Knots:
    """Evenly spaced in score. A column of two values has the scores 0 and 1."""
    n_rows = len(rows)
    reach = special.ndtri(1 - 1 / max(n_rows, 3))
    shares = special.ndtr(np.linspace(-reach, reach, min(_MOST_KNOTS, 5 + n_rows // 8)))
    is_sparse, parts = sparse.issparse(matrix), []
    stored = sparse.csc_array(matrix[rows]) if is_sparse else None
    for block in row_blocks(matrix.shape[1], 4 * n_rows):
        columns = matrix[rows, block] if stored is None else stored[:, block].toarray()
        ordered = columns.T.copy()
        ordered.sort(axis=1)
        starts, counts = np.arange(len(ordered)) * n_rows, n_rows - np.isnan(ordered).sum(axis=1)
        values, ranks, n_values = _quantiles(ordered.ravel(), starts, counts, shares)
        has_ranks, is_upper = n_values > 2, (shares > shares[0])[:, None]
        ends = ordered.ravel()[starts + is_upper * (counts - 1).clip(min=0)]
        scores = np.where(has_ranks, special.ndtri(ranks), is_upper)
        is_graded = has_ranks | (ends != is_upper).any(axis=0)
        parts.append((np.nan_to_num(np.where(has_ranks, values, ends)), scores, is_graded))
    return Knots(*(np.concatenate(same, axis=-1) for same in zip(*parts, strict=True)))


def sparse_knots(matrix: Matrix, rows: np.ndarray) -> Knots:
    """For the sizes of the values. Zero stays zero, and the others score from about 1/3 to 1.

    A column that is hardly ever zero is graded, such as an age beside a category of many levels.
    Its sizes are all that it has to tell, so they score from 0 to 3.
    """
    cells = sparse.coo_array(matrix[rows])
    is_counted = np.abs(cells.data) > 0
    sizes, columns = np.abs(cells.data[is_counted]), cells.col[is_counted]
    counts = np.bincount(columns, minlength=matrix.shape[1])
    ordered = np.append(sizes[np.lexsort((sizes, columns))], 0)
    values, ranks, _ = _quantiles(ordered, counts.cumsum() - counts, counts, _SPARSE_SHARES)
    is_graded = counts > _GRADED_SHARE * len(rows)
    scores = np.where(is_graded, 3 * ranks, (1 + 2 * ranks) / (1 + 2 * ranks[-1]))
    values, scores = (np.pad(own * (counts > 0), [(1, 0), (0, 0)]) for own in (values, scores))
    return Knots(values, scores, is_graded)


def _quantiles(
    ordered: np.ndarray, starts: np.ndarray, counts: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's (knots, width) values and their ranks from 0 to 1, and its number of values.

    A column is the sorted run of `counts` entries from its start. Ties share their middle rank.
    """
    last = (counts - 1).clip(min=0)[:, None]
    lower = (np.rint(counts[:, None] * shares).astype(np.intp) - 1).clip(max=last - 1).clip(min=0)
    pairs = starts[:, None, None] + np.stack([lower, np.minimum(lower + 1, last)], axis=2)
    is_new = np.r_[True, ordered[1:] != ordered[:-1], True]
    is_new[starts] = True
    ties = np.flatnonzero(is_new)
    tie = np.searchsorted(ties, pairs, side="right")
    middle = ties[tie - 1] + ties[tie]
    ranks = ((middle[..., 0] + middle[..., 1]) / 4 - starts[:, None]) / (last + 1)
    halves = ordered[pairs].astype(np.float64) / 2
    n_values = np.searchsorted(ties, starts + counts) - np.searchsorted(ties, starts)
    return (halves[..., 0] + halves[..., 1]).T, ranks.T, n_values
