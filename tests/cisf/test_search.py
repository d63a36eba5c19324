from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)

from tests.cisf.problems import assert_same_scores, make_problem
from viewfuse import CISFClassifier, CISFClassifierCV, stack_views
from viewfuse.cisf._problem import Problem
from viewfuse.cisf._search import dealt_splits
from viewfuse.metrics import ranking_average_precision

SIZES = (5, 3, 8)
GRID = {"alpha": [0.01, 0.5], "gamma": [0.01, 0.5]}
PRECISION = make_scorer(ranking_average_precision, response_method="decision_function")


@pytest.fixture
def data():
    views, Y = make_problem(120, SIZES)
    return stack_views(views)[0], Y


def squared_error(model, X, Y):
    """Unlike a ranking, it shows the smallest difference between two models."""
    return -np.mean((model.decision_function(X) + 0.5 - Y) ** 2)


def assert_matches_grid_search(X, y, grid=GRID, cv=3, scoring=squared_error, **settings):
    ours = CISFClassifierCV(SIZES, param_grid=grid, cv=cv, scoring=scoring, **settings).fit(X, y)
    scoring = PRECISION if scoring is None and np.ndim(y) == 2 else scoring
    theirs = GridSearchCV(CISFClassifier(SIZES, **settings), grid, cv=cv, scoring=scoring).fit(X, y)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in (key for key in theirs.cv_results_ if key.endswith("test_score")):
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=1e-9, err_msg=key)
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert_same_scores(ours, theirs, X)


@pytest.mark.parametrize(
    "cv",
    [
        2,
        7,
        ShuffleSplit(2, random_state=0),
        TimeSeriesSplit(2),
        RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        [(np.arange(120) < 80, np.arange(120) >= 80)],
        [(np.arange(60, 100), np.arange(60)), (np.arange(60), np.arange(60, 120))],
    ],
    ids=["2", "7", "shuffled", "time", "repeated", "masks", "purged"],
)
def test_any_splits_give_the_results_of_grid_search(data, cv):
    assert_matches_grid_search(*data, cv=cv)


@pytest.mark.parametrize(
    "grid",
    [
        {"ridge": ["auto", 1.0], "standardize": [True, False], "unit_length": [True, False]},
        [{"kernel": ["rbf"], "n_components": [10, 20]}, {"common": [False]}, {"gain": [1]}],
        [{"solver": ["alm"], "gamma": [0.01, 0.2]}, {"form": ["samples"]}],
        {"objective": ["joint", "separate"], "eta": [0.5, 2]},
    ],
    ids=["preparation", "kernels", "solvers", "objectives"],
)
def test_any_setting_can_be_searched(data, grid):
    assert_matches_grid_search(*data, grid=grid, random_state=0)


@pytest.mark.parametrize("scoring", [None, "f1_macro"])
def test_scoring(data, scoring):
    X, Y = data
    frame = pd.DataFrame(X, index=np.arange(120)[::-1]).add_prefix("feature ")
    assert_matches_grid_search(frame, pd.DataFrame(Y, index=frame.index), scoring=scoring)
    assert_matches_grid_search(
        sparse.coo_array(X), Y[:, :2].sum(axis=1).astype(str), scoring=scoring
    )


def test_a_feature_that_varies_in_one_fold_only(data):
    X, Y = data
    X[:, 0] = np.where(np.arange(120) < 5, 1e6, 0)
    assert_matches_grid_search(X, Y)


def test_each_fold_is_prepared_once(data):
    with mock.patch.object(Problem, "from_rows", wraps=Problem.from_rows) as prepare:
        model = CISFClassifierCV(SIZES).fit(*data)
    assert len(model.cv_results_["params"]) == 16
    assert prepare.call_count == 5 + 1


def test_a_group_column_makes_the_folds(data):
    frame, groups = pd.DataFrame(data[0]).add_prefix("x"), np.arange(120) // 7
    search = CISFClassifierCV(SIZES, param_grid={})
    expected = search.fit(frame, data[1], groups=groups).best_score_
    frame["patient_id"] = groups
    assert search.set_params(group_column="patient_id").fit(frame, data[1]).best_score_ == expected
    with pytest.raises(ValueError, match="group_column='patient_id'"):
        CISFClassifierCV(param_grid={}).fit(frame, data[1])


def test_a_list_of_views_and_groups():
    views, Y = make_problem(120, SIZES)
    groups = np.arange(120) // 7
    model = CISFClassifierCV(param_grid=GRID).fit(views, Y, groups=groups)
    search = GridSearchCV(CISFClassifier(SIZES), GRID, cv=GroupKFold(5), scoring=PRECISION)
    search.fit(np.hstack(views), Y, groups=groups)
    assert_allclose(model.cv_results_["mean_test_score"], search.cv_results_["mean_test_score"])


def test_the_default_folds_are_stratified():
    y = np.repeat(np.arange(12), [50, *[10] * 10, 2])
    counts = [
        np.bincount(y[test], minlength=12) for _, test in dealt_splits(np.eye(12, dtype=bool)[y], 5)
    ]
    assert_array_equal(np.sum(counts, axis=0), np.bincount(y))
    assert np.ptp(counts, axis=0).max() == 1


def test_only_the_final_fit_warns(data):
    model = CISFClassifierCV(SIZES, param_grid={"max_iter": [100, 1]}, scoring=lambda *_: 0)
    assert model.fit(*data).cv_results_["converged"].tolist() == [True, False]
    with pytest.warns(ConvergenceWarning):
        model.set_params(param_grid={"max_iter": [1]}).fit(*data)


def test_the_preset(data):
    search = CISFClassifierCV.from_preset("cisf", view_sizes=SIZES, param_grid={}).fit(*data)
    assert_same_scores(
        search, CISFClassifier.from_preset("cisf", view_sizes=SIZES).fit(*data), data[0]
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"param_grid": {"aplha": [1]}}, r"names \['aplha'\]"),
        ({"param_grid": {"gamma": [0.1, -1]}}, "gamma must be"),
        ({"param_grid": []}, "no candidates"),
        ({"cv": []}, "cv must give splits"),
        ({"scoring": ["accuracy"]}, "one name or one callable"),
        ({"scoring": lambda *_: np.nan}, "Every candidate scored NaN"),
    ],
)
def test_a_bad_search_is_named(data, settings, message):
    model = CISFClassifierCV(**settings)
    with pytest.raises(ValueError, match=message):
        model.fit(*data)
    assert not hasattr(model, "classes_")


def test_a_fold_with_nothing_to_rank_is_refused():
    X = np.random.default_rng(0).normal(size=(40, 3))
    Y = (X > 0) & (np.arange(40) >= 20)[:, None]
    with pytest.raises(ValueError, match="scored NaN"):
        CISFClassifierCV(cv=2).fit(X, Y)
