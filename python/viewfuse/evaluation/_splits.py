"""The papers' splits of the rows."""

from collections.abc import Iterator
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics.cluster import contingency_matrix
from sklearn.model_selection import train_test_split

from .._common.messages import listing
from .._data.folds import make_folds
from .._data.rows import group_codes

NO_ROWS = np.empty(0, dtype=np.intp)


class Split(NamedTuple):
    """Row numbers, each part in ascending order, so that a file of splits can repeat a run."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def make_splits(
    y: Any,
    *,
    groups: Any = None,
    n_runs: int | None = None,
    test_share: float = 0.2,
    validation_share: float = 0.1,
    random_state: int = 0,
) -> list[Split]:
    """The splits of the TMDL-OA paper for classes, or those of the CISF paper for label sets.

    Parameters
    ----------
    y : (n_samples,) classes, or (n_samples, n_labels) of 0 and 1
        Classes are split in proportion, and label sets at random.
    groups : (n_samples,), optional
        Each row's subject. The shares then count groups, and each group stays whole. Groups are
        split in proportion to their commonest classes, where there are enough of them.
    n_runs : int, optional
        By default 10 for classes, and 5 for label sets.
    test_share : float
    validation_share : float
        Only label sets get validation rows.
    random_state : int
        Run i takes this seed plus i.
    """
    if not (test_share > 0 and validation_share >= 0):
        raise ValueError("test_share must be positive, and validation_share not negative.")
    has_classes = len(shape := np.shape(y)) == 1
    if n_runs is None:
        n_runs = 10 if has_classes else 5
    seeds = range(random_state, random_state + n_runs)
    if groups is not None:
        codes = group_codes(groups, shape[0])
        return [_group_split(y, codes, test_share, validation_share, seed) for seed in seeds]
    if has_classes:
        return [_stratified_split(np.asarray(y), test_share, seed) for seed in seeds]
    return [_random_split(shape[0], test_share, validation_share, seed) for seed in seeds]


def splits_from(
    cv: Any, y: np.ndarray, groups: Any, together: Any, random_state: int
) -> list[Split]:
    """Read and check the `cv` of `compare`. `together` is `groups` with the copies joined."""
    if cv is None:
        return make_splits(y, groups=together, random_state=random_state)
    cv = list(cv) if isinstance(cv, Iterator) else cv
    if isinstance(cv, list | tuple) and cv and all(isinstance(split, Split) for split in cv):
        rows = np.arange(len(y))  # so that masks and negative indices become row numbers
        splits = [Split(*(rows[part] if len(part) else NO_ROWS for part in split)) for split in cv]
    else:
        plain_y = y if y.ndim == 1 else (y == 1).astype(int)  # the splitters refuse NaN
        folds = make_folds(cv, plain_y, together if isinstance(cv, Integral) else groups)
        splits = [Split(train, NO_ROWS, test) for train, test in folds]
    for run, split in enumerate(splits):
        if not (len(split.train) and len(split.test)):
            raise ValueError(f"Split {run} needs both training rows and test rows.")
        if shared := _parted_groups(split, np.arange(len(y))):
            raise ValueError(f"Split {run} has the rows {listing(shared, 4)} in two parts.")
        if groups is not None and (shared := _parted_groups(split, np.ravel(groups))):
            raise ValueError(
                f"Split {run} has the groups {listing(shared, 4)} in two parts. Use a splitter "
                "that keeps groups whole, such as StratifiedGroupKFold."
            )
    return splits


def _parted_groups(split: Split, groups: np.ndarray) -> list[Any]:
    """The groups that have rows in more than one part."""
    train, validation, test = (set(groups[part].tolist()) for part in split)
    return sorted(train & validation | test & (train | validation))


def _group_split(
    y: Any, groups: np.ndarray, test_share: float, validation_share: float, seed: int
) -> Split:
    n_groups, has_classes = groups.max() + 1, len(np.shape(y)) == 1
    if n_groups < 2:
        raise ValueError("All rows are in one group, so none can be set aside.")
    parts = None
    if has_classes:
        counts = contingency_matrix(groups, np.asarray(y), sparse=True)
        with suppress(ValueError):
            parts = _stratified_split(np.ravel(counts.argmax(axis=1)), test_share, seed)
    if parts is None:
        n_test = np.clip(round(test_share * n_groups), 1, n_groups - 1)
        n_validation = 0 if has_classes else round(validation_share * n_groups)
        ends = [max(1, n_groups - n_test - n_validation), n_groups - n_test]
        parts = Split(*np.split(np.random.default_rng(seed).permutation(n_groups), ends))
    return Split(*(np.flatnonzero(np.isin(groups, part)) for part in parts))


def _stratified_split(y: np.ndarray, test_share: float, seed: int) -> Split:
    """scikit-learn's `train_test_split`, except that a class's only row goes to training."""
    _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    rows = np.flatnonzero(sizes[codes] > 1)
    n_test, n_classes = np.ceil(test_share * len(rows)), (sizes > 1).sum()
    if min(n_test, len(rows) - n_test) < max(n_classes, 1):
        raise ValueError(
            f"{len(y)} rows of {len(sizes)} classes are too few to set {test_share:.0%} aside."
        )
    test = train_test_split(rows, test_size=test_share, stratify=codes[rows], random_state=seed)[1]
    return Split(np.setdiff1d(np.arange(len(y)), test), NO_ROWS, np.sort(test))


def _random_split(n_rows: int, test_share: float, validation_share: float, seed: int) -> Split:
    """Cut ``default_rng(seed).permutation(n_rows)`` into training, validation and test rows."""
    shares = np.array([1 - test_share - validation_share, 1 - test_share]).clip(0)
    ends = (shares * n_rows + 1e-6).astype(int)  # 0.7 * 10 must not round down to 6
    split = Split(*map(np.sort, np.split(np.random.default_rng(seed).permutation(n_rows), ends)))
    if len(split.train) < 2 or not len(split.test):
        raise ValueError(f"{n_rows} rows are too few to set {test_share:.0%} aside.")
    return split
