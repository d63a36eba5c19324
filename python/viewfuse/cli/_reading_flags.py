"""The flags that say how to read data files."""

import argparse
import csv
import re
from typing import Any


def add_reading_flags(parser: Any) -> None:
    group = parser.add_argument_group(
        "reading, for files that leave a doubt",
        "COLUMNS lists keys or columns with commas: names, patterns (mfcc*), positions from 0 "
        "(-1) or slices (-6:).",
    )
    group.add_argument(
        "--view",
        dest="views",
        type=_view,
        action="append",
        metavar="[NAME=]COLUMNS",
        help="one view; repeat it for each",
    )
    group.add_argument(
        "--view-sizes", type=_sizes, metavar="N,N", help="cut one matrix into views of these widths"
    )
    labels = group.add_mutually_exclusive_group()
    labels.add_argument(
        "--labels",
        type=_columns,
        metavar="[FILE:]COLUMNS",
        help="the labels, or a Mulan XML file. A FILE that is named here gives no features",
    )
    labels.add_argument(
        "--no-labels", dest="labels", action="store_const", const=False, help="there are no labels"
    )
    group.add_argument(
        "--id",
        type=_column_list,
        action="extend",
        metavar="COLUMN",
        help="the ids, on which several files join; repeat it if the files name them differently",
    )
    group.add_argument(
        "--groups", metavar="COLUMN", help="each row's subject; no split or fold parts a subject"
    )
    group.add_argument(
        "--transpose",
        nargs="?",
        const=True,
        action="append",
        metavar="FILE",
        help="a file that has its features in rows; repeat it for each, or give it alone for all",
    )
    group.add_argument(
        "--label-separator", metavar="TEXT", help="what separates the labels within one cell"
    )
    group.add_argument("--sep", metavar="CHARACTER", help="what separates the columns, or 'tab'")
    group.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether a first row that could be data, such as one of years, names the columns",
    )
    group.add_argument("--encoding", metavar="NAME", help="of text files, if it is not UTF-8")
    group.add_argument(
        "--na", action="append", metavar="VALUE", help="a value that marks a blank; repeatable"
    )
    group.add_argument(
        "--keep-na", action="store_true", help="NA and null are classes or categories, not blanks"
    )


def add_column_kinds(parser: Any) -> None:
    group = parser.add_argument_group("columns that are not measurements, by name or pattern")
    options = {"type": _column_list, "action": "extend", "metavar": "COLUMNS"}
    group.add_argument("--categorical", help="categories, as words or as numbers", **options)
    group.add_argument("--text", help="free text; each column becomes a view", **options)


def _sizes(text: str) -> list[int]:
    if not re.fullmatch(r" *0*[1-9]\d* *(, *0*[1-9]\d* *)*", text):
        raise argparse.ArgumentTypeError(f"expected whole numbers of at least 1, got {text!r}")
    return [int(size) for size in text.split(",")]


def _column_list(text: str) -> list[str]:
    """Read as a line of CSV, so that quotes keep a comma inside a name."""
    names = [name for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row]
    if not names:
        raise argparse.ArgumentTypeError("expected a key or a column")
    return names


def _columns(text: str) -> str | list[str]:
    names = _column_list(text)
    return names[0] if len(names) == 1 else names


def _view(text: str) -> list[Any]:
    named = re.fullmatch(r'([^=",]+)=(.+)', text)
    return [named[1], _columns(named[2])] if named else [None, _columns(text)]
