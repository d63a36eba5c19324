"""What the user sees. Reports go to standard output, and everything else to standard error."""

import json
import math
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

Report = dict[str, Any]  # keys are ours; users' text is only ever a value

# Control characters, surrogates, and the marks that reorder text or break a line.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FLAGS = {
    "labels=False": "--no-labels",
    "labels=": "--labels",
    "absent_columns=": "--absent-columns",
    "views=": "--view",
    "view_sizes=": "--view-sizes",
    "id_column=": "--id",
    "categorical=": "--categorical",
    "text=": "--text",
    "group_column=": "--groups",
    "transpose=": "--transpose",
    "label_separator=": "--label-separator",
    "sep=": "--sep",
    "header=True": "--header",
    "header=False": "--no-header",
    "encoding=": "--encoding",
    "na_values=": "--na",
    "keep_na=True": "--keep-na",
}
_ARGUMENT = re.compile(rf"(?<= )({'|'.join(_FLAGS)})(?=[ .,;:)'\"]|$)")
_LONGEST_LIST = 12


def printable(text: str) -> str:
    """Spell out the characters on which a terminal would act."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def say(message: str) -> None:
    """One line, which leaves a progress bar whole."""
    line = f"viewfuse: {printable(message)}"
    if "tqdm" in sys.modules:
        sys.modules["tqdm"].tqdm.write(line, file=sys.stderr)
    else:
        print(line, file=sys.stderr)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def shows_progress() -> bool:
    return sys.stderr.isatty()


def show_warnings_plainly() -> None:
    """Show each distinct warning once, on one line. Call it inside `warnings.catch_warnings`."""
    seen = set()

    def show(message: Warning | str, *details: Any, **more: Any) -> None:
        if (text := _for_the_shell(str(message))) not in seen:
            seen.add(text)
            say(f"warning: {text}")

    warnings.simplefilter("always", UserWarning)
    warnings.showwarning = show


def describe_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return _for_the_shell(str(error)) or type(error).__name__


def _for_the_shell(message: str) -> str:
    """One line, with flags where the readers name their arguments."""
    line = re.sub(r" *\n *", " ", message).strip()
    return _ARGUMENT.sub(
        lambda found: _FLAGS[found[0]] + " " * line.startswith(("'", '"'), found.end()), line
    )


def print_report(report: Report, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(_without_nan(report), indent=2, allow_nan=False), flush=True)
        return
    encoding = sys.stdout.encoding or "utf-8"
    text = "".join(f"{line}\n" for line in _lines(report))
    print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_nan, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _lines(report: Report) -> Iterator[str]:
    """A dict becomes a section, and a list of dicts a table. Empty values are left out."""
    shown = {k.replace("_", " "): v for k, v in report.items() if v not in (None, [], {})}
    for name, value in shown.items():
        if isinstance(value, dict):
            yield from (f"{name}:", *(f"  {line}" for line in _lines(value)))
        elif isinstance(value, list) and isinstance(value[0], dict):
            yield from (f"{name}:", *(f"  {line}" for line in _table(value)))
        else:
            yield f"{name}: {_text(value)}"


def _table(rows: list[Report]) -> Iterator[str]:
    columns = []
    for key, first in rows[0].items():
        cells = [key.replace("_", " "), *(_text(row[key]) for row in rows)]
        align = str.ljust if isinstance(first, str | list) else str.rjust
        width = max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    return ("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _text(value: Any) -> str:
    if isinstance(value, list):
        items = list(map(_text, value))
        if len(items) > _LONGEST_LIST:
            items[4:-2] = [f"({len(items) - 6} more)"]
        return ", ".join(items)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value:.1e}" if 0 < abs(value) < 1e-3 else f"{value:.4f}"
    return printable(str(value))
