"""Parse ARFF, with the labels that MEKA's relation or Mulan's XML file declares."""

import re
from array import array
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import arff
import numpy as np
import pandas as pd
from scipy import sparse

from ..._common.messages import listing, warn
from ..._data.names import key
from ..._data.views import Matrix
from .._hints import Hints
from .._limits import check_size
from .._meanings import means_id, words
from ._table import Table, replace_columns

_ATTRIBUTE = re.compile(
    r"""@attribute\s+('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^\s{]+)\s*(.*)""", re.IGNORECASE
)


def parse_arff(lines: list[str], path: Path, hints: Hints) -> Table:
    start = next((i for i, line in enumerate(lines) if line.lower().split()[:1] == ["@data"]), None)
    if start is None:
        raise ValueError("It is an ARFF file without @data, so it is probably cut short.")
    rows = [i for i in range(start + 1, len(lines)) if lines[i].strip()[:1] not in ("", "%")]
    if not rows:
        raise ValueError("It is an ARFF file with no rows of data.")
    is_sparse = all(lines[i].lstrip()[0] == "{" for i in rows)
    header = [_plain_declaration(line, hints.id_column) for line in lines[: start + 1]]
    decoder = arff.ArffDecoder()
    try:
        content = decoder.decode(
            header + lines[start + 1 :],
            encode_nominal=True,
            return_type=arff.LOD_GEN if is_sparse else arff.DENSE_GEN,
        )
        names = [_unescaped(name) for name, _ in content["attributes"]]
        kinds = [kind for _, kind in content["attributes"]]
        strings: dict[int, list[str]] = {j: [] for j, kind in enumerate(kinds) if kind == "STRING"}
        collect = _collect_sparse if is_sparse else _collect_dense
        numbers = collect(content["data"], (len(rows), len(names)), strings)
    except (arff.ArffException, IndexError, TypeError) as error:
        # The decoder counts lines for errors in the header only, and quotes a bad row whole.
        problem = type(error).__name__
        line = decoder._current_line
        raise ValueError(
            f"Line {line} is not valid ARFF ({problem}), or the file is cut short: "
            f"{lines[line - 1].strip()[:60]!r}."
        ) from error

    def written(j: int) -> np.ndarray:
        if j in strings:
            return np.array(strings[j], dtype=object)
        if j not in nominal:
            return table.numbers_as_text(j)
        codes = np.nan_to_num(table.column(j), nan=-1).astype(int)
        return np.array([*nominal[j], ""], dtype=object)[codes]

    nominal = {j: [value or "?" for value in k] for j, k in enumerate(kinds) if isinstance(k, list)}
    table = Table(
        names=names,
        has_header=True,
        numbers=numbers,
        name_row=lambda row: f"Line {rows[row] + 1}",
        written=written,
        text=set(strings),
        nominal=dict(nominal),
        declared_labels=_declared_labels(content["relation"], names, path),
    )
    _restore_numbers(table, nominal)
    if table.declared_labels and hints.labels is None:
        _warn_of_moved_labels(names, table.declared_labels, path)
    return table


def read_label_names(xml: Path) -> list[str]:
    """The labels in a Mulan file, at every depth of a hierarchy."""
    try:
        nodes = ElementTree.parse(xml).iter()
    except ElementTree.ParseError as error:
        raise ValueError(f"{xml.name} is not valid XML ({error}).") from error
    labels = [node for node in nodes if node.tag.rpartition("}")[2] == "label"]
    return [_unescaped(label.get("name", "")) for label in labels]


def _unescaped(name: str) -> str:
    """liac-arff leaves the backslash before a quote in a name, and an XML file may keep it too."""
    return name.replace("\\", "")


def _plain_declaration(line: str, id_column: str | int | None) -> str:
    """Respell what liac-arff refuses (tabs, dates) or changes (integers, the zeros of an id)."""
    line = line.strip()
    if line.lower().startswith("@relation"):
        return "@relation '{}'".format(line[len("@relation") :].strip().strip("'\""))
    if not line.lower().startswith("@attribute"):
        return line
    if not (match := _ATTRIBUTE.fullmatch(line)) or not match[2]:
        raise ValueError(f"The declaration {line[:60]!r} is not valid ARFF.")
    name, kind = match.groups()
    bare = name.strip("'\"")
    if kind.startswith("{"):
        if "}" not in kind:  # which would take liac-arff's pattern exponential time
            raise ValueError(f"The values of the attribute {bare!r} have no closing brace.")
        kind = kind[: kind.rindex("}") + 1]
    elif (
        kind.lower().startswith("date") or means_id(bare) or key(bare) == key(str(id_column or ""))
    ):
        kind = "string"
    else:
        kind = re.sub(r"(?i)^(integer|real|numeric)\b.*", "numeric", kind)
    return f"@attribute {name} {kind}"


def _collect_dense(rows: Iterable[Any], shape: tuple[int, int], strings: dict[int, list]) -> Matrix:
    check_size(8 * shape[0] * shape[1])
    numbers = np.empty(shape, order="F")
    for i, row in enumerate(rows):
        for j, cells in strings.items():
            cells.append(row[j] or "")
            row[j] = None
        numbers[i] = _floats(row)
    return numbers


def _collect_sparse(
    rows: Iterable[Any], shape: tuple[int, int], strings: dict[int, list]
) -> Matrix:
    check_size(8 * shape[0] * len(strings))
    values, columns, ends = array("d"), array("i"), [0]
    for row in rows:
        for j, cells in strings.items():
            cells.append(row.get(j, "0") or "")
            row[j] = None
        values.extend(_floats(row.values()))
        columns.extend(row)
        ends.append(len(columns))
    return sparse.csr_array((values, columns, np.array(ends, dtype=np.int32)), shape=shape).tocsc()


def _floats(row: Iterable[Any]) -> list[float]:
    # liac-arff hands back a whole row as text if one of its numbers is not one.
    return [np.nan if value is None else value + 0.0 for value in row]


def _restore_numbers(table: Table, spellings: dict[int, list[str]]) -> None:
    """Make numeric the nominals of 0/1, -1/+1 or false/true, and numbers read as ids' text.

    `spellings` turns a column's numbers back into text, and is kept in step.
    """
    changed = {}
    for j, values in list(table.nominal.items()):
        if set(values) <= {"0", "1"} or set(values) in ({"-1", "1"}, {"-1", "+1"}):
            if values not in (["0", "1"], ["0"]):  # where the codes are the values already
                changed[j] = pd.to_numeric(table.written(j), errors="coerce")
            del table.nominal[j], spellings[j]
        elif sorted(map(str.lower, values)) == ["false", "true"]:
            if values[0].lower() == "true":
                changed[j], spellings[j] = 1 - table.column(j), values[::-1]
            del table.nominal[j]
    for j in list(table.text):
        cells = table.written(j)
        numbers = pd.to_numeric(cells, errors="coerce").astype(float)
        if (np.isnan(numbers) == (cells == "")).all():
            changed[j] = numbers
            table.text.remove(j)
    if changed:
        check_size(8 * len(table) * len(changed))
        block = np.column_stack(list(changed.values()))
        table.numbers = replace_columns(table.numbers, list(changed), block)


def _declared_labels(relation: str, names: list[str], path: Path) -> list[int] | None:
    if meka := re.search(r"(?:^|[\s:])-C\s+(-?[1-9]\d*)\b", relation.partition("weka.filters")[0]):
        count = int(meka[1])
        if abs(count) >= len(names):
            raise ValueError(f"Its relation says -C {count}, but it has {len(names)} attributes.")
        return list(range(len(names))[:count] if count > 0 else range(len(names))[count:])

    # sceneTrain-1.arff looks for scenetrain-1.xml, scenetrain.xml, then scene.xml, in any case.
    file_name = path.name.lower()
    stems = [file_name[: cut.start()] for cut in re.finditer(r"[-_.]|train|test|$", file_name)]
    beside = {xml.stem.lower(): xml for xml in sorted(path.parent.glob("*.xml"))}
    position = {name: j for j, name in enumerate(names)}
    for xml in (beside[stem] for stem in reversed(stems) if stem in beside):
        if labels := read_label_names(xml):
            absent = [label for label in labels if label not in position]
            if absent and len(absent) < len(labels):
                raise ValueError(f"{xml.name} lists labels that it lacks: {listing(absent)}.")
            if not absent:
                return sorted({position[label] for label in labels})
    return None


def _warn_of_moved_labels(names: list[str], declared: list[int], path: Path) -> None:
    """Weka's filters can move the labels to the other end, and leave MEKA's -C as it was."""

    def is_named_as_label(name: str) -> bool:
        return not {"class", "label", "target", "tag"}.isdisjoint(words(name))

    count = len(declared)
    if declared not in (list(range(count)), list(range(len(names))[-count:])):
        return
    other_end = names[:count] if declared[0] else names[-count:]
    found = [names[j] for j in declared]
    if all(map(is_named_as_label, other_end)) and not all(map(is_named_as_label, found)):
        warn(
            f"{path.name} declares the labels {listing(found, 4)}, but {listing(other_end, 4)} are "
            "named as labels. A Weka filter may have moved them. Settle it with labels=."
        )
