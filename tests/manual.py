"""The manual's pages, and the code in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def shell_commands(*starts):
    """The commands that begin with any of `starts`, in order, each as a list of words."""
    text = "".join(block for page in PAGES for block in blocks(page, "sh"))
    lines = map(str.strip, re.split(r"\n|&&", text.strip()))
    return [shlex.split(line, comments=True) for line in lines if line.startswith(starts)]
