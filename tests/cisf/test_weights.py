"""sample_weight and class_weight."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.utils import compute_sample_weight

from tests.cisf.problems import assert_same_scores, make_problem, make_sparse_problem
from viewfuse import CISFClassifier, CISFClassifierCV, load, save, stack_views

COUNTS = np.random.default_rng(0).integers(4, size=60)
REPEATED = np.repeat(np.arange(60), COUNTS)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"form": "statistics"},
        {"form": "samples"},
        {"kernel": "rbf", "form": "statistics", "ridge": 0.01},
        {"kernel": "rbf", "form": "samples"},
    ],
    ids=str,
)
def test_whole_weights_repeat_rows(settings, gaps, container):
    views, Y = make_problem(60, (5, 150))
    Y = Y.astype(float)
    views[0][::9, 1] = np.nan
    if gaps:
        views[1][::4] = Y[::5, 1] = np.nan
    model = CISFClassifier(**settings).fit(list(map(container, views)), Y, COUNTS)
    repeated = clone(model).fit([view[REPEATED] for view in views], Y[REPEATED])
    assert_same_scores(model, repeated, views, atol=1e-6)


def test_weights_on_thin_sparse_views():
    views, Y = make_sparse_problem(60, (50, 50), 0.02)
    model = CISFClassifier(form="statistics").fit(views, Y, COUNTS)
    repeated = clone(model).fit([view[REPEATED] for view in views], Y[REPEATED])
    assert_same_scores(model, repeated, views, atol=1e-7)


@pytest.mark.parametrize("factor", [1e-200, 1e-9, 1e4, 1e300])
@pytest.mark.parametrize("settings", [{}, {"form": "samples"}, {"kernel": "rbf"}], ids=str)
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_other_weights_are_relative(factor, settings, class_weight):
    views, Y = make_problem()
    weights = np.random.default_rng(0).uniform(0.1, 2, 60)
    model = CISFClassifier(class_weight=class_weight, **settings).fit(views, Y, weights * factor)
    assert_same_scores(model, clone(model).fit(views, Y, weights), views)


@pytest.mark.parametrize("class_weight", ["balanced", {"a": 3, "b": 0.5}, {"c": 0}])
def test_class_weight_multiplies_sample_weight(class_weight, tmp_path):
    views, Y = make_problem()
    y = np.array(list("abc"))[Y[:, :2].sum(axis=1)]
    model = CISFClassifier(class_weight=class_weight).fit(views, y, COUNTS)
    by_row = np.zeros(60)
    by_row[REPEATED] = compute_sample_weight(class_weight, y[REPEATED])
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").class_weight == class_weight
    assert_same_scores(model, CISFClassifier().fit(views, y, COUNTS * by_row), views)


@pytest.mark.parametrize("estimator", [CISFClassifier, CISFClassifierCV])
@pytest.mark.parametrize("as_matrix", [False, True])
def test_balanced_finds_a_class_of_one_percent(estimator, as_matrix):
    rng = np.random.default_rng(0)
    y = rng.choice(2, 10_000, p=[0.99, 0.01])
    X = rng.normal(size=(2, 20))[y] * 0.8 + rng.normal(size=(len(y), 20))
    target = np.column_stack([y, X[:, 0] > 0]) if as_matrix else y

    def found(class_weight):
        model = estimator((10, 10), class_weight=class_weight).fit(X[:5000], target[:5000])
        return model.predict(X[5000:]).reshape(5000, -1)[:, 0]

    is_rare, balanced = y[5000:] == 1, found("balanced")
    assert found(None)[is_rare].mean() < 0.2
    assert balanced[is_rare].mean() > 0.9
    assert balanced[~is_rare].mean() < 0.05


def test_balanced_labels_have_their_thresholds_between_the_mean_scores():
    views, Y = make_problem(200)
    Y[:, 3] = 0
    scores = CISFClassifier(class_weight="balanced").fit(views, Y).decision_function(views)
    for score, label in zip(scores.T[:3], Y.T, strict=False):
        assert score[label == 1].mean() == pytest.approx(-score[label == 0].mean())
    assert_allclose(scores[:, 3], -0.5)


def test_a_weighted_search_agrees_with_grid_search():
    views, Y = make_problem(120)
    X, sizes = stack_views(views)
    y, weights = Y[:, 0], np.random.default_rng(0).uniform(0.1, 2, 120)
    grid = {"class_weight": [None, "balanced", {0: 1, 1: 9}]}
    ours = CISFClassifierCV(sizes, param_grid=grid, cv=KFold(3)).fit(X, y, weights)
    theirs = GridSearchCV(CISFClassifier(sizes), grid, cv=KFold(3)).fit(X, y, sample_weight=weights)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_same_scores(ours, theirs, X)


def test_the_default_score_of_a_search_is_weighted():
    views, Y = make_problem()
    half = np.arange(60) < 30
    search = CISFClassifierCV(param_grid={}, cv=[(half, ~half)]).fit(views, Y, COUNTS)
    repeated = CISFClassifierCV(param_grid={}, cv=[(half[REPEATED], ~half[REPEATED])])
    repeated.fit([view[REPEATED] for view in views], Y[REPEATED])
    assert search.best_score_ == pytest.approx(repeated.best_score_)


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "message"),
    [
        (None, -COUNTS, "Negative values"),
        (None, COUNTS * np.nan, "sample_weight contains NaN"),
        (None, COUNTS[1:], r"shape \(60,\)"),
        (None, COUNTS * 0, "weight of every usable row is zero"),
        ("even", None, "class_weight must be None"),
        ({0: -1}, None, "not negative"),
        ({0: 0, 1: 0}, None, "every row zero"),
    ],
)
def test_bad_weights(class_weight, sample_weight, message):
    views, Y = make_problem()
    with pytest.raises(ValueError, match=message):
        CISFClassifier(class_weight=class_weight).fit(views, Y[:, 0], sample_weight)


def test_where_class_weight_cannot_apply():
    views, Y = make_problem()
    with pytest.raises(ValueError, match="no one class to weigh"):
        CISFClassifier(class_weight={0: 1, 1: 5}).fit(views, Y)
    with pytest.raises(ValueError, match="partial_fit does not take class_weight"):
        CISFClassifier(class_weight="balanced").partial_fit(views, Y)
