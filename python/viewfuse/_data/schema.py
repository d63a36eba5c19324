"""A fitted schema: which input columns make each view, and how X is matched to them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._common.messages import listing, warn
from .columns import Columns, as_slice, check_same_samples
from .encoders import Categories, Text, as_numbers
from .names import positions_by_name
from .views import FLOATS, Matrix, Views, is_view_dict, is_view_list, side_by_side


@dataclass(frozen=True, eq=False)
class ViewLayout:
    name: str
    positions: np.ndarray  # its input columns, among all those of the X that `fit` saw
    source: str  # the view that the caller put them in: a text column is split off from its own


class Schema:
    """The D input columns of `fit`, counted across the views if X was a list or a dict.

    Attributes
    ----------
    names : list of D names
        None for a column that had no name.
    views : list of ViewLayout
    encoders : dict
        The `Categories` or `Text` of an input column, by its position. The others are numbers.
    dates : list of int
        The input columns that `fit` has warned of as dates. Model files do not keep them.
    labels : list of D labels, or None if no column has one
        What a frame called a column that has no name, such as a number or a tuple, as text. Labels
        pick no column. They only show when a later frame has the same columns in another order.
    view_names : list of str
    view_sizes, widths : tuple of int
        Each view's number of input columns, and of encoded columns.
    """

    def __init__(
        self,
        names: list[str | None],
        views: list[ViewLayout],
        encoders: dict[int, Categories | Text],
        dates: Sequence[int] = (),
        labels: list[str | None] | None = None,
    ) -> None:
        self.names, self.views, self.encoders, self.dates = names, views, encoders, dates
        self.labels = labels if labels and any(labels) else None
        self.view_names = [view.name for view in views]
        self.view_sizes = tuple(len(view.positions) for view in views)
        self._column_widths = np.ones(len(names), dtype=np.intp)
        self._column_widths[list(encoders)] = [encoder.width for encoder in encoders.values()]
        self.widths = tuple(int(self._column_widths[view.positions].sum()) for view in views)
        self.has_names = None not in names
        runs = [as_slice(view.positions) for view in views]
        self._runs = None if encoders or None in runs else runs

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
    def column_names(self) -> list[str]:
        """The input columns' names, with scikit-learn's x0, x1 and so on where they had none."""
        return [f"x{j}" if name is None else name for j, name in enumerate(self.names)]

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

    def names_in(self, view: ViewLayout) -> list[str] | None:
        names: list[Any] = [self.names[j] for j in view.positions.tolist()]
        return None if None in names else names

    def describe(self, position: int) -> str:
        """An input column, for a message."""
        view = next(view for view in self.views if position in view.positions)
        name = self.names[position]
        return describe_column(name, position, view.source if len(self.views) > 1 else None)

    def transform(self, X: Any, owner: str, *, expects_names: bool = True) -> Views:
        """Match X to the columns of `fit`, and encode it. `owner` is the estimator's name.

        `Views` are taken as encoded already.
        """
        if self._runs is not None:
            if _is_ready(X, len(self.names)):
                if self.has_names and expects_names:
                    _warn_of_no_names(owner)
                return Views([X[:, run] for run in self._runs])
            is_whole_list = type(X) is list and len(X) == len(self.widths)
            if is_whole_list and all(map(_is_ready, X, self.widths)) and len({*map(len, X)}) == 1:
                return Views(X[:])
        if isinstance(X, Views):
            return X
        if is_view_dict(X) or is_view_list(X):
            return self.encode(self._match_views(X))
        return self.encode(self._match_table(Columns.of(X), owner, expects_names))

    def encode(self, tables: Sequence[Columns | None]) -> Views:
        """From each view's input columns, in their order, or None for a view that is absent."""
        n_rows = next(table.shape[0] for table in tables if table is not None)
        encoded = [
            (sparse.csr_array((n_rows, width)), np.zeros(n_rows, dtype=bool))
            if table is None
            else self._encode_view(view, table)
            for view, table, width in zip(self.views, tables, self.widths, strict=True)
        ]
        return Views.of([matrix for matrix, _ in encoded], [rows for _, rows in encoded])

    def _encode_view(self, view: ViewLayout, table: Columns) -> tuple[Matrix, np.ndarray | None]:
        positions = view.positions
        if isinstance(text := self.encoders.get(positions[0]), Text):
            return text.encode(table.column(0), self.describe(positions[0]))
        encoded = np.flatnonzero(np.isin(positions, list(self.encoders))) if self.encoders else ()
        parts, start = [], 0
        for j in sorted({*table.cells, *map(int, encoded)}):
            cells, column = table.column(j), self.describe(positions[j])
            if isinstance(categories := self.encoders.get(positions[j]), Categories):
                block = categories.encode(cells, column, table.numbers.dtype)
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
        return matrix, table.present

    def _match_table(self, table: Columns, owner: str, expects_names: bool) -> list[Columns | None]:
        if table.names and self.has_names and table.names != self.names:
            return self._match_by_name(table)
        self._refuse_other_order(table, range(len(self.names)))
        if table.names and not self.has_names:
            self._refuse_misplaced_views(table.names)
        if table.names is None and self.has_names and expects_names:
            _warn_of_no_names(owner)
        if table.names and not any(self.names):
            warn(f"X has feature names, but {owner} was fitted without feature names")
        if table.shape[1] != len(self.names):
            raise ValueError(
                f"X has {table.shape[1]} features, but {owner} is expecting {len(self.names)} "
                "features as input."
            )
        for j, (name, fitted) in enumerate(zip(table.names or (), self.names, strict=False)):
            if fitted not in (None, name):
                raise ValueError(f"Column {j} of X is {name!r}, where fit had {fitted!r}.")
        return [table.pick(view.positions) for view in self.views]

    def _match_by_name(self, table: Columns) -> list[Columns | None]:
        given = positions_by_name(table.names or ())
        wanted = [self.names_in(view) or [] for view in self.views]
        users = positions_by_name(name for names in wanted for name in names)
        if shared := [name for name, at in users.items() if len(at) > 1 and name in given]:
            raise ValueError(
                f"Several columns of fit have the names {listing(shared)}, so one frame leaves a "
                "doubt. Pass a dict of views, or all the columns in the order of fit."
            )
        absent = [not any(name in given for name in names) for names in wanted]
        tables = [
            None if is_absent and not all(absent) else table.pick(_find(names, given, view))
            for view, names, is_absent in zip(self.views, wanted, absent, strict=True)
        ]
        if any(absent):
            missing = listing(np.compress(absent, self.view_names))
            warn(f"X has no column of the views {missing}, so they count as missing.")
        return tables

    def _match_views(self, X: Any) -> list[Columns | None]:
        sources = list(dict.fromkeys(view.source for view in self.views))
        if not is_view_dict(X):
            if len(X) not in (len(sources), len(self.views)):
                raise ValueError(
                    f"X has {len(X)} views, but the model has {len(self.views)}, of widths "
                    f"{self.view_sizes}. Put None in the place of a view that is missing."
                )
            X = dict(zip(sources if len(X) == len(sources) else self.view_names, X, strict=True))
        given = read_views(X)
        if unknown := [name for name in given if name not in {*sources, *self.view_names}]:
            raise ValueError(
                f"X has the views {listing(unknown)}, but the model has {listing(self.view_names)}."
            )
        tables = [given.get(view.name, given.get(view.source)) for view in self.views]
        return list(map(self._match_view, self.views, tables))

    def _match_view(self, view: ViewLayout, table: Columns | None) -> Columns | None:
        if table is None:
            return None
        names = self.names_in(view)
        if names and table.names and names != table.names:
            if view.name != view.source and names[0] not in table.names:
                warn(f"X has no text column {names[0]!r}, so its view counts as missing.")
                return None
            return table.pick(_find(names, positions_by_name(table.names), view))
        if table.shape[1] != len(view.positions):
            raise ValueError(
                f"The view {view.name!r} has {table.shape[1]} columns, but the model's views have "
                f"widths {self.view_sizes}, so {len(view.positions)} are expected."
            )
        self._refuse_other_order(table, view.positions.tolist())
        return table

    def _refuse_misplaced_views(self, names: list[str]) -> None:
        """A view of one nameless column may come back as a frame's column, under its own name."""
        for view in self.views:
            at, *others = view.positions.tolist()
            is_elsewhere = view.name in names and names[at : at + 1] != [view.name]
            if is_elsewhere and not others and self.names[at] is None:
                raise ValueError(
                    f"X must have the view {view.name!r} as its column {at}, since fit saw no "
                    "name for that column. Reorder the columns, or pass a dict of views."
                )

    def _refuse_other_order(self, table: Columns, positions: Sequence[int]) -> None:
        """For a table that is matched to these input columns by position."""
        if self.labels and table.labels:
            fitted = [self.labels[j] for j in positions]
            if fitted != table.labels and set(fitted) == set(table.labels):
                raise ValueError(
                    f"X has the columns of fit in another order: {listing(table.labels)}, where "
                    f"fit had {listing(fitted)}. Reorder them. Only columns whose names are "
                    "strings are matched by name."
                )

    def to_state(self) -> dict[str, Any]:
        """JSON values and arrays for a model file. Every later release must read these keys."""
        return {
            "columns": self.names,
            "labels": self.labels,
            "views": [vars(view) for view in self.views],
            "categories": [{"column": j, "levels": levels} for j, levels in self.levels.items()],
            "text": [
                {"column": j, "words": encoder.words, "idf": encoder.idf}
                for j, encoder in self.encoders.items()
                if isinstance(encoder, Text)
            ],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        encoders: dict[int, Categories | Text] = {
            **{item["column"]: Categories(item["levels"]) for item in state["categories"]},
            **{item["column"]: Text(item["words"], item["idf"]) for item in state["text"]},
        }
        views = [ViewLayout(**view) for view in state["views"]]
        return cls(state["columns"], views, encoders, labels=state.get("labels"))


def read_views(X: Mapping[Any, Any]) -> dict[str, Columns]:
    """The views that are not None."""
    given = {str(name): view for name, view in X.items() if view is not None}
    if not given:
        raise ValueError("X holds no view.")
    if single := [name for name, view in given.items() if np.isscalar(view)]:
        raise ValueError(
            f"A dict X holds a table for each view, but {single[0]!r} is a single value. "
            "To pass one sample, use pd.DataFrame([record])."
        )
    tables = {name: Columns.of(view, may_be_1d=True) for name, view in given.items()}
    check_same_samples({n: v if hasattr(v, "shape") else tables[n] for n, v in given.items()})
    return tables


def describe_column(name: str | None, position: int, view: str | None) -> str:
    column = str(position) if name is None else repr(name)
    return column if view in (None, name) else f"{column} (view {view!r})"


def _find(names: list[str], given: dict[str, list[int]], view: ViewLayout) -> list[int]:
    if absent := [name for name in names if name not in given]:
        raise ValueError(
            f"The feature names should match those of fit, but X lacks {len(absent)} of the "
            f"{len(names)} columns of the view {view.name!r}: {listing(absent)}."
        )
    wanted = positions_by_name(names)
    if repeated := [name for name in wanted if len(given[name]) > 1 or len(wanted[name]) > 1]:
        raise ValueError(f"Several columns have the names {listing(repeated)}. Rename them.")
    return [given[name][0] for name in names]


def _is_ready(X: Any, width: int) -> bool:
    """Whether X is a float matrix that needs no more than to be cut."""
    is_matrix = type(X) is np.ndarray and X.ndim == 2 and X.shape[1] == width and len(X) > 0
    return is_matrix and X.dtype in FLOATS and not _has_infinity(X)


def _has_infinity(matrix: np.ndarray) -> bool:
    if matrix.size > 4096 and math.isfinite(np.einsum("ij->", matrix)):  # it needs no memory
        return False
    return bool(np.count_nonzero(np.isinf(matrix)))


def _warn_of_no_names(owner: str) -> None:
    warn(f"X does not have valid feature names, but {owner} was fitted with feature names")
