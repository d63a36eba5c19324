"""Runs a page's code. `python -m tests.tutorials [NAME]` renews tutorials' plots and outputs."""

import contextlib
import io
import re
import shlex
import sys
import tempfile
from itertools import zip_longest
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import matplotlib
from matplotlib import pyplot
from PIL import Image

from tests.manual import ROOT
from viewfuse import cli

TUTORIALS = sorted((ROOT / "docs" / "tutorials").glob("*.md"))

_BLOCK = re.compile(
    r"(?P<block>^```(?P<language>python|console)\n(?P<code>.*?)^```\n)"
    r"(?P<output>\n```text title=\"Output\"\n.*?^```\n)?",
    re.M | re.S,
)
_FIGURE = re.compile(r"-?\d+(?:\.\d+)?%?")
_WORD = re.compile(rf"{_FIGURE.pattern}|\w+|\S")


class Run(NamedTuple):
    variables: SimpleNamespace
    text: str  # the page, with what each block printed in place of the output that it showed


def run_page(page, folder):
    """Run the Python blocks, and the `$ viewfuse` lines of console blocks, in order."""
    variables = {"__name__": "__main__"}

    def run_block(found):
        line = found.string.count("\n", 0, found.start("code"))
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            if found["language"] == "python":
                exec(compile("\n" * line + found["code"], page, "exec"), variables)
            else:
                for command in found["code"].splitlines():
                    assert cli.main(shlex.split(command.removeprefix("$ viewfuse "))) == 0
        lines = "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())
        return found["block"] + f'\n```text title="Output"\n{lines}```\n' * bool(found["output"])

    matplotlib.use("agg")
    try:
        with contextlib.chdir(folder):
            text = _BLOCK.sub(run_block, page.read_text("utf-8"))
    finally:
        pyplot.close("all")
    return Run(SimpleNamespace(**variables), text)


def differences(shown, printed):
    """The pairs of words that differ, and of figures that differ by more than processors do."""
    pairs = zip_longest(*(_WORD.findall(text) for text in (shown, printed)), fillvalue="")
    return [(old, new) for old, new in pairs if old != new and not _is_close(old, new)]


def _is_close(old, new):
    """Within 3 points for a percentage, 0.03 for a fraction, and 3 or a tenth for a count."""
    if not (_FIGURE.fullmatch(old) and _FIGURE.fullmatch(new)):
        return False
    a, b = (float(figure.rstrip("%")) for figure in (old, new))
    if old.endswith("%"):
        return abs(a - b) <= 3
    return abs(a - b) <= (0.0301 * max(1, a) if "." in old else max(3, a / 10))


def renew(page):
    """Write the page's outputs into it, and its plots beside it."""
    with tempfile.TemporaryDirectory() as folder:
        page.write_text(run_page(page, folder).text, "utf-8")
        for plot in Path(folder).glob("*.png"):
            with Image.open(plot) as image:  # a palette makes the file much smaller
                image.convert("RGB").quantize(128).save(page.with_name(plot.name), optimize=True)


if __name__ == "__main__":
    for tutorial in TUTORIALS:
        if tutorial.stem in sys.argv[1:] or not sys.argv[1:]:
            renew(tutorial)
