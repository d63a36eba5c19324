"""The manual's code runs, and its links lead somewhere."""

import re
import shlex

import pytest

from tests.manual import PAGES, ROOT, blocks, shell_commands


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "__main__"}
    for number, block in enumerate(blocks(page, "python"), start=1):
        exec(compile(block, f"{page.name}, block {number}", "exec"), namespace)


def test_every_shell_command_is_run_somewhere():
    """By cli/test_manual.py, test_experiments.py and test_bench.py; the rest by .ci/run."""
    tested = shell_commands("viewfuse", "python -m bench.", "pytest bench", "pytest-benchmark")
    script = (ROOT / ".ci" / "run").read_text("utf-8")
    lines = [shlex.split(line) for line in re.findall(r"(?m)^(?:pip|pytest) .*", script)]
    assert [command for command in shell_commands("") if command not in tested + lines] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
