"""Read new files so that their views pair up with those of earlier ones."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, TypeAlias

import numpy as np

from .._common.messages import listing, warn
from .._data.columns import Columns
from .._data.names import find_known, is_indicator_of
from ._dataset import Dataset, View, cut_views
from ._join import join, name_parts, order_labels
from ._limits import reading
from ._load import one_hot_to_classes, read_each, suspecting_features_in_rows
from ._options import Options, as_list
from ._sources import Source, open_sources, share_views
from ._tables._roles import assemble, find_roles, select_labels, words_of
from ._tables._table import Table

# A file's views, and for each of their columns, the known names that it stands for.
Owned: TypeAlias = dict[str, dict[int, list[str]]]


def load_matching(
    *paths: str | PathLike[str],
    columns: Mapping[str, Sequence[str]] | None = None,
    widths: Mapping[str, int] | None = None,
    label_sets: Sequence[str] | None = None,
    with_labels: bool = True,
    usual: Mapping[str, Any] | None = None,
    **options: Any,
) -> Dataset:
    """Like `load`, but find views that are known already, such as those of a fitted model.

    Files are paired with views by their columns or else by their widths, and by their own names
    where several fit. A view that no file holds is left out, with a warning. A frame holds those of
    its view's columns that the file has, under the file's names, and the estimator matches them.

    Parameters
    ----------
    columns : dict, optional
        Each view's column names. Case, spaces and underscores may differ in the files.
    widths : dict, optional
        Each view's width, for files that are to be matched by position.
    label_sets : list of str, optional
        The names of the labels, if `y` is to be a matrix. Empty if they have none.
    with_labels : bool
        Without labels, the rows are to be answered, so a blank row is kept.
    usual : dict, optional
        Values of `labels`, `id_column`, `group_column` and `sep` for the files that they fit.
    **options
        As in `load`. `views` is not used where columns are matched by name.

    Returns
    -------
    Dataset
    """
    usual = {name: v for name, v in (usual or {}).items() if options.get(name) is None}
    given = Options.of(
        **options,
        view_sizes=list(widths.values()) if widths else None,
        usual_sep=usual.get("sep"),
        known_columns=[name for names in (columns or {}).values() for name in names],
        known_labels=label_sets,
    )
    sources = open_sources(paths, given)
    tables = [source.table for source in sources]
    # A bare column of labels may lie beside tables that name their columns.
    may_be_named = all(t is not None and (t.has_header or len(t.names) <= 1) for t in tables)
    with suspecting_features_in_rows(sources):
        if columns and may_be_named and any(t.has_header for t in tables if t is not None):
            names = list(columns)
            owned = zip(sources, _pair_by_columns(sources, columns), strict=True)
            parts = [_read_by_name(s, own, usual, with_labels, len(sources)) for s, own in owned]
            data = join(sources, parts, keep_blank_rows=not with_labels)
        elif widths:
            names = list(widths)
            share_views(sources, given)
            for source in sources:
                _settle_by_width(source, list(widths.values()), usual, with_labels, len(sources))
            data = join(sources, read_each(sources), keep_blank_rows=not with_labels)
            data = _pair_by_widths(data, widths, are_files=len(sources) > 1)
        else:
            raise ValueError(
                "The views= of fit picked columns by name or from the end, so the model and the "
                "files must name them. Or pick the columns of these files with views=."
            )
    if absent := [name for name in names if name not in data.view_names]:
        warn(f"No file has a column of the views {listing(absent)}, so they count as missing.")
    data = replace(data, parts=sorted(data.parts, key=lambda view: names.index(view.name)))
    if not with_labels:
        return replace(data, y=None, label_names=None)
    if label_sets is None:
        return one_hot_to_classes(data)
    data = order_labels(data, list(label_sets))
    if label_sets and (found := data.label_names) and found != list(label_sets):
        raise ValueError(f"Found the labels {listing(found)}; the model has {listing(label_sets)}.")
    return data


def _apply_usual(
    source: Source, usual: Mapping[str, Any], features: Collection[int], n_sources: int
) -> None:
    """An option fits a file that has such a column, unless that is one of the `features`."""
    table = source.table

    def fits(selector: Any) -> bool:
        if selector is False or not source.has(selector, select_labels):
            return selector is False
        return table is None or set(features).isdisjoint(select_labels(table, selector))

    for name in ("labels", "group_column"):
        if name in usual and getattr(source.options, name) is None and fits(usual[name]):
            source.tell(**{name: usual[name]})
    ids = as_list(usual.get("id_column", []))
    if n_sources == 1 or (table is not None and table.declared_id is not None):
        ids = list(filter(fits, ids)) or ids * (n_sources > 1)
    if table is not None and not table.has_header and n_sources == 1:  # a position may be a measure
        ids = [i for i in ids for j in table.select(i)[:1] if j in table.text or table.is_whole(j)]
    source.tell(id_column=ids or source.options.id_column)


def _pair(
    wanted: Mapping[str, Sequence[str]], offered: list[dict[str, list[int]]], files: Sequence[str]
) -> list[Owned]:
    """Give each view to the file that is named after it, or else to the one that has most of it.

    `offered` has each file's columns by name, and loses those that are taken.
    """
    owned: list[Owned] = [{} for _ in files]
    namesakes = _namesakes(list(wanted), files)
    users = Counter(name for names in wanted.values() for name in set(names))

    def shares(view: str) -> dict[int, float]:
        found = (np.mean([bool(free.get(name)) for name in wanted[view]]) for free in offered)
        return {i: float(share) for i, share in enumerate(found) if share}

    def precedence(view: str) -> tuple[bool, float, int]:
        found = shares(view)
        return namesakes.get(view) not in found, -max(found.values(), default=0), -len(wanted[view])

    unnamed: set[frozenset[str]] = set()  # the columns of the views that no file is named after
    for view in sorted(wanted, key=precedence):
        found = shares(view)
        best = [i for i in found if found[i] == max(found.values())]
        if namesakes.get(view) in found:
            best = [namesakes[view]]
        elif len(best) > 1 or (not best and frozenset(wanted[view]) in unnamed):
            alike = listing(name for name in wanted if {*wanted[name]} == {*wanted[view]})
            raise ValueError(
                f"It is unclear which file holds which of the model's views {alike}, since the "
                "columns fit more than one. Put each view's name in the name of its file."
            )
        elif best:
            unnamed.add(frozenset(wanted[view]))
        for i in best:
            taken = owned[i][view] = {}
            for name, count in Counter(wanted[view]).items():
                places = offered[i].get(name, [])
                count = count if users[name] > 1 else len(places)
                for j in places[:count]:
                    taken.setdefault(j, []).append(name)
                del places[:count]
    return owned


def _pair_by_columns(sources: list[Source], columns: Mapping[str, Sequence[str]]) -> list[Owned]:
    tables = {i: s.table for i, s in enumerate(sources) if s.table and s.options.views != []}
    tables = {i: table for i, table in tables.items() if table.has_header}
    files = [source.name for source in sources]
    known = [name for names in columns.values() for name in names]
    offered = [find_known(known, tables[i].names) if i in tables else {} for i in range(len(files))]
    owned, namesakes = _pair(columns, offered, files), _namesakes(list(columns), files)
    in_vain = [view for view, i in namesakes.items() if i in tables and not owned[i]]
    if in_vain := in_vain if any(owned) else list(columns):
        raise ValueError(
            f"Found none of the model's columns {listing(n for v in in_vain for n in columns[v])}. "
            "If a file has them in its rows, name it with transpose=."
        )
    return owned


def _read_by_name(
    source: Source, owned: Owned, usual: Mapping[str, Any], with_labels: bool, n_sources: int
) -> Dataset:
    table, features = source.content, {j for found in owned.values() for j in found}
    assert isinstance(table, Table)
    _apply_usual(source, usual, features, n_sources)
    if not with_labels:
        source.tell(labels=False)
    cells = (cell for j in table.text - features for cell in table.written(j))
    lists_labels = any(name in cell for cell in set(cells) for name in source.options.known_labels)
    guess = "labels" not in usual or not table.has_header or lists_labels
    with reading(source.file):
        kept = words_of(table, source.options)
        views = [_view(table, name, found, kept) for name, found in owned.items()]
        roles = find_roles(table, source.options, features, guess=guess)
        return assemble(table, views, features, roles, source.options)


def _view(table: Table, name: str, found: dict[int, list[str]], kept: set[int]) -> View:
    """In the model's order, unless columns share a name and only the file's order parts them."""
    has_namesakes = len({known[0] for known in found.values()}) < len(found)
    indicated = {j for j, known in found.items() if is_indicator_of(known[0], table.names[j])}
    return table.view(name, sorted(found) if has_namesakes else list(found), kept | indicated)


def _settle_by_width(
    source: Source, sizes: list[int], usual: Mapping[str, Any], with_labels: bool, n_sources: int
) -> None:
    """Where no column is to spare, none is a label or an id, whatever it looks like."""
    table, features = source.table, set[int]()
    if table is not None and source.options.views is not None:
        features = {j for _, selector in source.options.views for j in table.select(selector)}
    elif table is not None and table.holds == "anything" and source.options.named_labels is None:
        every, as_given = list(range(len(table.names))), source.options
        _apply_usual(source, {**usual, "labels": False}, (), n_sources)
        with reading(source.file):
            roles = find_roles(table, source.options, (), guess=False)
        rest = [j for j in every if j not in (roles.id, roles.group, *roles.labels)]
        choices = [rest, [j for j in rest if j not in table.text]]
        choices += [every] * (not table.has_header and not as_given.id_column)
        fitting = [c for c in choices if len(c) in ([sum(sizes)] if n_sources == 1 else sizes)]
        source.options = as_given
        if fitting and not (n_sources > len(sizes) and len(rest) == 1):  # a file of labels
            source.tell(views=[(source.name, fitting[0])])
            features = set(fitting[0])
    _apply_usual(source, usual, features, n_sources)
    if not with_labels and source.options.labels is None and (features or table is None):
        source.tell(labels=False)


def _pair_by_widths(data: Dataset, widths: Mapping[str, int], *, are_files: bool) -> Dataset:
    """Match views whose columns have no names: by their own names, by width, or within a file."""
    parts, sizes = data.parts, list(widths.values())
    found = [part.table.shape[1] for part in parts]
    if sum(found) != sum(sizes) == sum(data.view_sizes):  # the model was fitted on indicators
        parts, found = [View(p.name, Columns(p.matrix())) for p in parts], list(data.view_sizes)
    namesakes = _namesakes(list(widths), data.view_names)
    are_named = sum(found[i] == widths[view] for view, i in namesakes.items()) == len(parts)
    # A lone table of another width is more likely a mistake than one of the views.
    if are_named or (are_files and Counter(found) <= Counter(sizes)):
        wanted = {view: [str(width)] for view, width in widths.items()}
        owned = _pair(wanted, [{str(width): [0]} for width in found], data.view_names)
        names = [view for views in owned for view in views]
    else:
        parts, names = cut_views(replace(data, parts=parts), sizes).parts, list(widths)
    named = [
        View(n, replace(p.table, names=None), p.levels) for n, p in zip(names, parts, strict=True)
    ]
    return replace(data, parts=named)


def _namesakes(views: Sequence[str], files: Sequence[str]) -> dict[str, int]:
    """Each view's file, where the names leave no doubt: ``rna_train`` goes with ``test_rna``."""
    parts = {view: set(name_parts(view)) for view in views}
    shared = set.intersection(*parts.values()) if len(parts) > 1 else set()
    pairs = [(view, i) for view in views for i, file in enumerate(files) if view == file]
    pairs += [
        (view, i)
        for view, own in parts.items()
        for i, file in enumerate(files)
        if view not in files and file not in views and set() < own - shared <= set(name_parts(file))
    ]
    per_view, per_file = Counter(view for view, _ in pairs), Counter(i for _, i in pairs)
    return {view: i for view, i in pairs if per_view[view] == per_file[i] == 1}
