"""Learn a schema from the training rows and the estimator's parameters."""

from dataclasses import replace
from itertools import repeat
from numbers import Integral
from typing import Any

import numpy as np

from .._common.messages import listing, warn
from .columns import Columns
from .encoders import Categories, Text, holds_categories, holds_dates
from .layout import ViewLayout, describe_column, read_views
from .names import is_id_name, key, made_distinct, named_selectors, select, view_name
from .schema import Schema
from .suspects import warn_of_times
from .views import Views, is_view_dict, is_view_list, spans

_FEW_ROWS = 20  # in fewer, a category may well have a value per row


class _Input:
    """The columns of X, numbered across its tables, and the views that the caller put them in."""

    def __init__(self, X: Any, view_sizes: Any, views: Any, group_column: Any) -> None:
        if views is not None and view_sizes is not None:
            raise ValueError("Give views or view_sizes, not both.")
        self.is_one_table = not (is_view_dict(X) or is_view_list(X))
        tables = {"view0": Columns.of(X)} if self.is_one_table else _read_given_views(X, views)
        self.tables = list(tables.values())
        widths = [table.shape[1] for table in self.tables]
        self.starts = np.cumsum([0, *widths])
        self.names: list[Any] = []
        self.labels: list[Any] = []
        for table in self.tables:
            self.names += table.names or repeat(None, table.shape[1])
            self.labels += table.labels or repeat(None, table.shape[1])
        self.views = {
            name: np.arange(span.start, span.stop)
            for name, span in zip(tables, spans(widths), strict=True)
        }
        self.group = self._select_group(group_column)
        named_like_ids = (j for j, name in enumerate(self.names) if name and is_id_name(name))
        self.ids = [j for j in named_like_ids if j != self.group]
        if views is not None:
            self.views = self._select_views(views)
        elif view_sizes is not None:
            self.views = self._cut_views(view_sizes)

    def select(self, selector: Any, argument: str) -> list[int]:
        """A view of one column can be picked by its own name too."""
        if selector is None or (np.ndim(selector) == 1 and not len(selector)):
            return []
        names = [str(j) if name is None else name for j, name in enumerate(self.names)]
        aliases = {}
        if not self.is_one_table:
            aliases = {name: int(at[0]) for name, at in self.views.items() if len(at) == 1}
            aliases = {name: j for name, j in aliases.items() if name not in names}
        items = [aliases.get(i, i) if isinstance(i, str) else i for i in _items_of(selector)]
        try:
            return select(names, items)
        except ValueError as error:
            raise ValueError(f"{argument}: {error}") from error

    def locate(self, position: int) -> tuple[Columns, int]:
        """The table that holds an input column, and the column's place in it."""
        which = int(np.searchsorted(self.starts, position, side="right")) - 1
        return self.tables[which], int(position - self.starts[which])

    def non_numeric(self) -> set[int]:
        pairs = zip(self.starts.tolist(), self.tables, strict=False)
        return {start + j for start, table in pairs for j in table.cells}

    def _select_group(self, group_column: Any) -> int | None:
        if group_column is None:
            return None
        if len(found := self.select(group_column, "group_column")) != 1:
            raise ValueError(f"group_column must pick one column, but picks {len(found)}.")
        if self.names[found[0]] is None and group_column in self.views:
            self.names[found[0]] = group_column
        return found[0]

    def _cut_views(self, view_sizes: Any) -> dict[str, np.ndarray]:
        """The sizes may count the group column or not. A size of -1 does not."""
        sizes = list(view_sizes) if np.iterable(view_sizes) else []
        is_valid = all(isinstance(n, Integral) and (int(n) > 0 or n == -1) for n in sizes)
        if not sizes or not is_valid or sizes.count(-1) > 1:
            raise ValueError(
                f"view_sizes must list positive integers, and at most one -1, got {view_sizes!r}."
            )
        stated, total = sum(int(size) for size in sizes if size != -1), len(self.names)
        counted = np.arange(total)
        if self.is_one_table and self.group is not None and stated < total:
            counted = np.delete(counted, self.group)
        resolved = [len(counted) - stated if size == -1 else int(size) for size in sizes]
        if not self.is_one_table:
            if resolved != (widths := [table.shape[1] for table in self.tables]):
                raise ValueError(
                    f"The views have widths {tuple(widths)}, but {tuple(sizes)} is expected."
                )
            return self.views
        if sum(resolved) != len(counted) or min(resolved) < 1:
            raise ValueError(
                f"view_sizes={tuple(sizes)} adds up to {'more than ' * (-1 in sizes)}{stated}, "
                f"but X has {total} features."
            )
        return {f"view{i}": counted[span] for i, span in enumerate(spans(resolved))}

    def _select_views(self, views: Any) -> dict[str, np.ndarray]:
        places = named_selectors(views)
        # A name or a position makes an id a feature. A pattern or a slice that covers it does not.
        items = [item for _, selector in places for item in _items_of(selector)] if self.ids else []
        named = {key(i) if isinstance(i, str) else i for i in items if np.isscalar(i)}
        self.ids = [j for j in self.ids if not named & {j, j - len(self.names), key(self.names[j])}]
        chosen = [self.select(selector, "views") for _, selector in places]
        if not chosen or not all(chosen):
            raise ValueError(f"views must give each view at least one column, got {views!r}.")
        if len(repeated := np.flatnonzero(np.bincount(np.concatenate(chosen)) > 1)):
            names = listing(self.names[j] or j for j in repeated)
            raise ValueError(f"views puts the columns {names} in more than one view.")
        given = made_distinct(str(view_name(i, *place)) for i, place in enumerate(places))
        return dict(zip(given, map(np.array, chosen), strict=True))


def fit_schema(
    X: Any,
    *,
    view_sizes: Any = None,
    views: Any = None,
    categorical: Any = "auto",
    text: Any = None,
    group_column: Any = None,
) -> tuple[Schema, Views]:
    """The schema of X, and X encoded by it. The options are the estimators' own."""
    given = _Input(X, view_sizes, views, group_column)
    is_auto = isinstance(categorical, str) and categorical == "auto"
    categories = set(given.select(None if is_auto else categorical, "categorical"))
    texts = given.select(text, "text")
    if both := categories.intersection(texts):
        names = listing(given.names[j] or j for j in both)
        raise ValueError(f"The columns {names} are in both categorical and text.")
    ids = [j for j in given.ids if j not in categories and j not in texts]
    layouts = _without(_split_off_text(given, texts), [*ids, given.group], given)

    encoders: dict[int, Categories | Text] = {}
    dates = []
    special = sorted({*texts, *categories, *given.non_numeric()})
    for view in layouts if special else ():
        for position in np.intersect1d(view.positions, special).tolist():
            table, j = given.locate(position)
            source = view.source if len(layouts) > 1 else None
            cells = table.column(j)
            column = describe_column(given.names[position], position, source)
            if position in texts:
                encoders[position] = Text.fit(cells, column)
            elif position in categories or table.is_declared_category(j):
                encoders[position] = Categories.fit(cells, column)
            else:
                if guessed := _guess_encoder(cells, column):
                    encoders[position] = guessed
                dates += [position] * holds_dates(cells)

    labels = given.labels if any(given.labels) else None
    schema = Schema(given.names, labels, layouts, given.views, given.group, ids, encoders)
    tables = []
    for view in layouts:
        table, j = given.locate(view.positions[0])
        tables.append(table.pick(view.positions - (view.positions[0] - j)))
    encoded = schema.encode(tables)
    warn_of_times(schema, encoded, dates)
    return schema, encoded


def _items_of(selector: Any) -> list[Any]:
    return list(selector) if np.ndim(selector) == 1 else [selector]


def _guess_encoder(cells: np.ndarray, column: str) -> Categories | None:
    """None for a column that converts to numbers."""
    if not holds_categories(cells, column):
        return None
    categories = Categories.fit(cells, column)
    if len(categories.levels) > max(_FEW_ROWS, len(cells) / 2) and not holds_dates(cells):
        warn(
            f"The column {column} has {len(categories.levels)} different values in {len(cells)} "
            "rows, and each counts as a category. Leave it out if it is an id, or name it in text=."
        )
    return categories


def _without(views: list[ViewLayout], others: list[Any], given: _Input) -> list[ViewLayout]:
    """The views without the columns that are no features."""
    if not (others := [j for j in others if j is not None]):
        return views
    cut = [
        replace(view, positions=view.positions[~np.isin(view.positions, others)]) for view in views
    ]
    if not (kept := [view for view in cut if len(view.positions)]):
        names = listing(given.names[j] or j for j in others)
        raise ValueError(f"The views hold no feature, since {names} only name the rows.")
    return kept


def _split_off_text(given: _Input, texts: list[int]) -> list[ViewLayout]:
    """Each text column becomes a view, which follows the view that held it."""
    parts: list[tuple[str, np.ndarray, str | None]] = []

    def own_view(position: int, source: str | None) -> tuple[str, np.ndarray, str | None]:
        return given.names[position] or f"text{position}", np.array([position]), source

    for name, positions in given.views.items():
        is_text = np.isin(positions, texts) if texts else np.zeros(len(positions), dtype=bool)
        if len(positions) == 1 or not is_text.any():
            parts.append((name, positions, name))
            continue
        if not given.is_one_table and given.names[positions[0]] is None:
            raise ValueError(f"The view {name!r} has no column names: pass its text as a view.")
        parts += [(name, positions[~is_text], name)] * (not is_text.all())
        parts += [own_view(position, name) for position in positions[is_text]]
    used = np.concatenate(list(given.views.values()))
    parts += [own_view(position, None) for position in texts if position not in used]

    # The caller's names stand, and a text column that shares one of them is numbered.
    split_off = [name for name, _, source in parts if name != source]
    spare = iter(made_distinct([*given.views, *split_off])[len(given.views) :])
    named = [(name if name == source else next(spare), at, source) for name, at, source in parts]
    return [ViewLayout(name, at, source or name) for name, at, source in named]


def _read_given_views(X: Any, views: Any) -> dict[str, Columns]:
    if views is not None:
        raise ValueError(
            "views picks the columns of one frame or matrix, but X is a list or a dict of views "
            "already. Leave views out; a dict's keys name the views."
        )
    if not is_view_dict(X):
        if any(view is None for view in X):
            raise ValueError("fit needs every view of a list, but one of them is None.")
        return read_views({f"view{i}": view for i, view in enumerate(X)})
    if absent := [name for name, view in X.items() if view is None]:
        warn(f"The views {listing(absent)} are None, so the model is fitted without them.")
    return read_views(X)
