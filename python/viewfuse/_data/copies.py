"""Rows that are copies of each other, within the training rows or between them and later rows.

Rows are compared by a 64-bit hash of their values as float32, which is the same for dense and
sparse views.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from .._common.checks import require, require_array
from .views import Matrix, Views, canonical, spans

_BLOCK_CELLS = 2**16
_N_PARTS = 4
_CHANCE_REPEATS = 0.05  # a row that chance would repeat more often than this is no copy
_FALSE_HITS = 1 / 8  # the share of all possible rows that a sketch holds
_FALSE_ALARMS = 2e-5


def copy_groups(views: Views) -> np.ndarray:
    """(N,) codes, equal for rows that are copies. They count from 0 in the order of the rows.

    Equal rows are copies unless chance explains them, as it does in a table of a few categories.
    """
    return _copy_groups(views, _part_hashes(views))


def merge_groups(a: np.ndarray | None, b: np.ndarray) -> np.ndarray:
    """Codes that keep together the rows that either grouping does. Both hold codes from 0."""
    from scipy.sparse.csgraph import connected_components

    if a is None:
        return _in_order(b)
    size = a.max() + b.max() + 2
    links = sparse.coo_array((np.ones(len(a)), (a, a.max() + 1 + b)), shape=(size, size))
    return _in_order(connected_components(links, directed=False)[1][a])


@dataclass(frozen=True, eq=False)
class TrainingSketch:
    """Shows whether many of some rows were training rows, but not whether any one of them was.

    It is a Bloom filter with one hash, in which every training row is found, and so is an eighth of
    all other rows. So a reader who holds a row's exact values learns either that it was no training
    row, or that the odds of it are eight times what they thought. Fewer false hits would find a
    smaller overlap, but tell that reader more. `vars` gives its state.
    """

    bits: np.ndarray  # uint8, packed
    counts: np.ndarray  # (2,): the training rows that repeat another by chance, and the others

    def __post_init__(self) -> None:
        require_array(self.bits, "bits", (None,), "u")
        require(len(self.bits) and self.bits.itemsize == 1, "bits")
        require_array(self.counts, "counts", (2,), "i", low=0)

    @classmethod
    def of(cls, views: Views) -> Self:
        parts = _part_hashes(views)
        originals = np.unique(_copy_groups(views, parts), return_index=True)[1]
        hashes, sizes = np.unique(parts[originals].sum(axis=1), return_counts=True)
        bits = np.zeros(8 * max(1, int(len(hashes) / -np.log1p(-_FALSE_HITS) / 8)), dtype=bool)
        bits[_mixed(hashes) % np.uint64(len(bits))] = True
        n_single = np.count_nonzero(sizes == 1)
        return cls(np.packbits(bits), np.array([len(originals) - n_single, n_single]))

    def overlaps(self, views: Views) -> bool:
        """Whether more of these rows look like training rows than chance explains."""
        bits = np.unpackbits(self.bits)
        hashes = np.unique(_part_hashes(views).sum(axis=1))
        n_hits = int(bits[_mixed(hashes) % np.uint64(len(bits))].sum())
        # A fresh row repeats a training row about as often as those repeat each other (Good and
        # Turing). That rate is uncertain, and repeats come in pairs, which halves the evidence.
        rates = np.linspace(0, 1, 1001)
        belief = np.diff(special.betainc(*(self.counts + 1) / 2, rates))
        hit_rates = 1 - (1 - bits.mean()) * (1 - rates[1:])
        return bool(belief @ special.bdtrc(n_hits - 1, len(hashes), hit_rates) < _FALSE_ALARMS)


def _copy_groups(views: Views, parts: np.ndarray) -> np.ndarray:
    hashes, rows = parts.sum(axis=1), np.arange(views.n_rows)
    _, first, kind, sizes = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    is_copied = sizes > 1
    if is_copied.any():
        # Where chance repeats a row, it also makes near misses, which differ in just one part.
        near_misses = sum(_count_equal(hashes[first] - part) > 1 for part in parts[first].T)
        is_copied &= near_misses < 2
    # Nor is it a copy if columns drawn one by one from these rows would often give it.
    # One that occurs more often than there are different rows may be a cell of a small table, whose
    # columns depend on each other, so it needs far more surprise.
    enough = np.log(len(first) / _CHANCE_REPEATS) * np.where(sizes > len(first), 4, 1)
    surprise = np.zeros(len(first))
    blocks = _surprises(views, first)
    while (surprise <= enough)[is_copied].any() and (more := next(blocks, None)) is not None:
        surprise += more
    is_copied &= surprise > enough
    return _in_order(np.where(is_copied[kind], first[kind], rows)) if is_copied.any() else rows


def _surprises(views: Views, rows: np.ndarray) -> Iterator[np.ndarray]:
    """For some columns at a time: each row's sum of -log(the share of rows with its value)."""
    for matrix, is_present in zip(views.matrices, views.present[rows].T, strict=True):
        width = matrix.shape[1]
        step = width if sparse.issparse(matrix) else max(1, _BLOCK_CELLS // 8 // len(rows))
        for start in range(0, width, step):
            cells = sparse.csr_array(canonical(matrix[:, start : start + step][rows]))
            cells.eliminate_zeros()
            cells = cells.tocoo()
            n_zeros = len(rows) - np.bincount(cells.col, minlength=cells.shape[1])
            of_zero = np.log(len(rows) / np.where(n_zeros, n_zeros, len(rows)))
            n_equal = _count_equal(cells.col.astype(np.uint64) << np.uint64(32) | _bits(cells.data))
            of_cell = np.where(np.isnan(cells.data), 0, np.log(len(rows) / n_equal))
            beyond_zeros = np.bincount(cells.row, of_cell - of_zero[cells.col], len(rows))
            yield (of_zero.sum() + beyond_zeros) * is_present


def _part_hashes(views: Views) -> np.ndarray:
    """(N, 4) hashes of the quarters of each row, which add up to the row's own.

    Model files rely on them, so they must never change. A zero or a missing view adds nothing.
    """
    width = sum(views.widths)
    factors = _mixed(np.arange(1, width + 1, dtype=np.uint64)) | np.uint64(1)
    part_of = np.arange(width) * _N_PARTS // width
    hashes = np.zeros((views.n_rows, _N_PARTS), dtype=np.uint64)
    for i, span in enumerate(spans(views.widths)):
        own = _view_hashes(views.matrices[i], factors[span], part_of[span])
        hashes += own * views.present[:, [i]]
    return hashes


def _view_hashes(matrix: Matrix, factors: np.ndarray, part_of: np.ndarray) -> np.ndarray:
    hashes = np.zeros((matrix.shape[0], _N_PARTS), dtype=np.uint64)
    if sparse.issparse(matrix):
        matrix = canonical(matrix)
        rows, columns = np.repeat(np.arange(len(hashes)), np.diff(matrix.indptr)), matrix.indices
        places = rows * _N_PARTS + part_of[columns]
        np.add.at(hashes.ravel(), places, _bits(matrix.data) * factors[columns])
        return hashes
    parts = spans(np.bincount(part_of, minlength=_N_PARTS))
    step = max(1, _BLOCK_CELLS // len(factors))
    for start in range(0, len(hashes), step):
        bits = _bits(matrix[start : start + step])
        for k, part in enumerate(parts):
            hashes[start : start + step, k] = np.einsum("ij,j->i", bits[:, part], factors[part])
    return hashes


def _bits(values: np.ndarray) -> np.ndarray:
    """The bits of each value as a float32, with one zero and one NaN."""
    with np.errstate(over="ignore", under="ignore"):
        single = np.add(values, 0, dtype=np.float32)
    single[np.isnan(single)] = np.nan
    return single.view(np.uint32).astype(np.uint64)


def _mixed(x: np.ndarray) -> np.ndarray:
    """The output of Steele, Lea and Flood's SplitMix64 generator at step x."""
    x = x * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)


def _count_equal(values: np.ndarray) -> np.ndarray:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[inverse]


def _in_order(codes: Any) -> np.ndarray:
    """The same groups, numbered from 0 as they first appear."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]
