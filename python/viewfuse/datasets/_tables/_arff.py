"""Parse ARFF, with the labels that MEKA's relation or Mulan's XML file declares."""

import re
import warnings
from array import array
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import arff
import numpy as np
from scipy import sparse

from ..._common.messages import listing
from .._labels import LARGEST_EXACT
from .._limits import check_columns, check_size
from .._meanings import words
from .._options import Options
from ._table import Table, numbers_as_text, to_number

_QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_COMMENT_OR_TAB = re.compile(rf"({_QUOTED})|((?<=[\s}}])%.*)|,? *+\t\s*+,?")
_WEIGHT = re.compile(r"(?<=[,\s}])\{\s*([\d.eE+-]+)\s*\}$")
_PADDED = re.compile(r"(^|[,\s])0\d")
_FLAGS = ({"0", "1"}, {"-1", "1"}, {"-1", "+1"}, {"false", "true"})


def parse_arff(lines: list[str], path: Path, options: Options) -> Table:
    start = next((i for i, line in enumerate(lines) if line.lower().split()[:1] == ["@data"]), None)
    if start is None:
        raise ValueError("It is an ARFF file without @data, so it is probably cut short.")
    rows = [i for i in range(start + 1, len(lines)) if lines[i].strip()[:1] not in ("", "%")]
    if not rows:
        raise ValueError("It is an ARFF file with no rows of data.")
    is_sparse = all(lines[i].lstrip()[0] == "{" for i in rows)
    body = [_plain_row(line.strip(), i) for i, line in enumerate(lines[start + 1 :], start + 2)]

    def decode(as_text: Collection[int] = ()) -> Iterator[Any]:
        """The declarations, and then each row as a list or a dict."""
        decoder, header = arff.ArffDecoder(), _plain_header(lines[:start], as_text)
        form = arff.LOD_GEN if is_sparse else arff.DENSE_GEN
        try:
            yield (content := decoder.decode([*header, "@data", *body], True, form))
            strings = {j for j, (_, kind) in enumerate(content["attributes"]) if kind == "STRING"}
            for row in content["data"]:
                cells = [(row.get(j, "0") if is_sparse else row[j]) or "" for j in sorted(strings)]
                for j in strings:
                    row[j] = None
                # liac-arff hands back a whole row as text if one of its numbers is not one.
                values = [
                    np.nan if v is None else v + 0.0 for v in (row.values() if is_sparse else row)
                ]
                yield row, values, dict(zip(sorted(strings), cells, strict=True))
        except (arff.ArffException, IndexError, TypeError) as error:
            line = decoder._current_line  # its errors give the line only for the header
            raise ValueError(
                f"Line {line} is not valid ARFF ({type(error).__name__}), or the file is cut "
                f"short: {lines[line - 1].strip()[:60]!r}."
            ) from error

    content = next(decoded := decode())
    names = [_unescaped(name) for name, _ in content["attributes"]]
    kinds = [kind for _, kind in content["attributes"]]
    strings: dict[int, list[str]] = {j: [] for j, kind in enumerate(kinds) if kind == "STRING"}
    nominal = {j: [value or "?" for value in k] for j, k in enumerate(kinds) if isinstance(k, list)}
    # Nominals of 0/1, -1/+1 or false/true are numbers.
    flags = {j for j, v in nominal.items() if any({*map(str.lower, v)} <= pair for pair in _FLAGS)}
    recoded = [j for j in flags if list(map(to_number, nominal[j])) not in ([0], [0, 1])]
    check_columns(len(names))
    check_size(8 * len(rows) * (len(strings) + len(recoded) if is_sparse else len(names)))
    stored, columns, ends = array("d"), array("i"), array("i", [0])
    for row, values, cells in decoded:
        stored.extend(values)
        columns.extend(row if is_sparse else ())
        ends.append(len(columns))
        for j, cell in cells.items():
            strings[j].append(cell)
    if is_sparse:
        numbers = sparse.csr_array((stored, columns, ends), (len(rows), len(names))).tocsc()
    else:
        numbers = np.asfortranarray(np.reshape(stored, (len(rows), len(names))))

    def spelled(j: int) -> np.ndarray:
        codes = numbers[:, [j]].toarray().ravel() if is_sparse else numbers[:, j]
        if j not in nominal:
            return np.array(strings[j], dtype=object) if j in strings else numbers_as_text(codes)
        return np.array([*nominal[j], ""], dtype=object)[np.nan_to_num(codes, nan=-1).astype(int)]

    def read_text(wanted: list[int]) -> list[np.ndarray]:
        if (numeric := [j for j in wanted if kinds[j] == "NUMERIC"]) and (
            abs(numbers[:, numeric]) >= LARGEST_EXACT
        ).sum() + any(map(_PADDED.search, body)):
            _, *again = decode(numeric)
            strings.update({j: [cells[j] for _, _, cells in again] for j in numeric})
        return list(map(spelled, wanted))

    table = Table(
        names=names,
        numbers=numbers,
        read_text=read_text,
        options=options,
        name_row=lambda row: f"Line {rows[row] + 1}",
        text=set(strings),
        nominal={j: values for j, values in nominal.items() if j not in flags},
        declared_labels=_declared_labels(content["relation"], names, path, options),
    )
    if recoded:
        block = np.column_stack([list(map(to_number, table.written(j))) for j in recoded])
        with warnings.catch_warnings(action="ignore", category=sparse.SparseEfficiencyWarning):
            numbers[:, recoded] = block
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


def _plain_header(lines: list[str], as_text: Collection[int]) -> Iterator[str]:
    """Respell what liac-arff refuses (tabs, dates, comments) or changes (integers)."""
    position = -1
    for line in map(str.strip, lines):
        if line.lower().startswith("@relation"):
            line = "@relation '{}'".format(line[len("@relation") :].strip().strip("'\""))
        elif line.lower().startswith("@attribute"):
            if not (match := _ATTRIBUTE.fullmatch(line)) or not match[2]:
                raise ValueError(f"The declaration {line[:60]!r} is not valid ARFF.")
            (name, kind), position = match.groups(), position + 1
            if kind.startswith("{") and "}" not in kind:  # liac-arff would take exponential time
                raise ValueError(f"The values of the attribute {name} have no closing brace.")
            if kind.lower().startswith("relational"):
                raise ValueError(f"The attribute {name} is relational, which is not supported.")
            kind = re.sub(r"(?i)^(integer|real|numeric)\b.*", "numeric", kind)
            if position in as_text or kind.lower().startswith(("date", "string")):
                kind = "string"
            line = f"@attribute {name} {kind[: kind.rfind('}') + 1] or kind}"
        yield line


def _plain_row(line: str, number: int) -> str:
    """Without what liac-arff refuses: tabs between values, a comment after them, a weight of 1."""
    if "\t" in line or "%" in line:
        between = " " if line[0] == "{" else ","

        def plain(found: re.Match[str]) -> str:
            return found[1] or ("" if found[2] else "," if "," in found[0] else between)

        line = _COMMENT_OR_TAB.sub(plain, line).rstrip(", ")
    if line.endswith("}") and not line.startswith("%") and (weight := _WEIGHT.search(line)):
        if to_number(weight[1]) != 1:
            raise ValueError(f"Line {number} gives its row a weight, which is not supported.")
        return line[: weight.start()].rstrip(", ")
    return line


def _declared_labels(
    relation: str, names: list[str], path: Path, options: Options
) -> list[int] | None:
    if meka := re.search(r"(?:^|[\s:])-C\s+(-?[1-9]\d*)\b", relation.partition("weka.filters")[0]):
        count, every = int(meka[1]), range(len(names))
        if abs(count) >= len(names):
            raise ValueError(f"Its relation says -C {count}, but it has {len(names)} attributes.")
        ends = every[: abs(count)], every[-abs(count) :]
        declared, other_end = ends if count > 0 else ends[::-1]
        is_named = [not {"class", "label", "target", "tag"}.isdisjoint(words(n)) for n in names]
        is_moved = all(is_named[j] for j in other_end) and not all(is_named[j] for j in declared)
        if is_moved and options.labels is None:
            raise ValueError(
                f"It declares the labels {listing((names[j] for j in declared), 4)}, but "
                f"{listing((names[j] for j in other_end), 4)} are named as labels. A Weka filter "
                "may have moved them. Settle it with labels=."
            )
        return list(declared)

    # sceneTrain-1.arff looks for scenetrain-1.xml, scenetrain.xml, then scene.xml, in any case.
    file_name = path.name.lower()
    stems = [file_name[: cut.start()] for cut in re.finditer(r"[-_.]|train|test|$", file_name)]
    beside = {xml.stem.lower(): xml for xml in sorted(path.parent.glob("*.xml"))}
    position = {name: j for j, name in enumerate(names)}
    for xml in (beside[stem] for stem in reversed(stems) if stem in beside):
        labels = read_label_names(xml)
        absent = [label for label in labels if label not in position]
        if labels and not absent:
            return sorted({position[label] for label in labels})
        if len(absent) < len(labels):
            raise ValueError(f"{xml.name} lists labels that it lacks: {listing(absent)}.")
    return None
