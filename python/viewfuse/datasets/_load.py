"""Read files into a Dataset."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations
from os import PathLike

import numpy as np

from .._common.messages import listing, warn
from .._data.names import Selector, ViewSelectors, warn_of_spellings
from ._arrays._layout import read_arrays
from ._dataset import Dataset, cut_views
from ._join import PIVOT, join
from ._labels import is_one_hot, with_unknown
from ._limits import reading
from ._options import Labels, Options, Transpose
from ._sources import Source, crosswise_pairs, open_sources, share_views
from ._tables._roles import read_table, select_labels, stated_labels
from ._tables._table import Table


def load(
    *paths: str | PathLike[str],
    views: ViewSelectors = None,
    labels: Labels = None,
    view_sizes: Sequence[int] | None = None,
    id_column: str | int | Sequence[str | int] | None = None,
    group_column: str | int | None = None,
    transpose: Transpose = None,
    label_separator: str | None = None,
    sep: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    na_values: str | float | Sequence[str | float] | None = None,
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
    id_column : str, int or list of them, optional
        The column or key on which the files join, or one name for each way in which they spell it.
        Without it they join by position.
    group_column : str or int, optional
        The column or key that says which subject each row is from. It is not a feature.
    transpose : bool, path or list of paths, optional
        The files that have their features in rows. True means all of them, except a table whose
        rows have the ids in another's header.
    label_separator : str, optional
        What separates the labels within one cell. ``""`` keeps each cell as one class.
    sep : str, optional
        The character that separates the columns of a text file.
    header : bool, optional
        Whether a first row that could be data, such as one of years, names the columns.
    encoding : str, optional
        That of the text files, such as ``"cp1252"`` or ``"utf-16"``. The default is UTF-8.
    na_values : str, number or list of them, optional
        More values that mark a blank among features and labels, such as ``["<LOD", -9]``.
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
    options = Options.of(**{name: value for name, value in locals().items() if name != "paths"})
    sources = open_sources(paths, options)
    with suspecting_features_in_rows(sources):
        share_views(sources, options)
        parts = read_each(sources)
        data = join(sources, parts)
    if options.view_sizes:
        data = cut_views(data, options.view_sizes)
    if views is None:
        _warn_of_a_label_table(sources, parts)
        _warn_of_a_long_table(sources)
    if not any(s.table is not None and (s.table.declared_labels or s.table.lists) for s in sources):
        data = one_hot_to_classes(data)
    if data.y is not None and data.y.dtype == object:
        warn_of_spellings(set(data.y))
    return data


def read_each(sources: list[Source]) -> list[Dataset]:
    """Once one file states its labels, no named column of another is guessed to hold them."""
    stated: list[str] = []
    for source in sources if len(sources) > 1 else ():
        table, labels = source.table, source.options.labels
        if table is not None and table.has_header and labels is not False:
            with reading(source.file):
                every = list(range(len(table.names)))
                found = (
                    stated_labels(table, every) if labels is None else select_labels(table, labels)
                )
            stated += [table.names[j] for j in found]
    parts = []
    for source in sources:
        with reading(source.file):
            content, options = source.content, source.options
            if isinstance(content, Table):
                guess, others = not (stated and content.has_header), stated if sources[1:] else None
                parts.append(read_table(content, source.name, options, guess=guess, others=others))
            else:
                parts.append(read_arrays(content, options))
    return parts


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
    known = data.has_label
    if np.isnan(flags := data.y[known]).any() or not is_one_hot(flags):
        return data
    y = flags.argmax(axis=1)
    if data.label_names:
        y = np.array(data.label_names, dtype=object)[y]
    return replace(data, y=with_unknown(y, known), label_names=None)


def _warn_of_a_label_table(sources: list[Source], parts: list[Dataset]) -> None:
    labelled = [(s, part) for s, part in zip(sources, parts, strict=True) if part.y is not None]
    if len(labelled) != 1 or sum(bool(part.parts) for part in parts) < 2:
        return
    ((source, part),) = labelled
    if part.parts and (columns := part.column_names[0]):
        label = ",".join(part.label_names or ())[:80]
        warn(
            f"{source.path.name} holds the labels, and its other columns become a view: "
            f"{listing(columns)}. To take only the labels from it, pass "
            f"labels={f'{source.path}:{label}'!r}."
        )


def _warn_of_a_long_table(sources: list[Source]) -> None:
    """It has one column of numbers, and two of repeating text that together name each row."""
    for source in sources:
        if (table := source.table) is not None and len(table.names) - 1 == len(table.text) < 6:
            keys = [table.written(j) for j in table.text]
            pairs = combinations([k for k in keys if 2 < len(set(k)) <= len(table) / 3], 2)
            if any(len(set(zip(*pair, strict=True))) == len(table) for pair in pairs):
                warn(f"{source.name}: one column holds all the values. {PIVOT}")
