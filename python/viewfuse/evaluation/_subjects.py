"""Which rows must stay on one side of a split: those of one subject, and copies."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np

from .._data.columns import Columns
from .._data.copies import copy_groups, merge_groups
from .._data.fitting import fit_schema
from .._data.rows import check_same_order, group_codes, read_groups
from .._data.schema import Schema
from .._data.views import Views
from .._estimator import MultiViewClassifier
from ._joining import named_views

READING_OPTIONS = ("view_sizes", "views", "categorical", "text", "group_column")


def find_groups(X: Any, groups: Any = None) -> np.ndarray | None:
    """Groups for `make_splits` and `score_table` that also keep the copies of a row together.

    Equal rows count as copies unless chance explains them, as in a table of a few categories.

    Parameters
    ----------
    X : list or dict of views, or one matrix or frame
    groups : (n_samples,), optional
        Each row's subject. Two subjects that share a copy become one group.

    Returns
    -------
    (n_samples,) numbers from 0, or None if there are neither groups nor copies.
    """
    return Rows.of(None, X, groups).groups()


class Rows(NamedTuple):
    """X as a model reads it."""

    schema: Schema
    views: Views
    subjects: np.ndarray | None  # (N,) codes, from `groups` or the model's `group_column`

    @classmethod
    def of(cls, model: Any, X: Any, groups: Any) -> Self:
        check_same_order(X, groups=groups)
        if is_ours := isinstance(model, MultiViewClassifier):
            options = {k: v for k, v in model.get_params().items() if k in READING_OPTIONS}
        else:  # any cells will do, since they are only compared
            tables = (named_views(X) or {"X": X}).items()
            X = {name: Columns.of(t, may_be_1d=True) for name, t in tables if t is not None}
            is_word = [j in table.cells for table in X.values() for j in range(table.shape[1])]
            options = {"categorical": np.flatnonzero(is_word).tolist()}
        with warnings.catch_warnings(action="ignore"):  # they are for a fit to give
            schema, views = fit_schema(X, **options)
        if is_ours:
            return cls(schema, views, read_groups(schema, X, groups, views.n_rows))
        return cls(schema, views, None if groups is None else group_codes(groups, views.n_rows))

    def groups(self) -> np.ndarray | None:
        copies = copy_groups(self.views)
        has_copies = copies.max() + 1 < len(copies)
        return merge_groups(self.subjects, copies) if has_copies else self.subjects


def shared_groups(models: Any, X: Any, groups: Any) -> np.ndarray | None:
    """Groups that keep together whatever rows any of the models takes to belong together."""
    shared = None
    for model in models:
        if (own := Rows.of(model, X, groups).groups()) is not None:
            shared = own if shared is None or (own == shared).all() else merge_groups(shared, own)
    return shared
