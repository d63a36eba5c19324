"""Decide which columns of a table are the id, the labels and the features."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._common.messages import listing, warn
from ..._data.names import NoSuchName, Selector, is_id_name, key, view_name, warn_of_spellings
from .._dataset import Dataset, View
from .._meanings import means_id, means_labels, means_subject, series, words
from .._options import Options, as_list
from ._arff import read_label_names
from ._label_cells import flags_beside, read_labels
from ._table import MOST_LEVELS, Table

_COUNTING_ROWS = 5  # fewer cannot show that a column counts the rows
_FEW_CLASSES = 20  # a short file may have one row of each
_ID_WARNING_ROWS = 50  # with fewer, whole measurements often have no repeat


class Roles(NamedTuple):
    """The columns that are not features."""

    id: int | None
    group: int | None
    labels: list[int]
    id_like: list[int]  # named as ids or subjects
    subjects: list[int]  # those of them that repeat, and have no other role


def read_table(
    table: Table, name: str, options: Options, *, guess: bool, others: Collection[str] | None
) -> Dataset:
    """`name` is for the view, if the options name none. Without `guess`, labels must be stated.

    `others` holds the names of the label columns of the other files, and is None for a lone file.
    """
    chosen = [table.select(selector) for _, selector in options.views or ()]
    taken = {j for columns in chosen for j in columns}
    if len(taken) < sum(map(len, chosen)):
        raise ValueError("views= puts a column in more than one view.")
    kept = words_of(table, options)
    roles = find_roles(table, options, taken | kept, guess=guess)
    if options.views is None:
        features, ids = _feature_columns(table, name, options, roles, kept, others)
        views = [table.view(name, sorted(features + ids), kept.union(ids))] if features else []
        for view in views:  # an id of numbers is no column of `Dataset.views` either
            view.levels.update({at: [] for at, j in enumerate(sorted(features + ids)) if j in ids})
    else:
        names = [view_name(i, *place) for i, place in enumerate(options.views)]
        views = [table.view(n, columns, kept) for n, columns in zip(names, chosen, strict=True)]
        features, ids = list(taken), []
    for view in views:
        for j, levels in view.levels.items():
            column = view.table.names[j] if view.table.names else j
            warn_of_spellings(levels, f"categories of {column!r}")
    if roles.subjects and not options.is_grouped:
        warn(
            f"Several rows share each value of {listing(table.names[j] for j in roles.subjects)}. "
            "If they come from one subject, a random split flatters a model. Name that column "
            "with group_column=."
        )
    return assemble(table, views, features, roles, options)


def words_of(table: Table, options: Options) -> set[int]:
    """The columns to keep as written. Another file may have those that this one lacks."""
    wanted = [item for s in (*options.categorical, *options.text) for item in as_list(s)]
    exact = {name for name in wanted if isinstance(name, str)}.intersection(table.names)
    found = {j for j, name in enumerate(table.names) if name in exact}
    for selector in (s for s in wanted if not isinstance(s, str) or s not in exact):
        with suppress(NoSuchName):
            found.update(table.select(selector))
    return found


def assemble(
    table: Table, views: list[View], features: Collection[int], roles: Roles, options: Options
) -> Dataset:
    labels = [] if options.labels is False else roles.labels
    y, label_names = read_labels(table, labels)
    used = {roles.id, roles.group, *labels, *features}
    ids, groups = table.row_ids, None
    if roles.id is not None and not (ids := table.written(roles.id)).all():
        raise ValueError(f"{table.place(int(np.argmax(ids == '')), roles.id)} has no id.")
    if roles.group is not None:
        groups = table.written(roles.group)
        groups = np.where(np.isin(groups, ["", "?"]), np.nan, groups)
    return Dataset(
        parts=views,
        y=y,
        label_names=label_names,
        ids=ids,
        groups=groups,
        unused=[*table.left_out, *(name for j, name in enumerate(table.names) if j not in used)],
        repeated_ids=[table.names[j] for j in _repeated_ids(table, roles)],
    )


def select_labels(table: Table, selector: Selector) -> list[int]:
    if isinstance(selector, Path | str) and str(selector).lower().endswith(".xml"):
        return sorted(table.select(read_label_names(Path(selector))))
    if table.holds == "features" and (not isinstance(selector, str) or selector not in table.names):
        raise NoSuchName(f"Nothing matches {selector!r}.")
    return table.select(selector)


def find_roles(table: Table, options: Options, features: Collection[int], *, guess: bool) -> Roles:
    """The roles of the columns that are not known to be `features`."""
    group = None if options.group_column is None else table.select(options.group_column)[0]
    labels = [] if options.named_labels is None else select_labels(table, options.named_labels)
    if table.holds == "features":
        return Roles(None, group, labels, [], [])
    stated = {*labels, *(table.declared_labels or ())}
    free = [j for j in range(len(table.names)) if j not in features]
    id_like = [j for j in free if j not in stated and _is_id_like(table, j)]
    id_at = _find_id(table, options, [j for j in free if j not in stated], id_like)
    free = [j for j in free if j not in (id_at, group)]
    if options.labels is None:
        labels = stated_labels(table, free)
        labels = labels or (_guess_labels(table, free, features, id_like) if guess else [])
    elif options.labels is False:
        with suppress(ValueError):
            labels = stated_labels(table, free)  # not to be read, but no features either
    both = [table.names[j] for j in labels if j in features or j in (id_at, group)]
    if both and options.labels is not False:
        raise ValueError(
            f"{listing(both)} cannot be a label and also a feature, the id or the group."
        )
    last = len(table.names) - 1
    if table.may_lack_a_column and options.labels is None and last in set(labels) - table.text:
        raise ValueError(
            "Every row ends in a separator, which may follow the last label or stand for one that "
            "was emptied. Name the label columns with labels=."
        )
    subjects = [j for j in id_like if j not in (id_at, group, *labels) and _repeats(table, j)]
    return Roles(id_at, group, labels, id_like, subjects)


def _is_id_like(table: Table, j: int) -> bool:
    """Named as an id or a subject, or nominal with a value for nearly every row."""
    if j in table.nominal and len(table.distinct(j)) > max(_FEW_CLASSES, 0.9 * len(table)):
        return True
    name = table.names[j]
    if not table.has_header or (j and not name):
        return False
    if means_id(name) and table.is_unique(j):
        return True
    names_rows = key(name) in ("sample", "name", "samplename") and table.is_unique(j)
    if not (means_id(name) or means_subject(name) or names_rows):
        return False
    if not table.is_numeric(j):
        return means_id(name) or len(table.distinct(j)) > 2
    # A count of the word "id" or "user" is whole too, but mostly zero.
    return table.is_whole(j) and not table.is_binary(j) and np.mean(table.column(j) == 0) < 0.5


def _repeats(table: Table, j: int) -> bool:
    return 2 < len(table.distinct(j)) < np.sum(pd.notna(table.cells(j)))


def _repeated_ids(table: Table, roles: Roles) -> list[int]:
    """The subjects' columns that the estimators know as ids, and refuse without groups."""
    return [j for j in roles.subjects if is_id_name(table.names[j])]


def _find_id(table: Table, options: Options, free: list[int], id_like: list[int]) -> int | None:
    """The named column; or one without repeats that is named as an id, or is first and a code."""
    if table.row_ids is not None:
        return None
    for name in options.id_column:
        with suppress(NoSuchName):
            return table.select(name)[0]
    if table.declared_id is not None:
        return table.declared_id
    if options.id_column:
        raise ValueError(
            f"Nothing matches {listing(options.id_column)} among {listing(table.names)}. If this "
            "file has another name for its ids, add that to id_column=."
        )
    unique = [j for j in id_like if table.is_unique(j)]
    if named := [
        j for j in unique if means_id(table.names[j]) and not means_subject(table.names[j])
    ]:
        return named[0]
    if free[:1] == [0] and not means_labels(table.names[0]) and 0 not in table.lists:
        if 0 in table.text and table.is_unique(0):
            return 0
        is_code = len(table) >= _COUNTING_ROWS and (0 in table.nominal or table.is_whole(0))
        if is_code and not unique and table.is_unique(0) and np.ptp(table.distinct(0)) < len(table):
            return 0
    return next(iter(unique), None)


def stated_labels(table: Table, free: list[int]) -> list[int]:
    """The columns that the file declares as labels, or names so."""
    if table.declared_labels is not None or table.holds == "features":
        return table.declared_labels or []
    names = table.names
    named = [j for j in free if means_labels(names[j])]
    # A bare y is often a coordinate.
    has_x = bool(named) and "x" in map(key, names)
    codes = [j for j in named if table.is_whole(j) or not table.is_numeric(j)]
    named = [j for j in named if key(names[j]) != "y"] or [
        j for j in codes if not has_x or j == free[-1]
    ]
    if not named:
        return _label_family(table, free)
    at = free.index(j := named[0])
    # Amid other 0/1 columns it may be one word of a vocabulary, or one label of many.
    is_amid_flags = 0 < at < len(free) - 1 and all(map(table.is_binary, free[at - 1 : at + 2]))
    if len(named) > 1 or is_amid_flags or (table.is_numeric(j) and not table.is_whole(j)):
        raise _doubt(table, named)
    if len(table) > _FEW_CLASSES and j not in table.lists and table.is_unique(j):
        raise ValueError(
            f"No value of {names[j]!r} repeats, so it may hold ids, or be a title above the table. "
            "If it does hold the labels, name it with labels=."
        )
    return named


def _label_family(table: Table, free: list[int]) -> list[int]:
    """0/1 columns such as Class1 and Class2. Beside label:walk, label_source is only a note."""
    starts = {j: _first_word(table.names[j]) for j in free}
    family = [j for j in free if starts[j] in ("label", "class", "target", "tag", "y")]
    flags = list(filter(table.is_binary, family))
    own = [j for j in flags if starts[j] == "label"]
    choices = [j for j in own if ":" in table.names[j]], flags * (flags == family), own
    return next((found for found in choices if len(found) > 1), [])


def _guess_labels(
    table: Table, free: list[int], features: Collection[int], id_like: list[int]
) -> list[int]:
    """Three or more 0/1 columns at the end, or else the only column that could hold classes."""
    others = {j for j in id_like if not means_subject(table.names[j]) or [j] != free[-1:]}
    others |= {j for j in table.text if not table.could_be_classes(j)}
    constant = {j for j in table.text if len(table.distinct(j)) == 1}
    others |= constant if table.text - others - constant else set()  # a fixed remark
    free = [j for j in free if j not in others]
    texts = [j for j in free if j in table.text]
    run = list(takewhile(table.is_binary, reversed(free)))[::-1]
    if sum(len(table.distinct(j)) > 1 for j in run) > 1:
        # Where features are 0/1 too, nothing shows where they end.
        flags = [j for j in free if table.is_binary(j) and len(table.distinct(j)) > 1]
        no_end = run == free and (not features or any(map(table.is_binary, features)))
        is_emptied = not all(len(table.distinct(j)) for j in run)
        if len(run) == 2 or no_end or flags[0] < run[0] or texts or is_emptied:
            raise _doubt(table, texts + run)
        return run

    while free and not len(table.distinct(free[-1])):
        free.pop()
    if not free:
        return []
    first, last = free[0], free[-1]
    if values := table.nominal.get(last):  # ARFF's custom, unless several yes/no columns end it
        if len(values) == 2 and free[1:] and values == table.nominal.get(free[-2]):
            raise _doubt(table, free[-2:])
        return [last]
    if table.has_header:
        found = _could_hold_classes(table, free)
    elif table.could_be_classes(last) and (not texts or (last in texts and first not in texts)):
        return [last]  # the custom of files without names
    else:
        found = sorted({*texts, *filter(table.could_be_classes, (first, last))})
    is_first_text = found == [first] == texts and 2 * len(table.distinct(first)) <= len(table)
    if found == [last] or is_first_text:
        return found
    if {first, last, *texts}.intersection(found):
        raise _doubt(table, found)
    return []


def _could_hold_classes(table: Table, free: list[int]) -> list[int]:
    """Codes in a numbered series are features, except the V3 after measurements V1 and V2."""
    families = [series(table.names[j]) if table.is_numeric(j) else None for j in free]
    sizes = Counter(filter(None, families))
    plain = [j for j, family in zip(free, families, strict=True) if sizes[family or ""] < 3]
    if free[-1] not in plain and not table.could_be_classes(free[-2]):
        plain.append(free[-1])
    return [j for j in plain if table.could_be_classes(j)]


def _feature_columns(
    table: Table,
    name: str,
    options: Options,
    roles: Roles,
    kept: set[int],
    others: Collection[str] | None,
) -> tuple[list[int], list[int]]:
    """The features, and the subjects that the estimators must see in order to ask for groups."""
    taken = {roles.id, roles.group, *roles.labels}
    if table.holds == "annotations":
        return sorted(kept - taken), []
    if len(roles.labels) == 1:
        taken.update(flags_beside(table, roles.labels[0]))
    copies = set(map(key, others or ()))
    free = [
        j for j, n in enumerate(table.names) if j not in taken and not (copies and key(n) in copies)
    ]
    if table.holds == "features":
        return free, []

    left_out = set(roles.id_like) - taken
    if len(roles.labels) > 1 and not table.declared_labels:  # notes on them may give them away
        left_out.update(j for j in free if _first_word(table.names[j]) == "label")
    texts = table.text.intersection(free) - table.lists
    numeric = [j for j in free if j in kept or (j not in left_out and j not in texts)]
    if not numeric and roles.labels and others is not None:
        return [], []  # a table of labels, with notes on them
    if sum(options.view_sizes or ()) != len(numeric):  # sizes may leave out every column of text
        texts -= _categories(table, texts)
    left_out = (left_out | texts) - kept
    features = [j for j in free if j not in left_out]
    if left_out and features:
        warn(
            f"{name}: left out the columns {listing(table.names[j] for j in sorted(left_out))}, "
            "which hold text, ids or notes on the labels. To use one, name it in text=, "
            "categorical= or views=."
        )
    may_be_id = roles.id is None and features[:1] == [0] and len(table) >= _ID_WARNING_ROWS
    if may_be_id and table.is_whole(0) and len(table.distinct(0)) > 0.9 * len(table):
        warn(
            f"{name}: the first column, {table.names[0]!r}, is read as a feature but looks like "
            "an id. Settle it with id_column= or views=."
        )
    return features, [] if options.view_sizes or options.is_grouped else _repeated_ids(table, roles)


def _categories(table: Table, texts: Collection[int]) -> set[int]:
    """The columns of text whose values repeat.

    A column of one value is a fixed remark, unless others have that value too, as with Y and N.
    """
    values = {}
    for j in texts:
        count, distinct = np.sum(pd.notna(table.cells(j))), table.distinct(j)
        if len(distinct) <= min(max(count / 2, min(count - 1, 3)), MOST_LEVELS):
            values[j] = set(distinct)
    seen = set().union(*(found for found in values.values() if len(found) > 1))
    return {j for j, found in values.items() if found <= seen}


def _first_word(name: str) -> str:
    return next(iter(words(name)), "")


def _doubt(table: Table, columns: list[int]) -> ValueError:
    return ValueError(
        f"It is unclear whether {listing(table.names[j] for j in columns)}, of "
        f"{len(table.names)} columns, holds labels or features. Name the label columns with "
        "labels= (such as 'species', -1 or '-6:'), or pass labels=False if there are none."
    )
