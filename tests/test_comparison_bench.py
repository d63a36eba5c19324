"""The command behind the comparison's tables, and the fairness of its rivals."""

import numpy as np
import pytest

from bench import trust_figures
from bench.comparison import __main__ as command
from bench.comparison import measure, page, rivals
from bench.comparison.sets import DataSet
from tests.manual import shell_commands
from tests.synthetic import make_multiclass
from viewfuse.metrics import expected_calibration_error


@pytest.fixture
def folder(tmp_path):
    for name, n_rows in [("ibd", 80), ("reviews", 100)]:
        views, y = make_multiclass(n_rows, (4, 3), 3)
        fold = np.arange(n_rows) // 40 - 1  # the first 40 rows only train
        np.savez(tmp_path / f"{name}.npz", view0=views[0], view1=views[1], y=y, fold=fold)
    return tmp_path


def written(folder, part, *flags):
    """What the command puts between the marks of a page."""
    path, start = folder / "page.md", page.START.format(part)
    path.write_text(f"Before\n{start}\nstale\n{page.END}\nAfter\n")
    command.main([str(folder), "--cache", str(folder), "--page", str(path), *flags])
    before, tables = path.read_text().split(start)
    assert (before, tables.split(page.END)[1]) == ("Before\n", "\nAfter\n")
    assert "nan" not in tables
    assert "stale" not in tables
    return tables


def test_the_manuals_commands_parse():
    commands = shell_commands("python -m bench.comparison")
    assert [command.make_parser().parse_args(words[3:]) for words in commands]


def test_rivals_come_from_the_cache_and_ours_is_fitted_again(folder):
    (folder / "test").mkdir()
    y = np.arange(10) % 2
    one_miss = np.eye(2)[np.r_[1, y[1:]]]
    for model in ("viewfuse", "lightgbm"):
        answers = dict.fromkeys(measure.CONDITIONS, one_miss)
        np.savez(folder / "test" / f"ibd-{model}.npz", y=y, **answers)
    flags = "--sets", "ibd", "reviews", "--models", "viewfuse", "lightgbm"
    tables = written(folder, "scores", *flags)
    ours, rival = tables.split("| IBD |")[1].replace("*", "").split("|")[:2]
    assert float(rival) == 90 != float(ours)
    assert tables.count("| Reviews |") == 8
    assert (folder / "test" / "reviews-lightgbm.npz").exists()


def test_the_fits_are_timed_in_turns(folder, monkeypatch):
    now, order = [0], []

    class Model:
        def __init__(self, name, seconds):
            self.name, self.seconds = name, seconds

        def fit(self, **rows):
            order.append(self.name)
            now[0] += self.seconds

    models = {"viewfuse": lambda *_: Model("v", 3), "lightgbm": lambda *_: Model("l", 2)}
    monkeypatch.setattr(measure, "MODELS", models)
    monkeypatch.setattr(measure, "perf_counter", lambda: now[0])
    tables = written(folder, "times", "--time", "--turns", "2", "--sets", "reviews")
    assert "| Reviews | 3.00 | **2.00** | 1.50 |" in tables
    assert "".join(order) == "vl" * 5  # a warm-up, and two turns of two splits


def test_validation_splits_hold_no_test_row(folder):
    data = DataSet.read(folder / "reviews.npz")
    for outer, inner in zip(data.splits(), data.splits(validation=True), strict=True):
        assert sorted([*inner.train, *inner.test]) == outer.train.tolist()


def test_the_scores_are_those_of_all_answers(folder):
    data = DataSet.read(folder / "reviews.npz")
    answers = [
        rivals.LightGBM().fit(data.X[train], data.y[train]).predict_proba(data.X[test])
        for train, _, test in data.splits()
    ]
    found = measure.scores_of(measure.measure("lightgbm", data, data.splits()))
    expected = expected_calibration_error(data.y[40:], np.vstack(answers))
    assert found["clean", "calibration_error"] == pytest.approx(expected)


@pytest.mark.parametrize("rival", [rivals.Logistic(), rivals.LightGBM()], ids=str)
def test_rivals_are_tuned_on_other_subjects(rival):
    """Each subject's class is random, so only a rival that is tuned on a leak becomes sure."""
    rng, groups = np.random.default_rng(0), np.arange(200) % 40
    X, y = rng.normal(size=(40, 40))[groups], rng.integers(2, size=40)[groups]
    confidence = rival.fit(X, y, groups).predict_proba(X).max(axis=1).mean()
    assert confidence < 0.8 < rival.fit(X, y).predict_proba(X).max(axis=1).mean()


def test_the_span_of_wide_rows_changes_no_inner_product():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(10, 50)), rng.normal(size=(3, 50))
    plain, turned = lambda rows: (rows - X.mean(axis=0)) / X.std(axis=0), rivals.scaler_for(X)
    assert turned.transform(X).shape == (10, 10)
    products = turned.transform(new) @ turned.transform(X).T
    np.testing.assert_allclose(products, plain(new) @ plain(X).T)


def test_the_stack_learns_and_answers_with_views_missing():
    views, y = make_multiclass(1040, (6, 6), 2)
    X = np.hstack(views)
    X[::3, :6] = np.nan
    with measure.limited_to(1):
        model = rivals.Stack((6, 6)).fit(X[:140], y[:140])
    assert 0.65 < model.score(X[141::3], y[141::3]) < model.score(X[142::3], y[142::3])


def test_trust_figures(folder, capsys):
    trust_figures.main([str(folder), "--sets", "reviews"])
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "Reviews" in line)
    clean, *_, wrong_unit, zero, _, _ = map(float, line.strip("| ").split(" | ")[1:])
    assert clean < 10 < 90 < min(wrong_unit, zero)


def test_figures_on_unseen_classes():
    views, y = make_multiclass(400, (8, 8), 5)
    views = [view + 6 * np.eye(5, 8)[y] for view in views]
    data = DataSet(views, y, None, np.arange(400) // 200)
    assert trust_figures.unseen_classes(data, validation=False)["`typicality`"] > 0.9
