"""The folds of a search or a comparison, from its `cv`."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .rows import group_codes


class Fold(NamedTuple):
    """Row numbers."""

    train: np.ndarray
    test: np.ndarray


def make_folds(cv: Any, y: np.ndarray, groups: Any = None, X: Any = None) -> list[Fold]:
    """As scikit-learn's searches split, except that a number of folds keeps each group whole.

    With fewer groups than folds, each group is a fold. `X` is for a splitter that reads it.
    """
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

    if groups is not None and (cv is None or isinstance(cv, Integral)):
        groups = group_codes(groups, len(y))
        if groups.max() == 0:
            raise ValueError("groups holds only one group, but cross-validation needs at least 2.")
        n_folds = min(5 if cv is None else int(cv), int(groups.max()) + 1)
        can_stratify = y.ndim == 1 and np.unique(y, return_counts=True)[1].min() >= n_folds
        cv = (StratifiedGroupKFold if can_stratify else GroupKFold)(n_folds)
        if any(not len(test) for _, test in cv.split(y, y, groups)):
            cv = GroupKFold(n_folds)
    rows = np.arange(len(y))  # so that masks and negative indices become row numbers
    splits = check_cv(cv, y, classifier=True).split(rows[:, None] if X is None else X, y, groups)
    if not (folds := [Fold(rows[train], rows[test]) for train, test in splits]):
        raise ValueError("cv must give splits, but gave no splits.")
    return folds
