"""Which input columns make each view, and how a later X is matched to them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from .._common.checks import require, require_array, require_texts
from .._common.messages import listing
from .columns import ABSENT, Columns, check_same_samples
from .encoders import as_indicator
from .names import find_known, is_indicator_of, positions_by_name
from .views import is_view_dict, is_view_list

ABSENT_COLUMNS = ("error", "unknown", "zero")


@dataclass(frozen=True, eq=False)
class ViewLayout:
    name: str
    positions: np.ndarray  # its input columns, among all those of the X that `fit` saw
    source: str  # the view that the caller put them in: a text column is split off from its own


@dataclass(frozen=True, eq=False)
class Layout:
    """The D input columns of `fit`, counted across the views if X was a list or a dict.

    Attributes
    ----------
    names : list of D names
        None for a column that had no name.
    labels : list of D labels, or None if no column has one
        What a frame called a column that has no name, such as a number or a tuple, as text. Labels
        pick no column. They only show when a later frame has the same columns in another order.
    views : list of ViewLayout
    sources : dict
        The positions in each view as the caller formed it, with the columns that no view reads.
    group : int or None
        The position of `group_column`.
    ids : list of int
        The columns that are no features because they are named like ids.
    """

    names: list[str | None]
    labels: list[str | None] | None
    views: list[ViewLayout]
    sources: dict[str, np.ndarray]
    group: int | None
    ids: list[int]

    @cached_property
    def has_names(self) -> bool:
        return None not in self.names

    @cached_property
    def view_names(self) -> list[str]:
        return [view.name for view in self.views]

    @cached_property
    def view_sizes(self) -> tuple[int, ...]:
        """Each view's number of input columns."""
        return tuple(len(view.positions) for view in self.views)

    @property
    def column_names(self) -> list[str]:
        """The input columns' names, with scikit-learn's x0, x1 and so on where they had none."""
        return [f"x{j}" if name is None else name for j, name in enumerate(self.names)]

    def names_in(self, view: ViewLayout) -> list[str] | None:
        names: list[Any] = [self.names[j] for j in view.positions.tolist()]
        return None if None in names else names

    def describe(self, position: int) -> str:
        """An input column of a view, for a message."""
        view = next(view for view in self.views if position in view.positions)
        name = self.names[position]
        return describe_column(name, position, view.source if len(self.views) > 1 else None)

    def check(self) -> None:
        """Refuse what only a damaged model file can hold."""
        require_texts(self.names, "columns", or_none=True)
        if self.labels is not None:
            require_texts(self.labels, "labels", or_none=True)
            require(len(self.labels) == len(self.names), "labels")
        require_texts(self.view_names, "views", distinct=True)
        require_texts(list(self.sources), "sources")
        bounds = "iu", 0, len(self.names) - 1
        for positions in [*(view.positions for view in self.views), *self.sources.values()]:
            require_array(positions, "positions", (None,), *bounds)
            require(len(positions), "positions")
        for position in self.ids + [self.group] * (self.group is not None):
            require_array(position, "an id's position", (), *bounds)
        require(np.bincount(np.concatenate([v.positions for v in self.views])).max() == 1, "views")
        require(all(view.source in (view.name, *self.sources) for view in self.views), "source")

    def absent_names(self, X: Any) -> dict[str, list[str]]:
        """By view, for those that X holds in part."""
        return {
            view.name: list(compress(self.names_in(view) or (), table.is_absent))
            for view, table in zip(self.views, Matcher(self, "unknown").tables(X), strict=True)
            if table is not None and table.is_absent.any()
        }

    def groups_in(self, X: Any) -> np.ndarray | None:
        """The (N,) values of `group_column`. None if there is no such column, or X lacks it."""
        return None if self.group is None else self.column_in(X, self.group)

    def column_in(self, X: Any, position: int) -> np.ndarray | None:
        """The values of an input column, or None if X lacks it."""
        name, match = self.names[position], Matcher(self)
        if is_view_dict(X) or is_view_list(X):
            tables = [(t, self.sources.get(view)) for view, t in match.read_views(X).items()]
        else:
            tables = [(Columns.of(X), np.arange(len(self.names)))]
        for table, whole in tables:
            if name and table.names and name in table.names:
                return table.column(table.names.index(name))
            goes_by_position = whole is not None and (not (name and table.names) or len(whole) == 1)
            if goes_by_position and position in (held := match.held_by(table, whole)):
                return table.column(held.index(position))
        return None


@dataclass(frozen=True)
class Matcher:
    """Finds each view's input columns in X. `owner` is the estimator's name, for messages."""

    layout: Layout
    absent_columns: str = "error"
    owner: str = "the model"
    warn: Callable[[str], None] = lambda message: None
    expects_names: bool = True

    def tables(self, X: Any) -> list[Columns | None]:
        """Each view's columns in the order of fit, or None for a view that is absent."""
        if self.absent_columns not in ABSENT_COLUMNS:
            raise ValueError(
                f"absent_columns must be one of {listing(ABSENT_COLUMNS)}, got "
                f"{self.absent_columns!r}."
            )
        if is_view_dict(X) or is_view_list(X):
            given = self.read_views(X)
            tables = [self._from_views(view, given) for view in self.layout.views]
            if all(table is None for table in tables):
                raise ValueError(f"X holds none of the views {listing(self.layout.view_names)}.")
            return tables
        table = in_known_names(Columns.of(X), self.layout.names)
        if table.names and self.layout.has_names and table.names != self.layout.names:
            return self._by_name(table)
        return self._by_position(table)

    def read_views(self, X: Any) -> dict[str, Columns]:
        """The tables of a dict or a list, by the names that the model knows them by."""
        layout = self.layout
        if not is_view_dict(X):
            others = {layout.group, *layout.ids}
            with_features = [n for n, at in layout.sources.items() if {*at.tolist()} - others]
            orders = (list(layout.sources), with_features, layout.view_names)
            if not (names := next((order for order in orders if len(order) == len(X)), None)):
                raise ValueError(
                    f"X has {len(X)} views, but the model has {len(layout.views)}, of widths "
                    f"{layout.view_sizes}. Put None in the place of a view that is missing."
                )
            X = dict(zip(names, X, strict=True))
        given = read_views(X)
        if unknown := [name for name in given if name not in {*layout.sources, *layout.view_names}]:
            raise ValueError(
                f"X has the views {listing(unknown)}, but the model has "
                f"{listing(layout.view_names)}."
            )
        return given

    def held_by(self, table: Columns, whole: Any) -> list[int]:
        """Which input columns a table holds, going by its width. Empty if no reading fits.

        It may hold all of `whole`, or all but the group column, or all but that and the ids.
        """
        held = whole.tolist()
        for unneeded in ((), (self.layout.group,), self.layout.ids):
            held = [j for j in held if j not in unneeded] if unneeded else held
            if len(held) == table.shape[1]:
                return held
        return []

    def warn_of_no_names(self) -> None:
        if self.layout.has_names and self.expects_names:
            self.warn(
                f"X does not have valid feature names, but {self.owner} was fitted with feature "
                "names"
            )

    def _by_position(self, table: Columns) -> list[Columns | None]:
        layout = self.layout
        held = self.held_by(table, np.arange(len(layout.names)))
        self._refuse_other_order(table, held)
        if table.names is None:
            self.warn_of_no_names()
        elif not layout.has_names:
            self._refuse_misplaced_views(table.names, held)
        if table.names and not any(layout.names):
            self.warn(f"X has feature names, but {self.owner} was fitted without feature names")
        if not held:
            raise ValueError(
                f"X has {table.shape[1]} features, but {self.owner} is expecting "
                f"{len(layout.names)} features as input."
            )
        for j, (name, position) in enumerate(zip(table.names or (), held, strict=False)):
            if (fitted := layout.names[position]) not in (None, name):
                raise ValueError(f"Column {j} of X is {name!r}, where fit had {fitted!r}.")
        return [table.pick(np.searchsorted(held, view.positions)) for view in layout.views]

    def _by_name(self, table: Columns) -> list[Columns | None]:
        layout, given = self.layout, positions_by_name(table.names or ())
        wanted = [layout.names_in(view) or [] for view in layout.views]
        users = positions_by_name(name for names in wanted for name in names)
        if shared := [name for name, at in users.items() if len(at) > 1 and name in given]:
            raise ValueError(
                f"Several columns of fit have the names {listing(shared)}, so one frame leaves a "
                "doubt. Pass a dict of views, or all the columns in the order of fit."
            )
        absent = [not any(name in given for name in names) for names in wanted]
        tables = [
            None if is_absent and not all(absent) else self._pick(table, names, given, view)
            for view, names, is_absent in zip(layout.views, wanted, absent, strict=True)
        ]
        if any(absent):
            missing = listing(np.compress(absent, layout.view_names))
            self.warn(f"X has no column of the views {missing}, so they count as missing.")
        return tables

    def _from_views(self, view: ViewLayout, given: dict[str, Columns]) -> Columns | None:
        if (table := given.get(view.name, given.get(view.source))) is None:
            return None
        names = self.layout.names_in(view)
        if names and table.names and names != table.names:
            source = self.layout.sources.get(view.source, view.positions).tolist()
            table = in_known_names(table, [self.layout.names[j] for j in source])
        if names and table.names and names != table.names:
            if view.name != view.source and names[0] not in table.names:
                self.warn(f"X has no text column {names[0]!r}, so its view counts as missing.")
                return None
            return self._pick(table, names, positions_by_name(table.names), view)
        if table.shape[1] == len(view.positions):
            self._refuse_other_order(table, view.positions.tolist())
            return table
        if not (held := self.held_by(table, self.layout.sources[view.source])):
            raise ValueError(
                f"The view {view.name!r} has {table.shape[1]} columns, but the model's views have "
                f"widths {self.layout.view_sizes}, so {len(view.positions)} are expected."
            )
        self._refuse_other_order(table, held)
        places = {position: j for j, position in enumerate(held)}
        return table.pick([places[position] for position in view.positions.tolist()])

    def _pick(
        self, table: Columns, names: list[str], given: dict[str, list[int]], view: ViewLayout
    ) -> Columns:
        absent = [name for name in names if name not in given]
        may_be_filled = len(absent) < len(names)
        if absent and (self.absent_columns == "error" or not may_be_filled):
            advice = " Set absent_columns='unknown' to do without them, or 'zero' for counts."
            advice = advice if may_be_filled else ""
            raise ValueError(
                f"The feature names should match those of fit, but X lacks {len(absent)} of the "
                f"{len(names)} columns of the view {view.name!r}: {listing(absent)}.{advice}"
            )
        wanted = positions_by_name(names)
        if repeated := [n for n, at in wanted.items() if len(at) > 1 or len(given.get(n, ())) > 1]:
            raise ValueError(f"Several columns have the names {listing(repeated)}. Rename them.")
        return table.pick([given.get(name, [ABSENT])[0] for name in names])

    def _refuse_misplaced_views(self, names: list[str], held: list[int]) -> None:
        """A view of one nameless column may come back as a frame's column, under its own name."""
        for view in self.layout.views:
            position, *others = view.positions.tolist()
            if others or self.layout.names[position] is not None or view.name not in names:
                continue
            at = held.index(position) if held else position
            if names[at : at + 1] != [view.name]:
                raise ValueError(
                    f"X must have the view {view.name!r} as its column {at}, since fit saw no "
                    "name for that column. Reorder the columns, or pass a dict of views."
                )

    def _refuse_other_order(self, table: Columns, positions: Sequence[int]) -> None:
        """For a table that is matched to these input columns by position."""
        if self.layout.labels and table.labels:
            fitted = [self.layout.labels[j] for j in positions]
            if fitted != table.labels and set(fitted) == set(table.labels):
                raise ValueError(
                    f"X has the columns of fit in another order: {listing(table.labels)}, where "
                    f"fit had {listing(fitted)}. Reorder them. Only columns whose names are "
                    "strings are matched by name."
                )


def in_known_names(table: Columns, known: Sequence[str | None]) -> Columns:
    """With the model's spelling of each name, and the indicators that a version 1 model needs."""
    if not table.names or table.names == known:
        return table
    stands_for: dict[int, list[str]] = {}
    for name, positions in find_known(filter(None, known), table.names).items():
        for j in positions:
            stands_for.setdefault(j, []).append(name)
    pairs = [(j, new) for j, old in enumerate(table.names) for new in stands_for.get(j, [old])]
    names, indicators = [name for _, name in pairs], {}
    for at, (j, name) in enumerate(pairs):
        if is_indicator_of(name, table.names[j]):
            level, levels = name.partition("=")[2], {n.partition("=")[2] for n in stands_for[j]}
            indicators[at] = as_indicator(table.column(j), level, levels, repr(table.names[j]))
    if not indicators:
        return table if names == table.names else table.renamed(names)
    wider = table.pick([j for j, _ in pairs])
    return replace(wider, names=names, cells=wider.cells | indicators, given=None, places=None)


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
