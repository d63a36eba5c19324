"""Fits on rows that lack views or labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, KFold

from bench.multilabel_figures import hide_half
from tests.cisf.problems import assert_same_scores, make_problem
from viewfuse import CISFClassifier, CISFClassifierCV, load, save, stack_views
from viewfuse.cisf import _gaps
from viewfuse.metrics import ranking_average_precision

RBF = {"kernel": "rbf", "n_components": 40, "random_state": 0}
PLAIN_RIDGE = {"alpha": 0, "gamma": 0, "individual": False, "gain": 1, "standardize": False}
routes = pytest.mark.parametrize("settings", [{}, RBF, {"solver": "alm", "max_iter": 500}], ids=str)


@pytest.mark.parametrize("width", [4, 90])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_each_view_is_regressed_on_the_rows_that_have_it(container, width):
    views, Y = make_problem(80, (width, 3))
    has_view = (Y[:, 0] == 1) | (np.arange(80) % 3 == 0)  # it depends on a label
    gappy = [container(np.where(has_view[:, None], views[0], np.nan)), views[1]]
    model = CISFClassifier(ridge=0.1, **PLAIN_RIDGE).fit(gappy, Y)
    own = views[0][has_view]
    ridge = Ridge(0.1 * len(own) * own.var(axis=0).sum()).fit(own, Y[has_view])
    assert_allclose(model.decision_function([views[0], None]) + 0.5, ridge.predict(views[0]))


@pytest.mark.parametrize(("width", "n_complete"), [(4, 50), (4, 5), (90, 50)])
def test_the_individual_maps_are_regressed_on_the_complete_rows(width, n_complete):
    views, Y = make_problem(80, (width, 3))
    whole = np.arange(80) % 50 < n_complete if n_complete < 50 else np.arange(80) >= 30
    gappy = [np.where(whole[:, None], views[0], np.nan), views[1]]
    model = CISFClassifier(ridge=0.1, standardize=False).fit(gappy, Y)
    centred = [(view - np.nanmean(view, axis=0))[whole] for view in gappy]
    parts = list(zip(model.view_weights_, centred, model.common_coef_, strict=True))
    residual = Y[whole] - Y.mean(axis=0) - sum(mu * X @ coef.T for mu, X, coef in parts)
    totals = [np.nansum(np.nanvar(view, axis=0) * np.isfinite(view).sum(axis=0)) for view in gappy]
    scales = np.sqrt(model.view_weights_ / totals)
    scaled = np.hstack([scale * X for scale, X in zip(scales, centred, strict=True)])
    expected = Ridge(0.1, fit_intercept=False).fit(scaled, residual).predict(scaled)
    found = model.view_weights_ @ model.view_scores(gappy)[1][whole]
    assert_allclose(found, expected, atol=1e-9)


def test_imputation_tends_to_a_regression_on_the_known_rows(monkeypatch):
    monkeypatch.setattr(_gaps, "_ROUNDS", 200)
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(200, 2))
    Y = 1.0 * (rng.random((200, 2)) < 0.3 + 0.4 * X)  # no prediction needs clipping
    known = rng.random(Y.shape) < 0.6
    known[~known.any(axis=1)] = True
    model = CISFClassifier(ridge=0.1, **PLAIN_RIDGE).fit(X, np.where(known, Y, np.nan))
    for label, rows in enumerate(known.T):
        ridge = Ridge(0.1 * len(X) * X.var(axis=0).sum()).fit(X[rows], Y[rows, label])
        assert_allclose(model.decision_function(X)[:, label] + 0.5, ridge.predict(X))


@routes
def test_a_few_gaps_move_the_model_little(settings):
    views, Y = make_problem(400)
    gappy, unsure = [view.copy() for view in views], Y.astype(float)
    gappy[0][0] = unsure[1, 2] = np.nan
    settings = settings | {"n_components": 400, "ridge": 0.01}
    model = CISFClassifier(**settings).fit(gappy, unsure)
    assert_same_scores(model, clone(model).fit(views, Y), views, atol=0.1)


@routes
def test_half_of_everything_beats_the_whole_rows_and_keeps_the_frequencies(settings):
    views, Y = make_problem(1200, (15, 10, 20))
    gappy, unsure = hide_half([view[:400] for view in views], Y[:400], 0)
    whole = ~np.isnan(np.hstack(gappy)).any(axis=1)
    new = [view[400:] for view in views]
    scores = CISFClassifier(**settings).fit(gappy, unsure).decision_function(new)
    naive = CISFClassifier(**settings).fit([view[whole] for view in gappy], unsure[whole] == 1)
    rival = ranking_average_precision(Y[400:], naive.decision_function(new))
    assert ranking_average_precision(Y[400:], scores) > rival + 0.05
    assert_allclose(scores.mean(axis=0) + 0.5, np.nanmean(unsure, axis=0), atol=0.08)


@routes
def test_sparse_views_and_frames_give_the_dense_model(settings):
    views, Y = make_problem(120)
    gappy, unsure = hide_half(views, Y, 0)
    gappy[2][::7, 1] = np.nan
    model = CISFClassifier(**settings).fit(gappy, unsure)
    for labels in (sparse.csr_array(unsure), pd.DataFrame(unsure).astype("boolean")):
        other = clone(model).fit(list(map(sparse.csr_array, gappy)), labels)
        assert_same_scores(other, model, gappy, atol=1e-7)


def test_rows_without_a_view_or_a_label_change_nothing():
    views, Y = make_problem()
    expected = CISFClassifier().fit([view[2:] for view in views], Y[2:])
    Y = Y.astype(float)
    Y[0] = views[0][1] = views[1][1] = views[2][1] = np.nan
    assert_same_scores(CISFClassifier().fit(views, Y), expected, views)
    Y[2:], Y[1] = np.nan, 0
    with pytest.raises(ValueError, match="known label"):
        CISFClassifier().fit(views, Y)


def test_a_label_that_is_never_known_or_never_on_is_never_predicted_and_does_no_harm():
    views, Y = make_problem(120)
    gappy, unsure = hide_half(views, Y, 0)
    never_off = np.where(np.isnan(unsure[:, 0]), np.nan, 0)
    wider = np.column_stack([unsure, np.full(120, np.nan), never_off])
    scores = CISFClassifier().fit(gappy, wider).decision_function(gappy)
    assert_allclose(scores[:, 4:], -0.5)
    assert_allclose(scores[:, :4], CISFClassifier().fit(gappy, unsure).decision_function(gappy))


@pytest.mark.parametrize("settings", [{}, RBF], ids=str)
@pytest.mark.parametrize("n_present", [0, 1])
def test_a_view_that_is_all_but_absent_is_ignored_with_a_warning(settings, n_present):
    views, Y = make_problem()
    gappy = [view.copy() for view in views]
    gappy[1][n_present:] = np.nan
    with pytest.warns(UserWarning, match="Fewer than two training rows have 'view1'"):
        model = CISFClassifier(**settings).fit(gappy, Y)
    assert model.view_weights_[1] == 0
    assert_allclose(model.decision_function(views), model.decision_function(gappy))


@routes
def test_views_that_never_meet_are_fused(settings):
    views, Y = make_problem(400, (6, 6))
    gappy = [view.copy() for view in views]
    gappy[0][::2] = gappy[1][1::2] = np.nan
    model = CISFClassifier(**settings).fit(gappy, Y)
    errors = [np.mean(model.predict(X) != Y) for X in (views, [views[0], None], [None, views[1]])]
    assert errors[0] < min(errors[1:])


def test_a_wide_view_of_noise_in_a_few_rows_does_not_take_over():
    views, Y = make_problem(300)
    noise = np.full((300, 50), np.nan)
    noise[:6] = np.random.default_rng(1).normal(size=(6, 50))
    weights = CISFClassifier(ridge=1e-6).fit([*views, noise], Y).view_weights_
    assert weights.argmin() == 3


def test_a_rare_view_gets_landmarks_of_its_own_and_survives_a_file(tmp_path):
    views, Y = make_problem(400)
    views[0][30:] = np.nan
    model = CISFClassifier(**RBF).fit(views, Y)
    assert [coef.any(axis=0).sum() for coef in model.common_coef_] == [30, 40, 40, 30]
    save(model, tmp_path / "model")
    assert_array_equal(*(m.decision_function(views) for m in (model, load(tmp_path / "model"))))


@pytest.mark.parametrize("settings", [{}, RBF], ids=str)
@pytest.mark.parametrize("named", [False, True])
def test_the_search_agrees_with_grid_search(settings, named):
    views, Y = make_problem(150)
    views, Y = hide_half(views, Y, 0)
    X, sizes = stack_views(views)
    grid = {"gamma": [0.05, 0.5], "class_weight": [None, "balanced"]}
    scorer = make_scorer(ranking_average_precision, response_method="decision_function")
    ours = CISFClassifierCV(
        sizes, param_grid=grid, cv=KFold(3), scoring=scorer if named else None, **settings
    ).fit(X, Y)
    theirs = GridSearchCV(CISFClassifier(sizes, **settings), grid, cv=KFold(3), scoring=scorer)
    theirs.fit(X, Y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_same_scores(ours, theirs, X)


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("groups", [None, np.arange(150) // 10])
def test_the_default_folds_take_gaps(cv, groups):
    views, Y = hide_half(*make_problem(150), 0)
    assert CISFClassifierCV(param_grid={}, cv=cv).fit(views, Y, groups=groups).best_score_ > 0.7


def test_partial_fit_invents_no_value_for_a_feature_that_it_has_not_seen():
    views, Y = make_problem()
    blank = [views[0].copy(), *views[1:]]
    blank[0][:, 1] = np.nan
    with pytest.raises(ValueError, match=r"column 1 .* blank throughout the first chunk"):
        CISFClassifier().partial_fit(blank, Y)
    later = CISFClassifier().partial_fit(views, Y).partial_fit(blank, Y)
    blank[0][:, 1] = views[0][:, 1].mean()
    assert_same_scores(later, CISFClassifier().partial_fit(views, Y).partial_fit(blank, Y), views)


def test_partial_fit_pairs_labels_by_name():
    views, Y = make_problem()
    labels = pd.DataFrame(Y).add_prefix("label")
    model = CISFClassifier().partial_fit(views, labels).partial_fit(views, labels.iloc[:, ::-1])
    assert_same_scores(model, CISFClassifier().partial_fit(views, Y).partial_fit(views, Y), views)
    with pytest.raises(ValueError, match="but fit had 'label0'"):
        model.partial_fit(views, labels.add_prefix("new_"))


def test_partial_fit_names_the_gap_and_loses_nothing():
    views, Y = make_problem()
    gappy, unsure = hide_half(views, Y, 0)
    model = CISFClassifier().partial_fit(views, Y)
    with pytest.raises(ValueError, match=r"some lack 'view0'.*call fit"):
        model.partial_fit(gappy, Y)
    with pytest.raises(ValueError, match="y contains NaN"):
        model.partial_fit(views, unsure)
    assert_same_scores(model, CISFClassifier().fit(views, Y), views)
    with pytest.raises(ValueError, match="without gaps"):
        model.fit(gappy, Y).partial_fit(views, Y)
