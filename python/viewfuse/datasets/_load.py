"""Read files into a Dataset."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .._messages import listing
from .._names import NoSuchName, Selector, ViewSelectors, select
from ._arrays._keys import select_keys, split_parts
from ._arrays._layout import read_arrays
from ._arrays._parse import Arrays
from ._dataset import Dataset, cut_views
from ._files import naming, parse
from ._hints import Hints, Labels
from ._join import join
from ._labels import is_one_hot
from ._tables._layout import read_table, select_labels
from ._tables._roles import stated_labels
from ._tables._table import Table


def load(
    *paths: str | PathLike[str],
    views: ViewSelectors = None,
    labels: Labels = None,
    view_sizes: Sequence[int] | None = None,
    id_column: str | int | None = None,
) -> Dataset:
    """Read views and labels from MATLAB, .npz, ARFF, CSV or TSV files.

    The format and the layout come from what a file holds, never from its name. The options are
    for files that leave a doubt. Keys and columns are picked by name (in any case), by a pattern
    such as ``"mfcc*"``, by position from 0, by a slice such as ``"-6:"``, or by a list of these.

    Parameters
    ----------
    *paths : str or path
        One file, or several that hold different views of the same samples.
    views : list or dict, optional
        The keys of the views or, in a table, each view's columns. A dict also names the views.
    labels : key, columns, the path of a Mulan XML file, or False, optional
        False reads no labels, and takes no column for a label by its values alone.
    view_sizes : list of int, optional
        Widths at which to cut a single matrix into views.
    id_column : str or int, optional
        The column or key on which the files join. Without it they join by position.

    Returns
    -------
    Dataset

    Raises
    ------
    ValueError
        If a file is ambiguous, damaged, too large or of an unknown format.
    """
    return load_with_hints(paths, Hints.from_options(views, labels, view_sizes, id_column))


def load_with_hints(paths: Sequence[Any], hints: Hints) -> Dataset:
    files, sources = parse_all(paths, hints)
    data = read_all(files, sources, share_hints(sources, hints))
    if hints.view_sizes:
        data = cut_views(data, hints.view_sizes)
    declared = any(isinstance(s, Table) and s.declared_labels for s in sources)
    return data if declared else one_hot_to_classes(data)


def parse_all(paths: Sequence[Any], hints: Hints) -> tuple[list[Path], list[Table | Arrays]]:
    if not paths or not all(isinstance(path, str | PathLike) for path in paths):
        raise TypeError("Give the path of each file as an argument of its own.")
    files = [Path(path) for path in paths]
    return files, [parse(file, hints.id_column) for file in files]


def share_hints(sources: list[Table | Arrays], hints: Hints) -> list[Hints]:
    """Give each of several files the views and labels that it has. Some file must have each."""
    if len(sources) == 1:
        return [hints]

    def holders(selector: Selector, in_table: Callable[[Table, Selector], object]) -> list[bool]:
        found, failure = [], None
        for source in sources:
            try:
                if isinstance(source, Table):
                    in_table(source, selector)
                else:
                    select_keys([*source, *split_parts(source)], selector)
                found.append(True)
            except NoSuchName as error:
                found.append(False)
                failure = error
        if not any(found):
            raise ValueError(f"In every file: {failure}")
        return found

    sizes: Sequence[Any] = [None] * len(sources)
    if hints.view_sizes and len(hints.view_sizes) == len(sources):
        sizes = [(size,) for size in hints.view_sizes]
    shared = [replace(hints, view_sizes=size) for size in sizes]
    if hints.labels is not None and hints.labels is not False:
        found = holders(hints.labels, select_labels)
        shared = [
            h if has else replace(h, labels=False) for h, has in zip(shared, found, strict=True)
        ]
    if hints.views is not None:
        held = [holders(place, lambda t, s: select(t.names, s)) for _, place in hints.views]
        shared = [
            replace(
                file_hints, views=[v for v, has in zip(hints.views, held, strict=True) if has[i]]
            )
            for i, file_hints in enumerate(shared)
        ]
    return shared


def read_all(files: list[Path], sources: list[Table | Arrays], hints: list[Hints]) -> Dataset:
    # Once one file states its labels, a named column of another is not guessed to be one.
    stated = False
    for file, source, file_hints in zip(files, sources, hints, strict=True):
        if len(files) > 1 and isinstance(source, Table) and file_hints.labels is None:
            with naming(file):
                stated |= bool(stated_labels(source, list(range(len(source.names)))))
    parts = []
    for file, source, file_hints in zip(files, sources, hints, strict=True):
        with naming(file):
            if isinstance(source, Table):
                guess = not (stated and source.has_header)
                parts.append(read_table(source, file.name.split(".")[0], file_hints, guess=guess))
            else:
                parts.append(read_arrays(source, file_hints))
    return join_checked(files, sources, parts, by_id=hints[0].id_column is not None)


def join_checked(
    files: list[Path], sources: Sequence[Table | Arrays], parts: list[Dataset], *, by_id: bool
) -> Dataset:
    gaps = {source.blank_rows for source in sources if isinstance(source, Table)} - {()}
    if len(gaps) > 1 and not by_id and not all(part.y is not None for part in parts):
        raise ValueError(
            f"{listing(file.name for file in files)} have blank rows in different places, which "
            "may or may not be samples. Remove them, fill them with NaN, or join with id_column=."
        )
    data = join(files, parts, by_id=by_id)
    if not data.views:
        held = listing([*data.unused, *(data.label_names or ())]) or "labels"
        raise ValueError(
            f"{listing(f.name for f in files)}: found no numeric features, only {held}."
        )
    return data


def one_hot_to_classes(data: Dataset) -> Dataset:
    """Indicators with exactly one label per row are classes: their names, or positions from 0."""
    if data.y is None or data.y.ndim == 1 or not is_one_hot(data.y):
        return data
    y = data.y.argmax(axis=1)
    if data.label_names:
        y = np.array(data.label_names, dtype=object)[y]
    return replace(data, y=y, label_names=None)
