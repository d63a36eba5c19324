"""Read files so that their columns line up with those that a model was fitted on."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from os import PathLike
from typing import Any

from .._common.messages import listing, warn
from .._data.names import key
from ._dataset import Dataset, changed, cut_views, stored_views
from ._files import naming
from ._hints import Hints, Labels
from ._join import name_parts, order_labels
from ._load import join_views, one_hot_to_classes, read_each, suspecting_features_in_rows
from ._sources import Source, open_sources
from ._tables._layout import assemble, find_roles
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
    **options: Any,
) -> Dataset:
    """Like `load`, but the views come out with the model's widths, order and columns.

    It takes paths, not a Dataset, because what the model knows settles what `load` must guess.
    Columns are matched by name where both sides have names, and otherwise by position. A view
    that no file holds is left out, with a warning.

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
        Whether the caller needs `y`. It is still None if the files have none. Without it, the
        rows are to be answered, so a blank row is kept.
    **options
        As in `load`. `views` is not needed, and not used, where columns are matched by name.
    """
    hints = Hints.from_options(
        view_sizes=view_sizes,
        model_features=[name for names in feature_names or () for name in names],
        model_labels=(label_names or ()) if multilabel else (),
        **options,
    )
    names = view_names or [f"view{i}" for i in range(len(view_sizes))]
    sources = open_sources(paths, hints, lambda s: bool(feature_names) and _have_names(s))
    with suspecting_features_in_rows(sources):
        if feature_names and _have_names(sources):
            owned = _assign_views(sources, names, feature_names, set(words))
            parts = [
                _read_by_name(source, views, label_names or [], multilabel, with_labels)
                for source, views in zip(sources, owned, strict=True)
            ]
            data = join_views(sources, parts, keep_blank_rows=not with_labels)
            data = _in_the_models_terms(data, names, feature_names, words)
        elif needs_names:
            raise ValueError(
                "The model picked its columns with views or text, so it and the files must name "
                "them."
            )
        else:
            for source in sources:
                _settle_by_width(source, view_sizes, len(sources), with_labels)
            data = join_views(sources, read_each(sources), keep_blank_rows=not with_labels)
            data = data if words else changed(data, word_columns=None)
            data = _pair_unnamed_views(data, names, view_sizes, len(sources) > 1)
    if absent := [name for name in names if name not in data.view_names]:
        warn(f"No file has a column of the views {listing(absent)}, so they count as missing.")
    if not with_labels:
        return changed(data, y=None, label_names=None)
    if not multilabel:
        return one_hot_to_classes(data)
    data = order_labels(data, label_names)
    found = data.label_names
    if found and label_names and list(map(key, found)) != list(map(key, label_names)):
        raise ValueError(
            f"Found the labels {listing(found)}; the model has {listing(label_names)}."
        )
    return data


def _have_names(sources: list[Source]) -> bool:
    """A bare column of labels may lie beside tables that name their columns."""
    tables = [source.table for source in sources]
    may_be_named = all(t is not None and (t.has_header or len(t.names) <= 1) for t in tables)
    return may_be_named and any(table.has_header for table in filter(None, tables))


def _read_by_name(
    source: Source,
    views: dict[int, list[Feature]],
    label_names: list[str],
    multilabel: bool,
    with_labels: bool,
) -> Dataset:
    table, taken = source.content, {j for features in views.values() for j, _ in features}
    assert isinstance(table, Table)
    known, absent = _match(table, label_names, taken)
    if not with_labels:
        source.tell(labels=False)
    elif source.hints.labels is None and known and not absent:
        source.tell(labels=[j for j, _ in known])
    guess = not label_names or not table.has_header
    if multilabel and with_labels and not known:  # a column of text may list the labels
        cells = {cell for j in table.text - taken for cell in table.written(j)}
        guess |= any(name in cell for cell in cells for name in label_names)
    with naming(source.path):
        roles = find_roles(table, source.name, source.hints, taken, guess=guess)
        return assemble(table, list(views.values()), list(map(str, views)), roles, source.hints)


def _in_the_models_terms(
    data: Dataset, view_names: list[str], feature_names: list[list[str]], words: Collection[str]
) -> Dataset:
    """The views come named by their positions in the model, and with the files' spellings."""
    data = _arranged(data, {int(name): i for i, name in enumerate(data.view_names)}, view_names)
    wanted = [feature_names[view_names.index(name)] for name in data.view_names]
    return changed(
        data,
        feature_names=[[name for name in names if name not in words] for names in wanted],
        word_columns=[
            {j: c._replace(name=names[j]) for j, c in data._words(i).items() if not c.levels}
            for i, names in enumerate(wanted)
        ],
    )


def _assign_views(
    sources: list[Source], view_names: list[str], feature_names: list[list[str]], words: set[str]
) -> list[dict[int, list[Feature]]]:
    """For each table, the features of the views that it supplies."""
    tables = [source.table for source in sources if source.table is not None]
    owned: list[dict[int, list[Feature]]] = [{} for _ in tables]
    namesakes = _namesakes(view_names, [source.name for source in sources])

    def offers(view: int) -> list[tuple[list[Feature], list[str]]]:
        taken = ({j for features in views.values() for j, _ in features} for views in owned)
        return [
            _match(table, feature_names[view], columns, words)
            if table.has_header and source.hints.views != []
            else ([], feature_names[view])
            for source, table, columns in zip(sources, tables, taken, strict=True)
        ]

    # Files may share column names. A view that has a file's name chooses first, then the widest.
    order = sorted(
        range(len(view_names)), key=lambda v: (v not in namesakes, -len(feature_names[v]))
    )
    unmatched, guessed = [], {}
    for view in order:
        whole = {i: features for i, (features, absent) in enumerate(offers(view)) if not absent}
        if not whole:
            unmatched.append(view)
            continue
        i = namesakes[view] if namesakes.get(view) in whole else min(whole)
        owned[i][view] = whole[i]
        if i != namesakes.get(view):
            guessed[view] = i, len(whole) > 1
    for view in unmatched:
        found = offers(view)
        i = min(range(len(tables)), key=lambda i: (len(found[i][1]), i != namesakes.get(view)))
        _refuse_features_in_rows(sources, tables, feature_names[view])
        is_due = len(unmatched) == len(view_names) or (i == namesakes.get(view) and not owned[i])
        if is_due or found[i][0]:
            absent, n_columns = found[i][1], len(feature_names[view])
            raise ValueError(
                f"{sources[i].path.name} lacks {len(absent)} of the {n_columns} columns of the "
                f"model's view {view_names[view]!r}: {listing(absent)}."
            )
    left = [set(feature_names[view]) for view in unmatched]
    if any(has_rival or set(feature_names[v]) in left for v, (_, has_rival) in guessed.items()):
        _warn_of_pairing({view_names[v]: sources[i].path.name for v, (i, _) in guessed.items()})
    return owned


def _refuse_features_in_rows(sources: list[Source], tables: list[Table], names: list[str]) -> None:
    for source, table in zip(sources, tables, strict=True):
        if 0 in table.text and 2 * len(set(names).intersection(table.written(0))) > len(names):
            raise ValueError(
                f"{source.path.name} has the model's features in its rows. Name it with transpose=."
            )


def _namesakes(view_names: Sequence[str], found: Sequence[str]) -> dict[int, int]:
    """Each view's file, where the names leave no doubt: ``rna_train`` goes with ``test_rna``."""
    parts = [set(name_parts(name)) for name in view_names]
    shared = set.intersection(*parts) if len(parts) > 1 else set()
    pairs = [(v, i) for v, n in enumerate(view_names) for i, f in enumerate(found) if n == f]
    exact = dict(pairs)
    pairs += [
        (v, i)
        for v, own in enumerate(parts)
        for i, name in enumerate(found)
        if v not in exact and i not in exact.values()
        if own - shared and own - shared <= set(name_parts(name))
    ]
    per_view, per_file = Counter(v for v, _ in pairs), Counter(i for _, i in pairs)
    return {v: i for v, i in pairs if per_view[v] == per_file[i] == 1}


def _warn_of_pairing(pairs: dict[str, str]) -> None:
    shown = ", ".join(f"{file!r} as {view!r}" for view, file in pairs.items())
    warn(
        "The columns fit more than one of the model's views, so they are paired in order: "
        f"{shown}. To settle it, put each view's name in the name of its file."
    )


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


def _settle_by_width(
    source: Source, view_sizes: Sequence[int], n_sources: int, with_labels: bool
) -> None:
    """Where no numeric column is to spare, none is a label, whatever the last one looks like."""
    table, hints = source.table, source.hints
    if table is None:
        if not with_labels and hints.labels is None:
            source.tell(labels=False)
        return
    if hints.views is not None or hints.named_labels is not None or table.holds != "anything":
        return
    with naming(source.path):
        roles = find_roles(table, source.name, hints, (), guess=False)
    taken = {roles.group, *roles.labels, *table.text}
    numeric = [j for j in range(len(table.names)) if j not in taken]
    choices = [[j for j in numeric if j != roles.id]]
    if hints.id_column is None and not table.has_header:
        choices.append(numeric)  # the first column may only look like an id
    widths = {sum(view_sizes)} if n_sources == 1 else set(view_sizes)
    if n_sources > len(view_sizes) and hints.labels is None and len(numeric) == 1:
        return  # it may be a file of labels
    for columns in choices:
        if len(table.features_of(columns)) in widths:
            labels: Labels = roles.labels or hints.labels if with_labels else False
            source.tell(views=[(source.name, columns)], labels=labels)  # None may find text
            return


def _pair_unnamed_views(
    data: Dataset, names: list[str], sizes: Sequence[int], are_files: bool
) -> Dataset:
    """Match views whose columns have no names: by their own names, by width, or else in order."""
    widths = [(size, len(data._features_per_column(i))) for i, size in enumerate(data.view_sizes)]
    fits = [[i for i, found in enumerate(widths) if size in found] for size in sizes]
    pairs = {v: i for v, i in _namesakes(names, data.view_names).items() if i in fits[v]}
    in_order = {}
    for view in range(len(names)):
        if view not in pairs and (free := [i for i in fits[view] if i not in pairs.values()]):
            pairs[view] = free[0]
            in_order[view] = len(free) > 1
    # A lone table of the wrong width is more likely a mistake than one of the views.
    is_lone = len(widths) == 1 < len(names) and (bool(in_order) or sum(sizes) in widths[0])
    is_shuffled = not are_files and any(pairs[view] != view for view in in_order)
    if len(pairs) < len(widths) or is_lone or is_shuffled:
        return changed(cut_views(data, sizes), view_names=names, feature_names=None)
    left = {size for view, size in enumerate(sizes) if view not in pairs}
    if any((rival and are_files) or sizes[v] in left for v, rival in in_order.items()):
        _warn_of_pairing({names[view]: data.view_names[pairs[view]] for view in in_order})
    return _arranged(data, pairs, names)


def _arranged(data: Dataset, pairs: dict[int, int], names: list[str]) -> Dataset:
    """`pairs` gives, for each of the model's views that is present, its position in `data`."""
    order = [pairs[view] for view in sorted(pairs)]
    return changed(
        data,
        views=[stored_views(data)[i] for i in order],
        view_names=[names[view] for view in sorted(pairs)],
        feature_names=None,
        word_columns=list(map(data._words, order)),
    )
