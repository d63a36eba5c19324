"""The subcommands and their flags. Every later release must accept them."""

import argparse
import ast
import csv
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from .. import __version__
from ._terminal import say


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"error: {message}. See {self.prog} --help.")
        raise SystemExit(2)


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    joined: list[str] = []
    for word in argv:  # argparse would take the slice -6: for a flag
        if joined[-1:] in (["--labels"], ["--view"]) and re.match(r"-\d", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return _build_parser().parse_args(joined or ["--help"])


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="viewfuse",
        description="Classify samples that come as several views, and say how far to trust "
        "each answer. Reads CSV, TSV, ARFF, Parquet, Excel, MATLAB, .npz, svmlight and AnnData.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"viewfuse {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, *groups: Callable[[Any], None]) -> None:
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for add in groups:
            add(subparser)
        subparser.add_argument(
            "--json", action="store_true", help="print one JSON object, not text"
        )

    command("demo", "train both methods on built-in data", _running)
    command(
        "info", "show how data files are read, or what a model file holds", _info, _reading, _kinds
    )
    command("fit", "fit a model and save it", _fit, _reading, _kinds, _estimator, _running)
    command("predict", "write a saved model's answers as CSV", _predict, _reading, _device)
    command(
        "evaluate",
        "score a saved model, or fit and score a method on the papers' splits",
        *(_evaluate, _reading, _kinds, _estimator, _running),
    )
    command("explain", "write how far each view and column moved each answer", _explain, _reading)
    command("calibrate", "base a model's sets and error bounds on fresh rows", _calibrate, _reading)
    command("doctor", "check and time this installation, and its GPU if it has one")
    return parser


def _info(parser: Any) -> None:
    _files(parser, "data files that hold views of the same samples, or one model file")


def _fit(parser: Any) -> None:
    _files(parser)
    _output(parser, "MODEL", "the model file to write", required=True)
    _rows(parser, "train")
    parser.add_argument(
        "--holdout",
        type=_number(float, 0, 0.9),
        metavar="SHARE",
        help="score this share of the rows with a second model that is fitted on the rest; 0 skips "
        "it. A calibrated model is scored by its folds, so the default is 0.2 only for other "
        "models, and with --plots. The saved model is fitted on every row",
    )
    _plots(parser)


def _predict(parser: Any) -> None:
    _model_to_csv(parser)
    parser.add_argument(
        "--check-views",
        action="store_true",
        help="add each view's state: ok, missing, far, stuck or conflict",
    )
    _guarantees(parser)


def _explain(parser: Any) -> None:
    _model_to_csv(parser)
    parser.add_argument(
        "--label", metavar="NAME", help="the class or label to explain (default: the most probable)"
    )
    _plots(parser)


def _calibrate(parser: Any) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model file")
    _files(parser, "labelled rows that the model was not fitted on")
    _output(parser, "MODEL", "the model file to write", required=True)
    _rows(parser, "test")


def _model_to_csv(parser: Any) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model file")
    _files(parser)
    _output(
        parser,
        "CSV",
        "the file to write, as Parquet if it ends in .parquet (default: standard output)",
    )
    _rows(parser, "all")


def _evaluate(parser: Any) -> None:
    _files(parser, "data files; to score a saved model, put its file first")
    _output(parser, "CSV", "write each run's scores")
    _rows(parser, "test for a saved model; else the file's own split")
    _guarantees(parser)
    _plots(parser)
    group = parser.add_argument_group("the protocol, without a saved model")
    group.add_argument(
        "--runs",
        type=_number(int, 1, 10**4),
        metavar="N",
        help="default: 10 stratified 80/20 splits for classes, and 5 of 70/10/20 for label sets",
    )
    group.add_argument("--splits", type=Path, metavar="CSV", help="use these splits")
    group.add_argument("--save-splits", type=Path, metavar="CSV", help="write the splits")


def _reading(parser: Any) -> None:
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
    group.add_argument("--id", metavar="COLUMN", help="the ids, on which several files join")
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
        "--keep-na", action="store_true", help="NA and null are classes or categories, not blanks"
    )


def _kinds(parser: Any) -> None:
    group = parser.add_argument_group("columns that are not measurements, by name or pattern")
    options = {"type": _column_list, "action": "extend", "metavar": "COLUMNS"}
    group.add_argument("--categorical", help="categories, as words or as numbers", **options)
    group.add_argument("--text", help="free text; each column becomes a view", **options)


def _estimator(parser: Any) -> None:
    group = parser.add_argument_group("the estimator")
    group.add_argument(
        "--method",
        choices=["trusted", "cisf"],
        help="default: trusted for one class per row, cisf for label sets. Only trusted gives "
        "probabilities",
    )
    group.add_argument(
        "--preset", metavar="NAME", help="a paper's own settings: tmdl-oa, tmc, ecml or cisf"
    )
    group.add_argument("--search", action="store_true", help="tune by cross-validation")
    group.add_argument(
        "--set",
        dest="settings",
        type=_setting,
        action="append",
        metavar="NAME=VALUE",
        help="an option of the estimator, such as max_epochs=50 or kernel=rbf; repeat it for each",
    )


def _running(parser: Any) -> None:
    parser.add_argument(
        "--seed", type=_number(int, 0, 2**31), default=0, metavar="N", help="default: 0"
    )
    _device(parser)


def _device(parser: Any) -> None:
    parser.add_argument(
        "--device", type=_device_name, default="auto", help="auto (default), cpu, cuda or cuda:N"
    )


def _files(parser: Any, text: str = "data files that hold views of the same samples") -> None:
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help=text)


def _output(parser: Any, metavar: str, text: str, required: bool = False) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar=metavar, help=text, required=required)


def _rows(parser: Any, default: str) -> None:
    text = f"which rows of a file that comes split (default: {default})"
    parser.add_argument("--rows", choices=["all", "train", "test"], help=text)


def _guarantees(parser: Any) -> None:
    group = parser.add_argument_group("how far to trust the answers, by a model's held-out rows")
    share: dict[str, Any] = {"type": _number(float, 0, 1), "metavar": "SHARE"}
    group.add_argument(
        "--max-error",
        help="accept only answers so sure that this share of them are wrong. It is an estimate, "
        "unless --confidence is given",
        **share,
    )
    group.add_argument(
        "--confidence", help="make --max-error a bound that holds with this probability", **share
    )
    group.add_argument(
        "--set-error", help="give sets that miss this share of the true classes or labels", **share
    )
    group.add_argument("--by-class", action="store_true", help="keep to --set-error in each class")


def _plots(parser: Any) -> None:
    parser.add_argument("--plots", type=Path, metavar="DIR", help="write plots into this folder")


def _number(kind: type, low: float, high: float) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        try:
            if low <= (value := kind(text)) <= high:
                return value
        except ValueError:
            pass
        noun = "whole number" if kind is int else "number"
        raise argparse.ArgumentTypeError(f"expected a {noun} from {low} to {high}, got {text!r}")

    return read


def _sizes(text: str) -> list[int]:
    return [_number(int, 1, 2**31)(size) for size in text.split(",")]


def _device_name(text: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", text):
        raise argparse.ArgumentTypeError(f"expected auto, cpu, cuda or cuda:N, got {text!r}")
    return text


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


def _setting(text: str) -> tuple[str, Any]:
    """The value is a Python literal, or else a word."""
    name, equals, value = map(str.strip, text.partition("="))
    if not (name and equals and value):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    literal = value.capitalize() if value.lower() in ("true", "false", "none") else value
    try:
        return name.replace("-", "_"), ast.literal_eval(literal)
    except (ValueError, SyntaxError, TypeError):
        return name.replace("-", "_"), value
