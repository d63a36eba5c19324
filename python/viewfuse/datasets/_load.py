"""Read files into a Dataset."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any

import numpy as np

from .._common.messages import listing, warn
from .._data.columns import Columns
from .._data.names import Selector, ViewSelectors, warn_of_spellings
from ._arrays._layout import read_arrays
from ._dataset import Dataset, changed, cut_views
from ._files import naming
from ._hints import Hints, Labels, Transpose
from ._join import join
from ._labels import is_one_hot, with_unknown
from ._sources import Source, crosswise_pairs, open_sources
from ._tables._layout import read_table
from ._tables._roles import is_subject_like, stated_labels
from ._tables._table import Table


def load(
    *paths: str | PathLike[str],
    views: ViewSelectors = None,
    labels: Labels = None,
    view_sizes: Sequence[int] | None = None,
    id_column: str | int | None = None,
    group_column: str | int | None = None,
    transpose: Transpose = None,
    label_separator: str | None = None,
    sep: str | None = None,
    keep_na: bool = False,
    categorical: Selector | None = None,
    text: Selector | None = None,
) -> Dataset:
    """Read views and labels from tables, or from MATLAB, .npz, svmlight or AnnData files.

    The format and the layout come from what a file holds, never from its name. The options are
    for files that leave a doubt. Keys and columns are picked by name (in any case), by a pattern
    such as ``"mfcc*"``, by position from 0, by a slice such as ``"-6:"``, or by a list of these.

    Parameters
    ----------
    *paths : str or path
        One file, or several that hold different views of the same samples. ``"book.xlsx:rna"``
        is one sheet of a workbook.
    views : list or dict, optional
        The keys of the views or, in a table, each view's columns. A dict also names the views.
    labels : key, columns, "FILE:COLUMN", the path of a Mulan XML file, or False, optional
        A file that is named in this way gives only its labels, ids and groups. False reads no
        labels, and takes no column for a label by its values alone.
    view_sizes : list of int, optional
        Widths at which to cut a single matrix into views.
    id_column : str or int, optional
        The column or key on which the files join. Without it they join by position.
    group_column : str or int, optional
        The column or key that says which subject each row is from. It is not a feature.
    transpose : bool, path or list of paths, optional
        The files that have their features in rows. True means all of them, except a table whose
        rows have the ids in another's header.
    label_separator : str, optional
        What separates the labels within one cell. ``""`` keeps each cell as one class.
    sep : str, optional
        The character that separates the columns of a text file.
    keep_na : bool
        Whether ``NA``, ``null`` and their like are classes and categories, rather than blanks.
    categorical, text : columns, optional
        Columns to keep in `frames` as they are written, for the estimator's options of these names.

    Returns
    -------
    Dataset

    Raises
    ------
    ValueError
        If a file is ambiguous, damaged, too large or of an unknown format.
    """
    named = [columns for columns in (categorical, text) if columns is not None]
    hints = Hints.from_options(
        views=views,
        labels=labels,
        view_sizes=view_sizes,
        id_column=id_column,
        group_column=group_column,
        transpose=transpose,
        label_separator=label_separator,
        sep=sep,
        keep_na=keep_na,
        words=[item for columns in named for item in np.array(columns, dtype=object).flat],
    )
    sources = open_sources(paths, hints)
    with suspecting_features_in_rows(sources):
        parts = read_each(sources)
        data = join_views(sources, parts)
    if hints.view_sizes:
        data = cut_views(data, hints.view_sizes)
    if hints.views is None:
        _warn_of_a_label_table(sources, parts)
    if group_column is None:
        _warn_of_subjects(sources, data)
    if not any(s.table is not None and (s.table.declared_labels or s.table.lists) for s in sources):
        data = one_hot_to_classes(data)
    if data.y is not None and data.y.dtype == object:
        warn_of_spellings(set(data.y))
    return data


def read_each(sources: list[Source]) -> list[Dataset]:
    # Once one file states its labels, a named column of another is not guessed to be one.
    stated = False
    for source in sources if len(sources) > 1 else ():
        if source.table is not None and source.hints.labels is None:
            with naming(source.path):
                stated |= bool(stated_labels(source.table, list(range(len(source.table.names)))))
    parts = []
    for source in sources:
        with naming(source.path):
            if isinstance(source.content, Table):
                guess = not (stated and source.content.has_header)
                parts.append(read_table(source.content, source.name, source.hints, guess=guess))
            else:
                parts.append(read_arrays(source.content, source.hints))
    return parts


def join_views(sources: list[Source], parts: list[Dataset], **options: Any) -> Dataset:
    data = join(sources, parts, **options)
    if not data.view_names:
        held = listing([*data.unused, *(data.label_names or ())]) or "labels"
        files = listing(dict.fromkeys(source.path.name for source in sources))
        raise ValueError(f"{files}: found no numeric features, only {held}.")
    return data


@contextmanager
def suspecting_features_in_rows(sources: list[Source]) -> Iterator[None]:
    """A table that lies the other way can cause nearly any error, so name that cause instead."""
    try:
        yield
    except ValueError as error:
        if not (pairs := crosswise_pairs(sources)):
            raise
        files = listing(dict.fromkeys(columns.path.name for columns, _ in pairs))
        raise ValueError(
            f"The ids of {pairs[0][1].path.name} are in the header of {files}. Name each file "
            "that has its features in rows, and no other, with transpose=."
        ) from error


def one_hot_to_classes(data: Dataset) -> Dataset:
    """Indicators with exactly one label per row are classes: their names, or positions from 0."""
    if data.y is None or data.y.ndim == 1:
        return data
    known = ~np.isnan(data.y).all(axis=1)
    if np.isnan(flags := data.y[known]).any() or not is_one_hot(flags):
        return data
    y = flags.argmax(axis=1)
    if data.label_names:
        y = np.array(data.label_names, dtype=object)[y]
    return changed(data, y=with_unknown(y, known), label_names=None)


def _warn_of_a_label_table(sources: list[Source], parts: list[Dataset]) -> None:
    labelled = [(s, part) for s, part in zip(sources, parts, strict=True) if part.y is not None]
    if len(labelled) != 1 or sum(bool(part.view_names) for part in parts) < 2:
        return
    ((source, part),) = labelled
    if source.table is not None and source.table.has_header and part.view_names:
        columns = Columns.of(part.frames[part.view_names[0]]).names or ()
        label = (
            part.label_names[0] if part.label_names and len(part.label_names) == 1 else "COLUMNS"
        )
        warn(
            f"{source.path.name} holds the labels, and its other columns become a view: "
            f"{listing(columns)}. To take only the labels from it, pass "
            f"labels={f'{source.path}:{label}'!r}."
        )


def _warn_of_subjects(sources: list[Source], data: Dataset) -> None:
    tables = [s.table for s in sources if s.table is not None and s.table.holds != "features"]
    names = [t.names[j] for t in tables for j in range(len(t.names)) if is_subject_like(t, j)]
    if names := [name for name in names if name not in (data.label_names or ())]:
        warn(
            f"Several rows share each value of {listing(dict.fromkeys(names))}. If they come from "
            "one subject, a random split flatters a model. Name that column with group_column=."
        )
