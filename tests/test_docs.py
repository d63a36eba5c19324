"""The manual's code runs, it does what the prose says, and its links lead somewhere."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import viewfuse
from tests.manual import PAGES, ROOT, blocks, shell_commands
from tests.tutorials import TUTORIALS, renew, run_page
from viewfuse._data.names import ID_NAMES
from viewfuse.metrics import expected_calibration_error

CLAIMS = {}  # by page: a check of the variables that its code leaves behind


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def claims_of(name):
    assert (ROOT / name).exists()
    return lambda check: CLAIMS.setdefault(name, check)


def without_figures(text):
    """Figures vary a little with the processor, and the padding of tables with them."""
    return re.sub(r"-?\d[\d.]*", "#", text).split()


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=name_of)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = run_page(page, tmp_path)
    if name_of(page) in CLAIMS:
        CLAIMS[name_of(page)](run.variables)
    if page in TUTORIALS:
        text, stale = page.read_text("utf-8"), "Run `python -m tests.tutorials`."
        assert without_figures(run.text) == without_figures(text), stale
        shown = set(re.findall(r"\]\((\S+\.png)\)", text))
        assert shown == {plot.name for plot in tmp_path.glob("*.png")}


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


@claims_of("docs/tutorials/study.md")
def study_tutorial(v):
    assert len(v.X) == 569
    assert v.X["worst radius"].isna().mean() == pytest.approx(0.2, abs=0.01)
    pd.testing.assert_frame_equal(v.X.iloc[:, :20], v.table.iloc[:, :20], check_names=False)
    assert v.y_train.mode().item() == "benign"
    assert v.scores["accuracy"] > v.scores["baseline_accuracy"] + 0.3
    assert v.scores["accuracy"] == pytest.approx(v.correct.mean(), abs=0.03)

    accepted_error, referred_error = (
        1 - v.correct[rows].mean() for rows in (v.accepted, ~v.accepted)
    )
    assert v.accepted.mean() > 0.5
    assert accepted_error < min(0.03, referred_error / 3)

    assert 0.75 < (v.sets.sum(axis=1) == 1).mean() < 1
    for k, name in enumerate(v.model.classes_):
        assert 1 - v.sets[v.y_test == name, k].mean() < 0.06

    effect = v.why.views.abs().mean()
    assert 2 * effect["error"] < min(effect["mean"], effect["worst"])

    assert pd.read_csv("report.csv")["patient"].tolist() == v.X_test.index.tolist()
    opened = viewfuse.load("study.vf")
    assert (opened.predict_set(v.X_test, error=0.02, by_class=True) == v.sets).all()
    assert (opened.accept(v.X_test, max_error=0.03) == v.accepted).all()


@claims_of("docs/tutorials/sensors.md")
def sensors_tutorial(v):
    ours = v.accuracy["viewfuse"]
    lead = ours - v.accuracy["logistic regression"]
    assert lead[["no fault", "unplugged"]].abs().max() < 0.04
    assert lead[["reads zero", "noisy", "drifted"]].min() > 0.25
    assert ours.idxmin() == "wrong pump"

    assert len(v.X_test) == 600
    share = v.states.fillna(0) / 600
    expected = {"unplugged": "missing", "reads zero": "stuck", "noisy": "far", "drifted": "far"}
    for fault, state in {"no fault": "ok", **expected}.items():
        assert share.loc[state, fault] > 0.95
    assert share.loc["ok", "wrong pump"] > 0.5
    assert share.loc["conflict", "wrong pump"] > 0.15

    clean = np.median(v.model.predict_opinion(v.X_test).view_uncertainty[:, 0])
    assert min(map(np.median, v.uncertainty.values())) > 100 * clean

    assert v.missed["no fault"] == pytest.approx(0.02, abs=0.015)
    assert min(v.missed["unplugged"], v.missed["wrong pump"]) > 0.04

    assert {reply["condition"] for reply in v.replies} == {v.y_test[0]}
    faults = [reply["faults"] for reply in v.replies]
    assert faults == [{}, {"vibration": "stuck"}, {"vibration": "missing"}]
    assert (pd.read_csv("answers.csv")["state_vibration"] == "far").mean() > 0.95


@claims_of("docs/tutorials/multilabel.md")
def multilabel_tutorial(v):
    truth = v.Y_test.to_numpy().ravel()
    assert expected_calibration_error(truth, v.probability.ravel()) < 0.03
    assert v.probability.mean() == pytest.approx(truth.mean(), abs=0.04)
    assert v.too_low.mean() / truth.mean() == pytest.approx(0.5, abs=0.1)

    assert v.by_views.index.tolist() == [1, 2, 3]
    assert (v.by_views.diff().dropna() < 0).all(axis=None)
    assert v.by_views.loc[2, "uncertainty"] > 5 * v.by_views.loc[3, "uncertainty"]

    assert v.lists.loc["predict", "missed"] > 0.2
    assert v.lists["missed"].tolist()[1:] == pytest.approx([0.2, 0.1, 0.05], rel=0.35)
    assert v.lists["tags per song"].is_monotonic_increasing

    trusted, cisf = v.precision.values()
    assert trusted == pytest.approx(cisf, abs=0.02)


def test_renewing_a_page_writes_its_outputs_and_plots(tmp_path):
    code = (
        'import matplotlib.pyplot as plt\nplt.figure(figsize=(2, 1)).savefig("a.png")\nprint(6 * 7)'
    )
    text = f'```python\n{code}\n```\n\n```text title="Output"\nstale\n```\n'
    (page := tmp_path / "page.md").write_text(text)
    renew(page)
    assert page.read_text() == text.replace("stale", "42")
    with Image.open(tmp_path / "a.png") as image:
        assert image.size == (200, 100)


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
