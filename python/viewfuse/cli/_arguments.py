"""The subcommands and their flags. Every later release must accept them."""

import argparse
import ast
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from .. import __version__
from ._reading_flags import add_column_kinds, add_reading_flags
from ._terminal import say


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"error: {message}. See {self.prog} --help.")
        raise SystemExit(2)


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    joined: list[str] = []
    for word in argv:  # argparse would take the slice -6: for a flag
        if joined[-1:] in (["--labels"], ["--view"], ["--na"]) and re.match(r"-\d", word):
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
        "info",
        "show how data files are read, or what a model file holds",
        _info,
        add_reading_flags,
        add_column_kinds,
    )
    command(
        "fit",
        "fit a model and save it",
        _fit,
        add_reading_flags,
        add_column_kinds,
        _estimator,
        _running,
    )
    command("predict", "write a saved model's answers as CSV", _predict, add_reading_flags, _device)
    command(
        "evaluate",
        "score a saved model, or fit and score a method on the papers' splits",
        *(_evaluate, add_reading_flags, add_column_kinds, _estimator, _running),
    )
    command(
        "explain",
        "write how far each view and column moved each answer",
        _explain,
        add_reading_flags,
    )
    command(
        "calibrate",
        "base a model's sets and error bounds on fresh rows",
        _calibrate,
        add_reading_flags,
    )
    command("doctor", "check this installation, and its GPU if it has one")
    command("bench", "time viewfuse against plain PyTorch and NumPy on this machine", _bench)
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
        help="for a preset or CISF, which have no folds: score this share of the rows (default: "
        "0.2) with a second model that is fitted on the rest; 0 skips it",
    )
    parser.add_argument(
        "--held-out", type=Path, metavar="FILE", help="write each row's held-out probabilities"
    )
    _positive(parser)
    _plots(parser)


def _predict(parser: Any) -> None:
    _model_to_csv(parser)
    parser.add_argument(
        "--check-views",
        action="store_true",
        help="add each view's state: ok, missing, incomplete, far, stuck or conflict",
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
    _absent_columns(parser)


def _bench(parser: Any) -> None:
    parser.add_argument(
        "only",
        nargs="?",
        default="",
        metavar="TEXT",
        help="run only the cases whose name holds this text",
    )
    parser.add_argument("--quick", action="store_true", help="a few small cases, in under a minute")
    parser.add_argument(
        "--threads",
        type=_number(int, 1, 1024),
        default=1,
        metavar="N",
        help="CPU threads for every contender (default: 1)",
    )


def _model_to_csv(parser: Any) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model file")
    _files(parser)
    _output(
        parser,
        "FILE",
        "the file to write: .csv, .tsv, .json or .parquet (default: CSV on standard output)",
    )
    _rows(parser, "all")
    _absent_columns(parser)


def _evaluate(parser: Any) -> None:
    _files(parser, "data files; to score a saved model, put its file first")
    _output(parser, "CSV", "write each run's scores")
    _rows(parser, "test for a saved model; else the file's own split")
    _absent_columns(parser)
    _positive(parser)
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
    group.add_argument(
        "--view-worth", action="store_true", help="report what each view adds to all the others"
    )
    group.add_argument(
        "--baseline", metavar="VIEW", help="report what each other view adds to this one"
    )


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
    group.add_argument(
        "--panel",
        type=_number(int, 1, 10**6),
        metavar="N",
        help="use only N columns, chosen by stability selection",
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
        "--device", type=_device_name, default="cpu", help="cpu (default), auto, cuda or cuda:N"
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
        help="accept only answers so sure that at most this share of them are wrong",
        **share,
    )
    kind = group.add_mutually_exclusive_group()
    kind.add_argument(
        "--confidence", help="the probability that --max-error holds (default: 0.9)", **share
    )
    kind.add_argument(
        "--estimate",
        action="store_true",
        help="accept more, so that new rows exceed --max-error about half the time",
    )
    group.add_argument(
        "--set-error", help="give sets that miss this share of the true classes or labels", **share
    )
    group.add_argument("--by-class", action="store_true", help="keep to --set-error in each class")


def _absent_columns(parser: Any) -> None:
    parser.add_argument(
        "--absent-columns",
        choices=["unknown", "zero"],
        help="what the model's columns count as if the files lack them (default: an error)",
    )


def _positive(parser: Any) -> None:
    parser.add_argument(
        "--positive", metavar="CLASS", help="which of two classes is positive (default: the second)"
    )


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


def _device_name(text: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", text):
        raise argparse.ArgumentTypeError(f"expected auto, cpu, cuda or cuda:N, got {text!r}")
    return text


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
