"""Average precision on real data with the default settings, and the script that reports it."""

from itertools import islice

import numpy as np
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bench import multilabel_figures
from bench.experiments import cisf as experiments
from tests.cisf.problems import make_problem, twenty_splits
from viewfuse import CISFClassifier, stack_views
from viewfuse.metrics import ranking_average_precision


@pytest.mark.parametrize(
    ("name", "kernel", "splits", "target"),
    [
        ("emotions", "linear", 20, 0.79),
        ("scene", "linear", 20, 0.85),
        ("emotions", "rbf", 20, 0.815),
        ("scene", "rbf", 5, 0.885),  # each fit takes seconds
    ],
)
def test_average_precision(real_data, name, kernel, splits, target):
    views, Y = real_data(name)
    X, sizes = stack_views(views)
    precisions = []
    for train, test in islice(twenty_splits(len(Y)), splits):
        model = CISFClassifier(sizes, kernel=kernel, random_state=0).fit(X[train], Y[train])
        precisions.append(ranking_average_precision(Y[test], model.decision_function(X[test])))
    assert np.mean(precisions) >= target


def test_the_individual_maps_bring_the_defaults_level_with_ridge_regression(real_data):
    means = []
    for name, n_splits in [("emotions", 10), ("scene", 4), ("birds", 10)]:
        views, Y = real_data(name)
        X, sizes = stack_views(views)
        ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-1, 6, 15)))
        models = CISFClassifier(sizes), CISFClassifier(sizes, individual=False), ridge
        precisions = [
            [
                experiments.validation_precision(m.fit(X[train], Y[train]), X[test], Y[test])
                for m in models
            ]
            for train, test in islice(twenty_splits(len(Y)), n_splits)
        ]
        means.append(np.mean(precisions, axis=0))
    default, without_individual, ridge = np.transpose(means)
    assert (default - ridge).min() > -0.005
    assert (default - ridge).mean() > 0
    assert (default - without_individual).mean() > 0.003


@pytest.mark.parametrize(("name", "target"), [("emotions", 0.73), ("scene", 0.77)])
def test_average_precision_with_half_of_the_data_hidden(real_data, name, target):
    precisions = [
        multilabel_figures.average_precision(
            CISFClassifier(kernel="rbf", random_state=seed), *real_data(name), seed, half=True
        )
        for seed in range(5)
    ]
    assert np.mean(precisions) >= target


def test_the_half_protocol_leaves_each_row_a_view():
    views, Y = multilabel_figures.hide_half(*make_problem(2000), seed=0)
    present = np.column_stack([~np.isnan(view).all(axis=1) for view in views])
    assert present.any(axis=1).all()
    assert present.mean() == pytest.approx(1 / 2 + 1 / 8 / 3, abs=0.02)
    assert np.isnan(Y).mean() == pytest.approx(1 / 2, abs=0.02)


def test_validation_figures_do_not_depend_on_the_test_rows(tmp_path, capsys):
    def figures(*flags):
        np.savez(tmp_path / "toy.npz", view0=views[0], view1=views[1], y=Y)
        multilabel_figures.main([str(tmp_path), "--sets", "toy", "--splits", "1", *flags])
        return capsys.readouterr().out

    views, Y = make_problem(200, (5, 3))
    before = figures("--validation"), figures()
    test = multilabel_figures.make_split(200, 0).test
    Y[test] = 1 - Y[test]
    assert figures("--validation") == before[0]
    assert figures() != before[1]


def test_the_brief_experiment_on_square_roots(tmp_path):
    views, Y = make_problem(150, (6, 4))
    np.savez(tmp_path / "toy.npz", view0=np.exp(views[0] / 5), view1=np.exp(views[1] / 5), y=Y)
    flags = ["--output", str(tmp_path), "--runs", "1", "--brief", "--sqrt"]
    experiments.main([str(tmp_path / "toy.npz"), *flags])
    rows = (tmp_path / "report.md").read_text("utf-8").splitlines()[6:]
    assert len(rows) == 6
    assert all(float(row.split("|")[-2]) > 0.6 for row in rows)
