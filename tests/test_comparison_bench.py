"""The command behind docs/comparisons.md, and the fairness of its rivals."""

import json
import shutil

import numpy as np
import pytest

from bench import trust_figures
from bench.comparison import __main__ as command
from bench.comparison import measure, page, rivals
from bench.comparison.sets import DataSet
from tests.manual import ROOT, shell_commands
from tests.synthetic import make_multiclass
from viewfuse.metrics import expected_calibration_error


@pytest.fixture
def folder(tmp_path):
    for name, n_rows in [("coronary", 90), ("reviews", 100)]:
        views, y = make_multiclass(n_rows, (4, 3), 3)
        fold = np.arange(n_rows) // 40 - 1  # the first 40 rows only train
        np.savez(tmp_path / f"{name}.npz", view0=views[0], view1=views[1], y=y, fold=fold)
    return tmp_path


def test_the_page_is_written_once_the_cache_is_whole(folder, monkeypatch):
    monkeypatch.setattr(command, "SETS", ["coronary", "reviews"])
    monkeypatch.setattr(command, "MODELS", ["viewfuse", "logistic", "boosting"])
    manual = shutil.copyfile(ROOT / "docs" / "comparisons.md", folder / "page.md")
    before = manual.read_text("utf-8")
    ((*_, _folder, jobs, _count),) = shell_commands("python -m bench.comparison")
    flags = [str(folder), jobs, "1", "--cache", str(folder), "--page", str(manual)]

    command.main([*flags, "--models", "logistic"])
    assert manual.read_text("utf-8") == before
    path = folder / "test" / "reviews-logistic.json"
    result = json.loads(path.read_text())
    result["pooled_calibration_error"]["clean"] = 0.987
    path.write_text(json.dumps(result))

    command.main([*flags, "--resume"])
    after = manual.read_text("utf-8")
    assert after.split(page.START)[0] == before.split(page.START)[0]
    assert after.split(page.END)[1] == before.split(page.END)[1]
    tables = after.split(page.START)[1].split(page.END)[0]
    assert "| 98.7 |" in tables
    assert "nan" not in tables
    assert tables.count("| Reviews |") == 11


def test_validation_splits_hold_no_test_row(folder):
    data = DataSet.read(folder / "reviews.npz")
    for outer, inner in zip(data.splits(), data.splits(validation=True), strict=True):
        assert sorted([*inner.train, *inner.test]) == outer.train.tolist()


def test_the_pooled_calibration_error_is_that_of_all_answers(folder):
    data = DataSet.read(folder / "reviews.npz")
    answers = [
        rivals.Logistic(run).fit(data.X[train], data.y[train]).predict_proba(data.X[test])
        for run, (train, _, test) in enumerate(data.splits())
    ]
    found = measure.measure("logistic", data, data.splits())["pooled_calibration_error"]["clean"]
    assert found == pytest.approx(expected_calibration_error(data.y[40:], np.vstack(answers)))


@pytest.mark.parametrize("rival", [rivals.Logistic(0), rivals.Boosting(0)], ids=str)
def test_rivals_are_tuned_on_other_subjects(rival):
    """Each subject's class is random, so only a rival that is tuned on a leak becomes sure."""
    rng, groups = np.random.default_rng(0), np.arange(200) % 40
    X, y = rng.normal(size=(40, 40))[groups], rng.integers(2, size=40)[groups]
    confidence = rival.fit(X, y, groups).predict_proba(X).max(axis=1).mean()
    assert confidence < 0.8 < rival.fit(X, y).predict_proba(X).max(axis=1).mean()


def test_stacking_learns_and_answers_with_views_missing():
    views, y = make_multiclass(200, (6, 6), 3)
    X = np.hstack(views)
    X[::3, :6] = np.nan
    model = rivals.Stacking((6, 6), 0).fit(X[:140], y[:140])
    assert len(model.view_models_[0].held_out_) == 93
    assert model.score(X[141::3], y[141::3]) > 0.6


def test_trust_figures(folder, capsys):
    for flags, label in [([], "fused u, noise 10"), (["--check-views"], "flagged, zero")]:
        trust_figures.main([str(folder), "--sets", "reviews", *flags])
        (line,) = (line for line in capsys.readouterr().out.splitlines() if label in line)
        assert float(line.split()[-1]) > 0.6
