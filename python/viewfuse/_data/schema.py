"""A fitted schema: the layout of the input columns, and how each becomes numbers."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._common.checks import require, require_array
from .._common.messages import warn
from .columns import Columns, as_slice
from .encoders import Categories, Text, as_numbers
from .layout import Layout, Matcher, ViewLayout
from .views import FLOATS, Matrix, Views, count_nan, side_by_side


@dataclass(frozen=True, eq=False)
class Schema(Layout):
    """A layout, with the `Categories` or `Text` of input columns by position in `encoders`.

    The other columns are numbers.
    """

    encoders: dict[int, Categories | Text]

    @cached_property
    def widths(self) -> tuple[int, ...]:
        """Each view's number of encoded columns."""
        return tuple(int(self._column_widths[view.positions].sum()) for view in self.views)

    @property
    def input_columns(self) -> np.ndarray:
        """For each encoded column of the views side by side, its input column's position."""
        used = np.concatenate([view.positions for view in self.views])
        return np.repeat(used, self._column_widths[used])

    @property
    def reads_columns_in_order(self) -> bool:
        """Whether the views side by side are the input columns: all of them, and in their order."""
        used = np.concatenate([view.positions for view in self.views])
        return np.array_equal(used, np.arange(len(self.names)))

    @property
    def levels(self) -> dict[int, list[str]]:
        """The levels of each categorical column, by position. A level's index is its code."""
        return {j: e.levels for j, e in self.encoders.items() if isinstance(e, Categories)}

    @property
    def text_columns(self) -> list[int]:
        return [j for j, encoder in self.encoders.items() if isinstance(encoder, Text)]

    def indicated_codes(self) -> tuple[np.ndarray, np.ndarray]:
        """For each encoded column, the code that it indicates, and its category's number of levels.

        Both are -1 for a number or a word.
        """
        inputs = self.input_columns
        codes, counts = np.full((2, len(inputs)), -1)
        for j, levels in self.levels.items():
            codes[inputs == j], counts[inputs == j] = np.arange(self.encoders[j].width), len(levels)
        return codes, counts

    def restricted(self, positions: Sequence[int] | np.ndarray) -> Self:
        """A schema that reads only these input columns, in their old order, and from the same X."""
        cut = [
            replace(v, positions=v.positions[np.isin(v.positions, positions)]) for v in self.views
        ]
        if not (views := [view for view in cut if len(view.positions)]):
            raise ValueError("None of these columns is in a view.")
        encoders = {j: encoder for j, encoder in self.encoders.items() if j in positions}
        return replace(self, views=views, encoders=encoders)

    def given_views(self, X: Any, absent_columns: str = "error") -> list[Any]:
        """Each view's input columns in the form that X has them, or None for an absent view.

        A text view is one column of strings. It gives none of the warnings of `transform`.
        """
        given: list[Any] = []
        for view, table in zip(self.views, Matcher(self, absent_columns).tables(X), strict=True):
            if table is None:
                given.append(None)
            elif isinstance(text := self.encoders.get(view.positions[0]), Text):
                documents = text.documents(table.column(0), self.describe(view.positions[0]))
                given.append(table.as_given_column(documents))
            else:
                is_unknown = self._is_unknown(view, table, absent_columns)
                given.append(table.as_given(self.names_in(view), is_unknown))
        return given

    def transform(
        self, X: Any, owner: str, *, expects_names: bool = True, absent_columns: str = "error"
    ) -> Views:
        """Match X to the columns of `fit`, and encode it. `owner` is the estimator's name.

        `Views` are taken as encoded already.
        """
        if self._runs is not None:
            if _is_ready(X, len(self.names)):
                if self.has_names:
                    Matcher(self, absent_columns, owner, warn, expects_names).warn_of_no_names()
                return Views([X[:, run] for run in self._runs])
            is_whole_list = type(X) is list and len(X) == len(self.widths)
            if is_whole_list and all(map(_is_ready, X, self.widths)) and len({*map(len, X)}) == 1:
                return Views(X[:])
        if isinstance(X, Views):
            return X
        tables = Matcher(self, absent_columns, owner, warn, expects_names).tables(X)
        return self.encode(tables, absent_columns)

    def encode(self, tables: Sequence[Columns | None], absent_columns: str = "error") -> Views:
        """From each view's input columns, in their order, or None for a view that is absent."""
        n_rows = next(table.shape[0] for table in tables if table is not None)
        encoded, is_unknown = [], np.zeros(len(self.names), dtype=bool)
        for view, table, width in zip(self.views, tables, self.widths, strict=True):
            if table is None:
                encoded.append((sparse.csr_array((n_rows, width)), np.zeros(n_rows, dtype=bool)))
                continue
            if table.is_absent.any():
                unknown = self._is_unknown(view, table, absent_columns)
                is_unknown[view.positions], table = unknown, table.blanked(unknown)
            encoded.append(self._encode_view(view, table))
        views = Views.of([matrix for matrix, _ in encoded], [rows for _, rows in encoded])
        views.unknown = is_unknown[self.input_columns] if is_unknown.any() else None
        return views

    def _is_unknown(self, view: ViewLayout, table: Columns, absent_columns: str) -> np.ndarray:
        """Which absent columns do not count as zero. A category has no zero."""
        is_category = np.isin(view.positions, list(self.encoders))
        return table.is_absent & (is_category | (absent_columns != "zero"))

    def _encode_view(self, view: ViewLayout, table: Columns) -> tuple[Matrix, Any]:
        """The view's matrix, and the rows that have the view, or None if the matrix shows them."""
        positions = view.positions
        if isinstance(text := self.encoders.get(positions[0]), Text):
            return text.encode(table.column(0), self.describe(positions[0]))
        encoded = np.flatnonzero(np.isin(positions, list(self.encoders))) if self.encoders else ()
        parts, start, n_unstored = [], 0, np.zeros(table.shape[0], dtype=np.intp)
        for j in sorted({*table.cells, *map(int, encoded)}):
            cells, column = table.column(j), self.describe(positions[j])
            if isinstance(categories := self.encoders.get(positions[j]), Categories):
                block = categories.encode(cells, column, table.numbers.dtype)
                if categories.is_sparse:
                    n_unstored += categories.width * (np.diff(block.indptr) == 0)
            else:
                block = as_numbers(cells, column)[:, None]
            parts += [table.numbers[:, start:j], block]
            start = j + 1
        matrix = side_by_side([*parts, table.numbers[:, start:]]) if parts else table.numbers
        if _has_infinity(matrix.data[None] if sparse.issparse(matrix) else matrix):
            rows, columns = (abs(matrix) == np.inf).nonzero()
            position = np.repeat(positions, self._column_widths[positions])[columns[0]]
            raise ValueError(
                f"The column {self.describe(position)} holds infinity in row {rows[0]}. "
                "Correct the cell, or make it NaN."
            )
        if not n_unstored.any():
            return matrix, table.present
        present = count_nan(matrix) + n_unstored < matrix.shape[1]
        if table.present is not None:
            present &= table.present
        return matrix, present

    @cached_property
    def _column_widths(self) -> np.ndarray:
        widths = np.ones(len(self.names), dtype=np.intp)
        widths[list(self.encoders)] = [encoder.width for encoder in self.encoders.values()]
        return widths

    @cached_property
    def _runs(self) -> list[Any] | None:
        """Each view's slice, if a float matrix needs no more than to be cut."""
        runs = [as_slice(view.positions) for view in self.views]
        return None if self.encoders or None in runs else runs

    def to_state(self) -> dict[str, Any]:
        """JSON values and arrays for a model file. Every later release must read these keys."""
        return {
            "columns": self.names,
            "labels": self.labels,
            "views": [vars(view) for view in self.views],
            "sources": [{"name": name, "positions": at} for name, at in self.sources.items()],
            "group": self.group,
            "ids": self.ids,
            "categories": [{"column": j, **asdict(self.encoders[j])} for j in self.levels],
            "text": [{"column": j, **asdict(self.encoders[j])} for j in self.text_columns],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        encoders: dict[int, Categories | Text] = {
            item["column"]: kind(**{name: item[name] for name in item if name != "column"})
            for kind, items in ((Categories, state["categories"]), (Text, state["text"]))
            for item in items
        }
        views = [ViewLayout(**view) for view in state["views"]]
        sources = {source["name"]: source["positions"] for source in state["sources"]}
        columns, labels = state["columns"], state["labels"]
        schema = cls(columns, labels, views, sources, state["group"], state["ids"], encoders)
        schema.check()
        return schema

    def check(self) -> None:
        super().check()
        alone = {int(view.positions[0]) for view in self.views if len(view.positions) == 1}
        for j, encoder in self.encoders.items():
            require_array(j, "column", (), "i", 0, len(self.names) - 1)
            require(j in alone or not isinstance(encoder, Text), "text")
            encoder.check()


def _is_ready(X: Any, width: int) -> bool:
    """Whether X is a float matrix that needs no more than to be cut."""
    is_matrix = type(X) is np.ndarray and X.ndim == 2 and X.shape[1] == width and len(X) > 0
    return is_matrix and X.dtype in FLOATS and not _has_infinity(X)


def _has_infinity(matrix: np.ndarray) -> bool:
    if matrix.size > 4096 and math.isfinite(np.einsum("ij->", matrix)):  # it needs no memory
        return False
    return bool(np.count_nonzero(np.isinf(matrix)))
