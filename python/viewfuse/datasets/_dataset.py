"""What reading gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from .._data.columns import Columns
from .._data.encoders import Categories
from .._data.names import made_distinct
from .._data.views import Matrix, Views, side_by_side, spans
from ._labels import in_plainest_type
from ._limits import check_size

ABSENT = -1  # in place of a row's position: the view is missing from that sample


@dataclass(frozen=True, eq=False)
class View:
    """`levels` has the values of each column of words. Those of free text are an empty list."""

    name: str
    table: Columns
    levels: dict[int, list[str]] = field(default_factory=dict)

    @property
    def widths(self) -> np.ndarray:
        """How many columns of `matrix` each column gives."""
        widths = np.ones(self.table.shape[1], dtype=int)
        widths[list(self.levels)] = [len(_indicated(values)) for values in self.levels.values()]
        return widths

    def feature_names(self) -> list[str]:
        names = []
        for j, name in enumerate(self.table.names or ()):
            is_words = j in self.levels
            names += [f"{name}={v}" for v in _indicated(self.levels[j])] if is_words else [name]
        return names

    def matrix(self) -> Matrix:
        numbers, present, blocks, start = self.table.numbers, self.table.present, [], 0
        widths = self.widths
        check_size(8 * numbers.shape[0] * widths[list(self.levels)].sum())
        for j, cells in sorted(self.table.cells.items()):
            blocks.append(numbers[:, start:j])
            if j not in self.levels:
                blocks.append(pd.to_numeric(cells, errors="coerce").astype(float)[:, None])
            elif self.levels[j]:
                encoder = Categories(self.levels[j], "value")
                blocks.append(encoder.encode(cells, str(j), numbers.dtype)[:, -widths[j] :])
            start = j + 1
        matrix = side_by_side([*blocks, numbers[:, start:]]) if blocks else numbers
        if present is None:
            return matrix
        check_size(8 * np.sum(~present) * matrix.shape[1])
        return Views([matrix], present[:, None]).with_nan_rows()[0]

    def frame(self, index: np.ndarray | None) -> Any:
        if sparse.issparse(self.table.numbers):
            return self.table
        numbers, names, cells = self.table.numbers, self.table.names, dict(self.table.cells)
        if not cells:
            return pd.DataFrame(numbers, index, names, copy=False)
        for j, values in self.levels.items():
            if "".join(values).isdecimal():  # codes, which would otherwise count as numbers
                cells[j] = pd.Categorical(cells[j])
        every = range(numbers.shape[1])
        blocks = pd.DataFrame(numbers).drop(columns=list(cells)), pd.DataFrame(cells)
        frame = pd.concat(blocks, axis=1)[every].set_axis(names or every, axis=1)
        return frame if index is None else frame.set_axis(index)

    def at(self, rows: np.ndarray) -> Self:
        """These rows, of which some may be ABSENT."""
        if np.array_equal(rows, np.arange(self.table.shape[0])):
            return self
        is_absent = rows == ABSENT
        if not sparse.issparse(self.table.numbers):
            check_size(8 * is_absent.sum() * self.table.shape[1])
        table = self.table[rows]
        for cells in table.cells.values():
            cells[is_absent] = np.nan
        if not sparse.issparse(table.numbers):
            table.numbers[is_absent] = np.nan
            table.numbers[:, list(table.cells)] = 0
        elif is_absent.any():
            table.numbers.data[np.repeat(is_absent, np.diff(table.numbers.indptr))] = 0
            table.numbers.eliminate_zeros()
            was_present = True if table.present is None else table.present
            table = replace(table, present=~is_absent & was_present)
        return replace(self, table=table)

    def cut(self, name: str, span: slice) -> "View":
        columns = range(span.start, span.stop)
        names = self.table.names and self.table.names[span]
        table = replace(self.table.pick(columns), names=names, places=None)
        return View(
            name, table, {j - span.start: v for j, v in self.levels.items() if j in columns}
        )


def _indicated(levels: list[str]) -> list[str]:
    return levels[1:] if len(levels) == 2 else levels


@dataclass(frozen=True, eq=False, init=False)
class Dataset:
    """Views and labels, as `load` returns them. It may gain fields.

    Attributes
    ----------
    y : (n_samples,) classes as the file has them, (n_samples, n_labels) of 0/1, or None
        An unknown label is NaN.
    label_names : list of str, or None
        A name for each column of `y`; for classes, the one key or column that they came from.
    ids : (n_samples,) of str, or None
    groups : (n_samples,) of str, or None
        Each row's subject, from `group_column`. NaN where no file has one.
    test_mask : (n_samples,) of bool, or None
        True in the test rows of a file that comes split.
    unused : list of str
        The keys and columns that were left out.
    repeated_ids : list of str
        The columns with a name such as ``patient_id`` whose values repeat.
    """

    parts: list[View]
    y: np.ndarray | None
    label_names: list[str] | None
    ids: np.ndarray | None
    groups: np.ndarray | None
    test_mask: np.ndarray | None
    unused: list[str]
    repeated_ids: list[str]

    def __init__(
        self,
        *,
        views: Sequence[Matrix] | None = None,
        view_names: Sequence[str] = (),
        y: np.ndarray | None = None,
        label_names: list[str] | None = None,
        feature_names: list[list[str]] | None = None,
        ids: np.ndarray | None = None,
        test_mask: np.ndarray | None = None,
        unused: Sequence[str] = (),
        groups: np.ndarray | None = None,
        repeated_ids: Sequence[str] = (),
        parts: Sequence[View] = (),
    ) -> None:
        if views is not None:
            tables = map(Columns, views, feature_names) if feature_names else map(Columns, views)
            names = view_names or [part.name for part in parts]
            parts = [View(*pair) for pair in zip(names, tables, strict=True)]
        vars(self).update(y=y, label_names=label_names, ids=ids, groups=groups, test_mask=test_mask)
        vars(self).update(parts=list(parts), unused=list(unused), repeated_ids=list(repeated_ids))

    @cached_property
    def frames(self) -> dict[str, Any]:
        """Each view's columns with their own names and types, by view name: the X to fit on.

        A dense view is a DataFrame, indexed by `ids`. A sparse view is a table that only the
        estimators read, which keeps the names and stays sparse.
        """
        names = made_distinct(self.view_names)
        return {name: part.frame(self.ids) for name, part in zip(names, self.parts, strict=True)}

    @cached_property
    def views(self) -> list[Matrix]:
        """Each view as a float matrix, CSR where the file is sparse, without its free text.

        A category is a 0/1 column for each value, or one such column if it has two values. A blank
        cell is NaN, and a missing view a row of NaN.
        """
        return [part.matrix() for part in self.parts]

    @property
    def view_names(self) -> list[str]:
        """Each view's name, from its key or its file."""
        return [part.name for part in self.parts]

    @property
    def view_sizes(self) -> tuple[int, ...]:
        """The width of each of `views`."""
        return tuple(int(part.widths.sum()) for part in self.parts)

    @property
    def column_names(self) -> list[list[str] | None]:
        """The names of the columns of each of `frames`, or None if its file has none."""
        return [part.table.names for part in self.parts]

    @property
    def feature_names(self) -> list[list[str]] | None:
        """The names of the columns of `views`, such as ``sky=sunny``. None if a file has none."""
        return None if None in self.column_names else list(map(View.feature_names, self.parts))

    @property
    def has_label(self) -> np.ndarray:
        """(n_samples,), False where every label is unknown."""
        if self.y is None:
            raise ValueError("Found no labels. Say where they are with labels=.")
        return pd.notna(self.y).reshape(len(self.y), -1).any(axis=1)

    @property
    def has_view(self) -> np.ndarray:
        """(n_samples,), False where every view is missing."""
        widths = [part.table.shape[1] for part in self.parts]
        return (self.count_blanks() < widths).sum(axis=1) > 0

    def count_blanks(self) -> np.ndarray:
        """(n_samples, n_views): how many cells are blank in each row of each of `frames`."""
        return np.column_stack([part.table.count_blanks() for part in self.parts])

    def take(self, rows: np.ndarray) -> "Dataset":
        """The rows at these positions. Labels that are then all known are integers again."""
        rows = np.arange(len(self))[rows]
        if np.array_equal(rows, np.arange(len(self))):
            return self
        fields = {name: getattr(self, name) for name in ("y", "ids", "groups", "test_mask")}
        taken = {name: values[rows] for name, values in fields.items() if values is not None}
        if "y" in taken:
            taken["y"] = in_plainest_type(taken["y"])
        return replace(self, parts=[part.at(rows) for part in self.parts], **taken)

    def labelled(self) -> "Dataset":
        """The rows that can be fitted or scored: those with a label and at least one view."""
        return self.take(np.flatnonzero(self.has_label & self.has_view))

    def __len__(self) -> int:
        arrays = (*(part.table for part in self.parts), self.y, self.ids, self.groups)
        return next((array.shape[0] for array in arrays if array is not None), 0)

    def __repr__(self) -> str:
        widths = list(zip(self.view_names, self.view_sizes, strict=True))
        return f"Dataset(rows={len(self)}, views={widths}, y={getattr(self.y, 'shape', None)})"


def cut_views(data: Dataset, view_sizes: Sequence[int]) -> Dataset:
    """Cut a single view into `view_sizes`. Several views must have those widths already.

    The sizes may count the columns of `frames`, or those of `views`.
    """
    if tuple(view_sizes) in (data.view_sizes, tuple(part.table.shape[1] for part in data.parts)):
        return data
    whole, *others = data.parts
    cuts, starts = np.cumsum([0, *view_sizes]), np.cumsum([0, *whole.widths])
    if cuts[-1] == starts[-1] and whole.widths.all() and np.isin(cuts, starts).all():
        cuts = starts.searchsorted(cuts)
    if others or cuts[-1] != whole.table.shape[1]:
        raise ValueError(
            f"Found views of widths {data.view_sizes}, but view_sizes={tuple(view_sizes)} is "
            f"expected ({sum(view_sizes)} features in all). If the wrong keys or columns were "
            "taken, name the right ones with views= and labels=."
        )
    parts = [whole.cut(f"view{i}", span) for i, span in enumerate(spans(np.diff(cuts).tolist()))]
    return replace(data, parts=parts)
