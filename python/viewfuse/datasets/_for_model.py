"""Read files so that their columns line up with those that a model was fitted on."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from .._messages import listing, warn
from .._names import ViewSelectors, key
from ._dataset import Dataset, cut_views
from ._files import naming
from ._hints import Hints, Labels
from ._join import order_labels
from ._load import join_checked, one_hot_to_classes, parse_all, read_all, share_hints
from ._tables._layout import assemble, id_and_labels
from ._tables._table import AS_WRITTEN, BLANKS, Feature, Table


def load_for_model(
    *paths: str | PathLike[str],
    view_sizes: Sequence[int],
    view_names: list[str] | None = None,
    feature_names: list[list[str]] | None = None,
    label_names: list[str] | None = None,
    words: Collection[str] = (),
    needs_names: bool = False,
    multilabel: bool = False,
    with_labels: bool = False,
    views: ViewSelectors = None,
    labels: Labels = None,
    id_column: str | int | None = None,
) -> Dataset:
    """Like `load`, but the views come out with the model's widths, order and columns.

    It takes paths, not a Dataset, because what the model knows settles what `load` must guess.
    Columns are matched by name where both sides have names, and otherwise by position. A view
    none of whose names is in the files is left out, with a warning.

    Parameters
    ----------
    view_sizes, view_names, feature_names, label_names
        Those of the model, in input columns.
    words : names
        The columns that the model reads as categories or text.
    needs_names : bool
        Whether the model's views are not simply its columns in order.
    multilabel : bool
        Whether the model's `y` was a matrix. If so, a single label per row stays a matrix.
    with_labels : bool
        Whether the caller needs `y`. It is still None if the files have none.
    views, labels, id_column
        As in `load`. `views` is not needed, and not used, where columns are matched by name.
    """
    hints = Hints.from_options(views, labels, view_sizes, id_column)
    files, sources = parse_all(paths, hints)
    tables = [source for source in sources if isinstance(source, Table) and source.has_header]
    if feature_names and len(tables) == len(sources):
        hints = replace(hints, views=None, labels=hints.labels if with_labels else False)
        names = view_names or [f"view{i}" for i in range(len(feature_names))]
        shared = share_hints(sources, hints)
        data = _read_by_name(files, tables, shared, names, feature_names, label_names, set(words))
    elif needs_names:
        raise ValueError(
            "The model picked its columns with views or text, so it and the files must name them."
        )
    else:
        shared = share_hints(sources, hints)
        for i, (file, source) in enumerate(zip(files, sources, strict=True)):
            if isinstance(source, Table):
                with naming(file):
                    shared[i] = _settle_by_width(source, shared[i], with_labels)
            elif not with_labels and shared[i].labels is None:
                shared[i] = replace(shared[i], labels=False)
        data = read_all(files, sources, shared)
        data = data if words else replace(data, word_columns=None)
        data = cut_views(_order_views(data, view_names), view_sizes)
        data = replace(data, view_names=view_names or data.view_names, feature_names=None)
    if not with_labels:
        return replace(data, y=None, label_names=None)
    if not multilabel:
        return one_hot_to_classes(data)
    data = order_labels(data, label_names)
    found = data.label_names
    if found and label_names and list(map(key, found)) != list(map(key, label_names)):
        raise ValueError(
            f"Found the labels {listing(found)}; the model has {listing(label_names)}."
        )
    return data


def _read_by_name(
    files: list[Path],
    tables: list[Table],
    hints: list[Hints],
    view_names: list[str],
    feature_names: list[list[str]],
    label_names: list[str] | None,
    words: set[str],
) -> Dataset:
    owned = _assign_views(files, tables, view_names, feature_names, words)
    parts = []
    for file, table, file_hints, views in zip(files, tables, hints, owned, strict=True):
        taken = {j for features in views.values() for j, _ in features}
        known, absent = _match(table, label_names or [], taken)
        if file_hints.labels is None and known and not absent:
            file_hints = replace(file_hints, labels=[j for j, _ in known])
        with naming(file):
            id_at, labels = id_and_labels(table, file_hints, taken, guess=not label_names)
            names = [str(i) for i in views]
            wanted = [] if file_hints.labels is False else labels
            parts.append(assemble(table, list(views.values()), names, id_at, wanted))
    data = join_checked(files, tables, parts, by_id=hints[0].id_column is not None)
    found = sorted(view for views in owned for view in views)
    data = _order_views(data, list(map(str, found)))
    wanted_names = [feature_names[view] for view in found]  # the files may spell them otherwise
    return replace(
        data,
        view_names=[view_names[view] for view in found],
        feature_names=[[name for name in names if name not in words] for names in wanted_names],
        word_columns=[
            {j: c._replace(name=names[j]) for j, c in data._words(i).items() if not c.levels}
            for i, names in enumerate(wanted_names)
        ],
    )


def _assign_views(
    files: list[Path],
    tables: list[Table],
    view_names: list[str],
    feature_names: list[list[str]],
    words: set[str],
) -> list[dict[int, list[Feature]]]:
    """For each file, the features of the views that it supplies."""
    owned: list[dict[int, list[Feature]]] = [{} for _ in tables]
    lacking = [
        view
        for view, names in enumerate(feature_names)
        if not any(_match(table, names, set(), words)[0] for table in tables)
    ]
    if len(lacking) == len(feature_names):
        lacking = []
    elif lacking:
        missing = listing(view_names[view] for view in lacking)
        warn(f"No file has a column of the views {missing}, so they count as missing.")
    # Files may share column names, so the widest view chooses first.
    for view in sorted(range(len(feature_names)), key=lambda v: -len(feature_names[v])):
        if view in lacking:
            continue
        offers = []
        for i, table in enumerate(tables):
            taken = {j for features in owned[i].values() for j, _ in features}
            features, absent = _match(table, feature_names[view], taken, words)
            other_name = files[i].name.split(".")[0] != view_names[view]
            offers.append((len(absent), other_name, i, features, absent))
        _, _, i, features, absent = min(offers)
        if absent:
            raise ValueError(
                f"{files[i].name} lacks {len(absent)} of the {len(feature_names[view])} columns of "
                f"the model's view {view_names[view]!r}: {listing(absent)}."
            )
        owned[i][view] = features
    return owned


def _match(
    table: Table, names: list[str], taken: set[int], words: Collection[str] = ()
) -> tuple[list[Feature], list[str]]:
    """The features with these names, and the names that are absent.

    A model from a version 1 file knows a nominal column by its indicators, such as ``sky=sunny``.
    """
    exact: dict[str, list[int]] = defaultdict(list)
    loose: dict[str, list[int]] = defaultdict(list)
    for j, name in enumerate(table.names):
        if j not in taken:
            exact[name].append(j)
            loose[key(name)].append(j)
    wanted = set(names)
    features: list[Feature] = []
    absent = []
    for name in names:
        alike = [j for j in loose[key(name)] if table.names[j] not in wanted]
        indicators = [
            (j, name[at + 1 :])
            for at, character in enumerate(name)
            if character == "="
            for j in loose[key(name[:at])]
        ]
        value = AS_WRITTEN if name in words else None
        if exact[name]:  # a name that repeats takes its columns in order
            features.append((exact[name].pop(0), value))
        elif len(alike) == 1:
            features.append((alike[0], value))
            loose[key(name)].remove(alike[0])
        elif len(indicators) == 1:
            features += indicators
        else:
            absent.append(name)
    _check_nominal_values(table, features)
    return features, absent


def _check_nominal_values(table: Table, features: list[Feature]) -> None:
    known = defaultdict(set)
    for j, value in features:
        if value:
            known[j].add(value)
    for j, values in known.items():
        unseen = set(table.written(j)) - values - BLANKS
        is_misspelt = not {*map(key, unseen)}.isdisjoint(map(key, values))
        if is_misspelt or len(unseen) > (len(values) == 1):  # one indicator stands for two values
            raise ValueError(
                f"The column {table.names[j]!r} holds {listing(sorted(unseen))}, but the model "
                f"knows it by {listing(sorted(values))}."
            )


def _settle_by_width(table: Table, hints: Hints, with_labels: bool) -> Hints:
    """Where no numeric column is to spare, none is a label, whatever the last one looks like."""
    if hints.views is not None or hints.labels is not None or not hints.view_sizes:
        return hints
    id_at, stated = id_and_labels(table, hints, (), guess=False)
    numeric = [j for j in range(len(table.names)) if j not in table.text and j not in stated]
    choices = [[j for j in numeric if j != id_at]]
    if hints.id_column is None and not table.has_header:
        choices.append(numeric)  # the first column may only look like an id
    for columns in choices:
        if len(table.features_of(columns)) == sum(hints.view_sizes):
            labels: Labels = (stated or None) if with_labels else False  # None may find text
            return replace(hints, views=[(None, columns)], labels=labels)
    return hints


def _order_views(data: Dataset, names: list[str] | None) -> Dataset:
    if not names or sorted(set(names)) != sorted(data.view_names):
        return data
    order = [data.view_names.index(name) for name in names]
    views, words = [data.views[i] for i in order], list(map(data._words, order))
    return replace(data, views=views, view_names=names, feature_names=None, word_columns=words)
