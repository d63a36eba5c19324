"""Open the files of a study, and give each the options that concern it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from .._common.messages import listing
from .._data.names import NoSuchName, Selector
from ._arrays._keys import has_keys, split_parts
from ._arrays._parse import Arrays
from ._files import parse, split_path
from ._hints import Hints
from ._tables._layout import select_labels
from ._tables._table import Table


@dataclass(eq=False)
class Source:
    """A table or a set of arrays. An AnnData or svmlight file gives several."""

    path: Path
    content: Table | Arrays
    hints: Hints

    @property
    def table(self) -> Table | None:
        return self.content if isinstance(self.content, Table) else None

    @property
    def name(self) -> str:
        """For the view, unless the caller names it: a modality, a sheet, or the file's stem."""
        modality = self.table.modality if self.table is not None else None
        return modality or split_path(self.path)[1] or self.path.name.split(".")[0]

    def tell(self, **hints: Any) -> None:
        self.hints = replace(self.hints, **hints)

    def has(self, selector: Selector, in_table: Callable[..., object] = Table.select) -> bool:
        try:
            if isinstance(self.content, Table):
                return bool(in_table(self.content, selector))
            return has_keys([*self.content, *split_parts(self.content)], selector)
        except NoSuchName:
            return False


def open_sources(
    paths: Sequence[Any],
    hints: Hints,
    ignores_views: Callable[[list[Source]], bool] = lambda sources: False,
) -> list[Source]:
    if not paths or not all(isinstance(path, str | PathLike) for path in paths):
        raise TypeError("Give the path of each file as an argument of its own.")
    files = list(map(Path, paths))
    label_file, label_columns = label_file_of(hints.labels)
    sources = _parse_all(files, hints, label_file)
    if ignores_views(sources):
        hints = replace(hints, views=None)
        for source in sources:
            source.tell(views=None)
    if label_file and any(s.has(hints.named_labels or (), select_labels) for s in sources):
        label_file = None  # a column that has this very name comes first
    if len(sources) == 1 and not label_file:
        return sources

    labelled = [source for source in sources if label_file and _is_same(source.path, label_file)]
    _share_views(sources, hints, labelled if len(labelled) < len(sources) else [])
    if label_file and not labelled:
        only_labels = replace(hints, views=[], view_sizes=None, labels=label_columns)
        labelled = _open(label_file, only_labels, _is_named(label_file, hints))
        sources += labelled
    if hints.named_labels is not None:
        _share_labels(sources, labelled or sources, label_columns if labelled else hints.labels)
    if hints.group_column is not None:
        found = _holders(sources, hints.group_column)
        for source in sources:
            source.tell(group_column=hints.group_column if source in found else None)
    return sources


def label_file_of(labels: Any) -> tuple[Path | None, Any]:
    """``FILE:COLUMN`` as its two parts. In a list of columns, the first carries the file."""
    first, *others = labels if isinstance(labels, list | tuple) and labels else [labels]
    file, columns = split_path(first) if isinstance(first, str) else (Path(), None)
    if columns is None:
        return None, labels
    if file.suffix.lower() in (".xlsx", ".xlsm") and ":" in columns:
        sheet, _, columns = columns.partition(":")
        file = Path(f"{file}:{sheet}")
    return file, [columns, *others] if others else columns


def _share_views(sources: list[Source], hints: Hints, for_labels: list[Source]) -> None:
    holders = [(view, _holders(sources, view[1])) for view in hints.views or ()]
    for source in sources:
        if hints.views is not None or source in for_labels:
            source.tell(views=[view for view, found in holders if source in found])
    annotations = [s for s in sources if s.table is not None and s.table.holds == "annotations"]
    with_views = [s for s in sources if s.hints.views != [] and s not in annotations]
    for source in sources:
        if with_views != [source]:
            source.tell(view_sizes=None, is_one_of_several=True)
    if len(with_views) == len(hints.view_sizes or ()):
        for source, size in zip(with_views, hints.view_sizes or (), strict=True):
            source.tell(view_sizes=(size,))


def _share_labels(sources: list[Source], candidates: list[Source], labels: Any) -> None:
    found = _holders(candidates, labels, select_labels)
    tables = [s.table for s in found if s.table is not None and s.table.has_header]
    names = [table.names[j] for table in tables for j in select_labels(table, labels)]
    for source in sources:
        source.tell(labels=labels if source in found else False, not_features=names)


def _holders(
    sources: list[Source], selector: Selector, in_table: Callable[..., object] = Table.select
) -> list[Source]:
    if found := [source for source in sources if source.has(selector, in_table)]:
        return found
    contents = [source.content for source in sources]
    names = [name for c in contents for name in (c.names if isinstance(c, Table) else c)]
    files = listing(dict.fromkeys(source.path.name for source in sources))
    raise ValueError(f"Nothing matches {selector!r} in {files}, among {listing(names)}.")


def _parse_all(files: list[Path], hints: Hints, label_file: Path | None) -> list[Source]:
    if hints.transpose is not True:
        for name in hints.transpose:
            if not any(_is_name_of(name, file) for file in [*files, label_file] if file):
                raise ValueError(f"The file {str(name)!r} of transpose= is not among the files.")
        return [s for file in files for s in _open(file, hints, _is_named(file, hints))]
    if len(files) == 1:
        return _open(files[0], hints, True)
    # A table of labels or of clinical data usually has its samples in rows already.
    in_rows = _with_samples_in_rows([s for file in files for s in _open(file, hints, False)])
    in_rows |= {file for file in files if label_file and _is_same(file, label_file)}
    return [source for file in files for source in _open(file, hints, file not in in_rows)]


def _with_samples_in_rows(sources: list[Source]) -> set[Path]:
    single_columns = [s for s in sources if s.table is not None and len(s.table.names) == 1]
    return {s.path for s in single_columns} | {rows.path for _, rows in crosswise_pairs(sources)}


def crosswise_pairs(sources: list[Source]) -> list[tuple[Source, Source]]:
    """Each table whose header holds the ids of another's rows, with that other."""
    tables = [(source, source.table) for source in sources if source.table is not None]
    pairs = []
    for rows, other in tables:
        texts = [other.written(j) for j in other.text if other.is_unique(j)]
        texts += [] if other.row_ids is None else [other.row_ids]
        for columns, table in tables:
            names = set(table.names[1:] if table.has_header and columns is not rows else ())
            shared = max((sum(cell in names for cell in cells) for cells in texts), default=0)
            if 2 * shared > max(2, min(len(names), len(other))):
                pairs.append((columns, rows))
    return pairs


def _open(file: Path, hints: Hints, transpose: bool) -> list[Source]:
    sources = [Source(file, content, hints) for content in parse(file, hints, transpose=transpose)]
    for source in sources:
        if source.table is not None:
            source.table.keep_na = hints.keep_na
    return sources


def _is_named(file: Path, hints: Hints) -> bool:
    return hints.transpose is not True and any(_is_name_of(name, file) for name in hints.transpose)


def _is_name_of(name: Any, file: Path) -> bool:
    return str(name) in (file.name, file.name.split(".")[0]) or _is_same(Path(name), file)


def _is_same(first: Path, second: Path) -> bool:
    return first.resolve() == second.resolve()
