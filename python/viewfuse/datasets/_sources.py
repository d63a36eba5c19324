"""Open the files of a study, and give each the options that concern it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from .._common.messages import listing
from .._data.names import NoSuchName, Selector
from ._arrays._parse import Arrays
from ._arrays._roles import has_keys, split_parts
from ._files import parse, split_path
from ._options import Labels, Options, as_list
from ._tables._roles import select_labels
from ._tables._table import Table


@dataclass(eq=False)
class Source:
    """A table or a set of arrays. An AnnData or svmlight file gives several."""

    path: Path
    content: Table | Arrays
    options: Options

    @property
    def table(self) -> Table | None:
        return self.content if isinstance(self.content, Table) else None

    @property
    def file(self) -> Path:
        return split_path(self.path)[0]

    @property
    def name(self) -> str:
        """For the view, unless the caller names it: a modality, a sheet, or the file's stem."""
        modality = self.table.keys[0] if self.table is not None and self.table.keys else None
        return modality or split_path(self.path)[1] or self.path.name.split(".")[0]

    def tell(self, **options: Any) -> None:
        self.options = replace(self.options, **options)

    def has(self, selector: Selector, in_table: Callable[..., object] = Table.select) -> bool:
        try:
            if isinstance(self.content, Table):
                return bool(in_table(self.content, selector))
            return has_keys([*self.content, *split_parts(self.content)], selector)
        except NoSuchName:
            return False


def files_of(*paths: str | PathLike[str], labels: Labels = None) -> list[Path]:
    """The files that these arguments of `load` name, without any sheets and columns."""
    return [split_path(Path(path))[0] for path in (*paths, _label_file_of(labels)[0]) if path]


def open_sources(paths: Sequence[Any], options: Options) -> list[Source]:
    """Parse the files, and that of ``labels="FILE:COLUMN"``, which gives no views."""
    if not paths or not all(isinstance(path, str | PathLike) for path in paths):
        raise TypeError("Give the path of each file as an argument of its own.")
    files = list(map(Path, paths))
    label_file, label_columns = _label_file_of(options.labels)
    turned = _files_to_transpose(files, options, label_file)
    sources = [s for file in files for s in _open(file, options, file in turned)]
    labels, candidates = options.named_labels, sources
    # A column whose very name is FILE:COLUMN comes first.
    if label_file and not any(source.has(labels or (), select_labels) for source in sources):
        labels, candidates = label_columns, [s for s in sources if _is_same(s.path, label_file)]
        if not candidates:
            candidates = _open(label_file, replace(options, labels=labels), label_file in turned)
            sources = sources + candidates
        for source in candidates if len(candidates) < len(sources) else ():
            source.tell(views=[], view_sizes=None)
    if labels is not None:
        _share(sources, "labels", labels, _holders(candidates, labels, select_labels), False)
    if (group := options.group_column) is not None:
        _share(sources, "group_column", group, _holders(sources, group), None)
    return sources


def share_views(sources: list[Source], options: Options) -> None:
    """Give each of `views` to the files that have it, and `view_sizes` to the files with views."""
    if len(sources) == 1:
        return
    givers = [source for source in sources if source.options.views != []]
    holders = [(view, _holders(givers, view[1])) for view in options.views or ()]
    for source in givers if options.views is not None else ():
        source.tell(views=[view for view, found in holders if source in found])
    givers = [
        s
        for s in givers
        if s.options.views != [] and getattr(s.table, "holds", "") != "annotations"
    ]
    sizes = options.view_sizes or ()
    _share(sources, "view_sizes", options.view_sizes, givers * (len(givers) == 1), None)
    for source, size in zip(givers, sizes, strict=True) if len(givers) == len(sizes) else ():
        source.tell(view_sizes=(size,))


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


def _label_file_of(labels: Any) -> tuple[Path | None, Any]:
    """``FILE:COLUMN`` as its two parts. In a list of columns, the first carries the file."""
    first, *others = as_list(labels) or [None]
    file, columns = split_path(first) if isinstance(first, str) else (Path(), None)
    if columns is None:
        return None, labels
    if file.suffix.lower() in (".xlsx", ".xlsm") and ":" in columns:
        sheet, _, columns = columns.partition(":")
        file = Path(f"{file}:{sheet}")
    return file, [columns, *others] if others else columns


def _share(sources: list[Source], name: str, value: Any, holders: list[Source], other: Any) -> None:
    for source in sources:
        source.tell(**{name: value if source in holders else other})


def _holders(
    sources: list[Source], selector: Selector, in_table: Callable[..., object] = Table.select
) -> list[Source]:
    if found := [source for source in sources if source.has(selector, in_table)]:
        return found
    contents = [source.content for source in sources]
    names = [name for c in contents for name in (c.names if isinstance(c, Table) else c)]
    files = listing(dict.fromkeys(source.path.name for source in sources))
    raise ValueError(f"Nothing matches {selector!r} in {files}, among {listing(names)}.")


def _files_to_transpose(files: list[Path], options: Options, label_file: Path | None) -> set[Path]:
    if options.transpose is not True:
        turned: set[Path] = set()
        for name in options.transpose:
            every = filter(None, [*files, label_file])
            found = {
                f
                for f in every
                if str(name) in (f.name, f.name.split(".")[0]) or _is_same(f, Path(name))
            }
            if not found:
                raise ValueError(f"The file {str(name)!r} of transpose= is not among the files.")
            turned |= found
        return turned
    if len(files) == 1:
        return set(files)
    # A table of labels or of clinical data usually has its samples in rows already.
    sources = [source for file in files for source in _open(file, options, False)]
    in_rows = {s.path for s in sources if s.table is not None and len(s.table.names) == 1}
    in_rows |= {rows.path for _, rows in crosswise_pairs(sources)}
    return {f for f in files if f not in in_rows and not (label_file and _is_same(f, label_file))}


def _open(file: Path, options: Options, transposed: bool) -> list[Source]:
    return [Source(file, content, options) for content in parse(file, options, transposed)]


def _is_same(first: Path, second: Path) -> bool:
    return first.resolve() == second.resolve()
