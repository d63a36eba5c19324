"""The tutorials print what they show, and their results bear out their prose."""

import re

import pandas as pd
import pytest
from PIL import Image

import viewfuse
from tests.tutorials import TUTORIALS, differences, renew, run_page
from viewfuse.metrics import expected_calibration_error


def study(v):
    assert v.model.held_out_probabilities_.index.tolist() == v.data.ids.tolist()
    assert v.worth.loc["proteins", "low"] > 0
    assert v.worth.loc["microbes", "low"] < 0 < v.worth.loc["microbes", "high"]
    true_columns = {"age", "smoker", *(f"protein_{j}" for j in range(5))}
    assert set(v.short.panel_["frequency"].nlargest(7).index) == true_columns
    assert v.short_scores.loc["auroc", "value"] > v.scores.loc["auroc", "value"]
    assert v.second_scores.loc["auroc", "high"] > v.short_scores.loc["auroc", "value"]
    assert expected_calibration_error(v.second.y, v.risk) < 0.08
    assert v.unusual < 0.12
    assert 0.3 < v.accepted.mean() < 1
    assert v.wrong[v.accepted].mean() < 0.12  # the bound, and the error of 600 answers
    assert (viewfuse.load("study.vf").accept(v.future.frames, max_error=0.1) == v.accepted).all()


def sensors(v):
    ours = v.accuracy["viewfuse"]
    lead = ours - v.accuracy["logistic regression"]
    assert lead[["no fault", "unplugged"]].abs().max() < 0.04
    assert lead[["reads zero", "noisy", "drifted"]].min() > 0.25
    assert ours.idxmin() == "wrong pump"

    assert len(v.X_test) == 600
    share = v.states.fillna(0) / 600
    expected = {"unplugged": "missing", "reads zero": "stuck", "noisy": "far", "drifted": "far"}
    for fault, state in {"no fault": "ok", **expected}.items():
        assert share.loc[state, fault] > (0.9 if fault == "noisy" else 0.95)
    assert share.loc["ok", "wrong pump"] > 0.5
    assert share.loc["conflict", "wrong pump"] > 0.15

    wrong_pump = v.missed.pop("wrong pump")
    assert max(v.missed.values()) < 0.04 < wrong_pump

    assert {reply["condition"] for reply in v.replies} == {v.y_test[0]}
    faults = [reply["faults"] for reply in v.replies]
    assert faults == [{}, {"vibration": "stuck"}, {"vibration": "missing"}, {"duty": "missing"}]
    assert (pd.read_csv("answers.csv")["state_vibration"] == "far").mean() > 0.95


def multilabel(v):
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


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_gives_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run, text = run_page(page, tmp_path), page.read_text("utf-8")
    assert differences(text, run.text) == [], "Run `python -m tests.tutorials`, and read the page."
    shown = set(re.findall(r"\]\((\S+\.png)\)", text))
    assert shown == {plot.name for plot in tmp_path.glob("*.png")}
    {"study": study, "sensors": sensors, "multilabel": multilabel}[page.stem](run.variables)


def test_figures_are_compared_within_a_tolerance():
    shown = "gene_1 {'p': 0.85}, 97.3% of 600 -0.00"
    assert differences(shown, "gene_1  {'p': 0.87}, 96.0% of 590 0.01") == []
    for old, new in [("_1", "_2"), ("0.85", "0.75"), ("97.3", "90.0"), ("600", "500"), ("of", "")]:
        assert differences(shown, shown.replace(old, new))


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
