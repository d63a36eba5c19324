"""The manual's code runs, it does what the prose says, and its links lead somewhere."""

import re
import shlex

import numpy as np
import pytest

import viewfuse
from tests.manual import PAGES, ROOT, blocks, shell_commands
from tests.tutorials import TUTORIALS, run_page
from viewfuse._data.names import ID_NAMES

CLAIMS = {}  # by page: a check of the variables that its code leaves behind


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def claims_of(name):
    assert (ROOT / name).exists()
    return lambda check: CLAIMS.setdefault(name, check)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python") and p not in TUTORIALS], ids=name_of
)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = run_page(page, tmp_path)
    if name_of(page) in CLAIMS:
        CLAIMS[name_of(page)](run.variables)


@claims_of("README.md")
def readme(v):
    assert v.model.score(v.X_new, v.y_new) == pytest.approx(0.97, abs=0.02)
    assert (v.model.check_views(v.faulty)["worst"] == "far").all()
    assert v.model.score(v.faulty, v.y_new) > 0.9


@claims_of("docs/input.md")
def input_page(v):
    assert v.model.view_names_ == ["clinic", "rna", "note"]
    text = (ROOT / "docs" / "input.md").read_text("utf-8")
    listed = re.search(r"one of these:\n\n(.*?)\n\n", text, re.S)
    assert tuple(re.findall(r"`(\w+)`", listed[1])) == ID_NAMES


@claims_of("docs/trusted.md")
def trusted_page(v):
    assert v.upper_only.uncertainty.mean() > v.whole.uncertainty.mean()


@claims_of("docs/trust.md")
def trust_page(v):
    assert (v.model.check_views(v.broken)["worst"] == "stuck").all()


@claims_of("docs/opinions.md")
def opinions_page(v):
    first, *others = v.flagged.mean(axis=0)
    assert first > 0.9
    assert others == pytest.approx([0.01, 0.01], abs=0.005)
    assert np.median(v.swapped.conflict) > 2 * np.median(v.clean.conflict)


def test_every_shell_command_is_run_somewhere():
    """By cli/test_manual.py, test_experiments.py and test_bench.py; the rest by .ci/run."""
    tested = shell_commands("viewfuse", "python -m bench.", "pytest bench", "pytest-benchmark")
    script = (ROOT / ".ci" / "run").read_text("utf-8")
    lines = [shlex.split(line) for line in re.findall(r"(?m)^(?:pip|pytest) .*", script)]
    assert [command for command in shell_commands("") if command not in tested + lines] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_has_every_public_name():
    """A module's entry brings all of its `__all__`."""
    text = "".join(page.read_text("utf-8") for page in (ROOT / "docs" / "api").glob("*.md"))
    entries = re.findall(r"(?m)^::: viewfuse\.(\w+)$", text)
    assert sorted(entries) == sorted([*viewfuse.__all__, *viewfuse._MODULES])
