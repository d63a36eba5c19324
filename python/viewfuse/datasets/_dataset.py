"""What reading gives."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._data.columns import Columns
from .._data.names import made_distinct
from .._data.views import Matrix, Views, side_by_side, spans, spread_rows
from ._labels import integers_if_known
from ._limits import check_size


class WordColumn(NamedTuple):
    """A column of categories or free text, as the file has it."""

    name: str
    cells: np.ndarray  # of str, with NaN for a blank
    levels: list[str]  # in the order of its indicators in `Dataset.views`; empty if it has none

    @property
    def n_indicators(self) -> int:
        return 1 if len(self.levels) == 2 else len(self.levels)


class _FilledOnAccess:
    """The field `views`. A sparse view that is missing from some rows is stored as `Columns`.

    Its rows of NaN are dense, so they are written out only for a caller who reads `views`.
    """

    def __set__(self, data: "Dataset", views: list[Matrix]) -> None:
        vars(data)["views"] = views

    def __get__(self, data: "Dataset | None", owner: type | None = None) -> list[Matrix]:
        if data is None:
            raise AttributeError  # the field has no default
        views = stored_views(data)
        for i, view in enumerate(views):
            if isinstance(view, Columns) and view.present is not None:
                check_size(8 * np.sum(~view.present) * view.shape[1])
                (views[i],) = Views([view.numbers], view.present[:, None]).with_nan_rows()
        return views


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset:
    """Views and labels as read from files. It may gain fields.

    Attributes
    ----------
    views : list of (n_samples, width) float arrays
        CSR where the file is sparse. A blank cell is NaN, and a missing view a row of NaN.
    view_names : list of str
    y : (n_samples,) classes as the file has them, (n_samples, n_labels) of 0/1, or None
        An unknown label is NaN.
    label_names : list of str, or None
        A name for each column of `y`; for classes, the one key or column that they came from.
    feature_names : list of list of str, or None
        A list for each view. An indicator of a nominal feature is named ``feature=value``.
    ids : (n_samples,) of str, or None
    groups : (n_samples,) of str, or None
        Each row's subject, from `group_column`. NaN where no file has one.
    test_mask : (n_samples,) of bool, or None
        True in the test rows of a file that comes split.
    unused : list of str
        The keys and columns that were left out.
    word_columns : list of dict, or None
        For each view, its columns of categories or text by position. Read them through `frames`.
    """

    views: _FilledOnAccess = _FilledOnAccess()
    view_names: list[str]
    y: np.ndarray | None = None
    label_names: list[str] | None = None
    feature_names: list[list[str]] | None = None
    ids: np.ndarray | None = None
    test_mask: np.ndarray | None = None
    unused: list[str] = field(default_factory=list)
    word_columns: list[dict[int, WordColumn]] | None = None
    groups: np.ndarray | None = None

    @property
    def view_sizes(self) -> tuple[int, ...]:
        """Each view's width."""
        return tuple(view.shape[1] for view in stored_views(self))

    @cached_property
    def frames(self) -> dict[str, Any]:
        """Each view's columns with their own names and types, by view name: the X to fit on.

        A dense view is a DataFrame, indexed by `ids`. A sparse view is a table that only the
        estimators read, which keeps the names and stays sparse.
        """
        return {name: self._frame(i) for i, name in enumerate(made_distinct(self.view_names))}

    def __len__(self) -> int:
        return count_rows(self)

    @property
    def has_label(self) -> np.ndarray:
        """(n_samples,), False where every label is unknown."""
        return has_label(self)

    @property
    def has_view(self) -> np.ndarray:
        """(n_samples,), False where every view is missing."""
        return has_view(self)

    def take(self, rows: np.ndarray) -> "Dataset":
        """The rows at these positions."""
        return take(self, rows)

    def labelled(self) -> "Dataset":
        """The rows that can be fitted or scored: those with a label and at least one view."""
        return take(self, np.flatnonzero(has_label(self) & has_view(self)))

    def _frame(self, i: int) -> Any:
        numbers, words, present = stored_views(self)[i], self._words(i), None
        if isinstance(numbers, Columns):
            numbers, present = numbers.numbers, numbers.present
        names = self.feature_names[i] if self.feature_names else None
        if words:
            features = np.cumsum([0, *self._features_per_column(i)[:-1]])
            features[list(words)] = -1
            numbers = side_by_side([numbers, np.zeros((numbers.shape[0], 1))])[:, features]
            if names is not None:
                names = [words[j].name if at < 0 else names[at] for j, at in enumerate(features)]
        if sparse.issparse(numbers):
            return Columns(numbers, names, {j: c.cells for j, c in words.items()}, present)
        frame = pd.DataFrame(numbers, index=self.ids, columns=names, copy=False)
        for j, column in words.items():
            frame.isetitem(j, column.cells)
        return frame

    def _words(self, i: int) -> dict[int, WordColumn]:
        return self.word_columns[i] if self.word_columns else {}

    def _features_per_column(self, i: int) -> list[int]:
        counts = {j: column.n_indicators for j, column in self._words(i).items()}
        n_columns = self.view_sizes[i] - sum(counts.values()) + len(counts)
        return [counts.get(j, 1) for j in range(n_columns)]

    def __repr__(self) -> str:
        rows = count_rows(self)
        widths = list(zip(self.view_names, self.view_sizes, strict=True))
        return f"Dataset(rows={rows}, views={widths}, y={getattr(self.y, 'shape', None)})"


def cut_views(data: Dataset, view_sizes: Sequence[int]) -> Dataset:
    """Cut a single view into `view_sizes`. Several views must have those widths already.

    The sizes may count the features of `views`, or the columns of `frames`.
    """
    per_column = list(map(data._features_per_column, range(len(data.view_names))))
    if tuple(view_sizes) in (data.view_sizes, tuple(map(len, per_column))):
        return data
    counts_features = sum(view_sizes) == data.view_sizes[0] and all(per_column[0])
    if len(per_column) != 1 or not (counts_features or sum(view_sizes) == len(per_column[0])):
        raise ValueError(
            f"Found views of widths {data.view_sizes}, but view_sizes={tuple(view_sizes)} is "
            f"expected ({sum(view_sizes)} features in all). If the wrong keys or columns were "
            "taken, name the right ones with views= and labels=."
        )
    starts = np.cumsum([0, *per_column[0]])  # each column's first feature
    cuts = np.cumsum([0, *view_sizes])
    feature_cuts = cuts if counts_features else starts[cuts]
    column_cuts = starts.searchsorted(cuts) if counts_features else cuts
    features, columns = spans(np.diff(feature_cuts)), spans(np.diff(column_cuts))
    names, words = data.feature_names, data._words(0)
    if not np.isin(feature_cuts, starts).all():  # a cut among a column's indicators
        words = {}
    return replace(
        data,
        views=[data.views[0][:, span] for span in features],
        view_names=[f"view{i}" for i in range(len(features))],
        feature_names=names and [names[0][span] for span in features],
        word_columns=[
            {j - span.start: column for j, column in words.items() if span.start <= j < span.stop}
            for span in columns
        ],
    )


def stored_views(data: Dataset) -> list[Matrix | Columns]:
    return vars(data)["views"]


def changed(data: Dataset, **changes: Any) -> Dataset:
    """`dataclasses.replace`, without reading `views`."""
    return replace(data, **{"views": stored_views(data), **changes})


def count_rows(data: Dataset) -> int:
    arrays = (*stored_views(data), data.y, data.ids, data.groups)
    return next((array.shape[0] for array in arrays if array is not None), 0)


def has_label(data: Dataset) -> np.ndarray:
    if data.y is None:
        raise ValueError("Found no labels. Say where they are with labels=.")
    return pd.notna(data.y).reshape(len(data.y), -1).any(axis=1)


def has_view(data: Dataset) -> np.ndarray:
    tables = map(Columns.of, data.frames.values())
    return np.any([table.count_blanks() < table.shape[1] for table in tables], axis=0)


def take(data: Dataset, rows: np.ndarray) -> Dataset:
    """Some rows. Labels that are then all known are integers again."""
    if np.array_equal(rows, np.arange(count_rows(data))):
        return data
    fields = {name: getattr(data, name) for name in ("y", "ids", "groups", "test_mask")}
    taken = {name: values[rows] for name, values in fields.items() if values is not None}
    if "y" in taken:
        taken["y"] = integers_if_known(taken["y"])
    return changed(_map_rows(data, lambda values: values[rows]), **taken)


def spread(data: Dataset, rows: np.ndarray, n_samples: int) -> Dataset:
    """Move the views' rows to their places. The views are missing from the other rows."""
    return _map_rows(data, lambda view: spread_view(view, rows, n_samples))


def spread_view(view: Matrix | Columns, rows: np.ndarray, n_samples: int) -> Matrix | Columns:
    if isinstance(view, np.ndarray) or np.array_equal(rows, np.arange(n_samples)):
        check_size(8 * (n_samples - len(rows)) * math.prod(view.shape[1:]))
        return spread_rows(view, rows, n_samples)
    source = np.full(n_samples, -1)
    source[rows] = np.arange(len(rows))
    table = view if isinstance(view, Columns) else Columns(view)
    empty_row = sparse.csr_array((1, table.shape[1]), dtype=table.numbers.dtype)
    numbers = sparse.vstack([table.numbers, empty_row], format="csr")[source]
    present = np.ones(len(rows), dtype=bool) if table.present is None else table.present
    present = np.append(present, False)[source]
    return numbers if present.all() else Columns(numbers, present=present)


def _map_rows(data: Dataset, move: Callable[[Any], Any]) -> Dataset:
    words = data.word_columns and [
        {j: column._replace(cells=move(column.cells)) for j, column in view.items()}
        for view in data.word_columns
    ]
    return changed(data, views=list(map(move, stored_views(data))), word_columns=words)
