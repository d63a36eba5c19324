"""Columns that do not vary, histograms and sparse words."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits

from tests.cisf.problems import assert_same_scores, make_problem
from viewfuse import CISFClassifier, CISFClassifierCV, load, save

RBF = {"kernel": "rbf", "n_components": 100, "random_state": 0}
routes = pytest.mark.parametrize(
    "settings", [{"form": "statistics"}, {"form": "samples"}, RBF], ids=str
)


@routes
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_column_that_is_constant_up_to_round_off_is_constant(settings, container, weighted):
    X, y = (part[:300] for part in load_digits(return_X_y=True))
    weights = np.linspace(0.5, 2, 300) if weighted else None
    padded = np.column_stack([X, np.where(np.arange(300) % 2, 0.3, 0.1 + 0.2)])
    model = CISFClassifier(**settings).fit(container(padded), y, weights)
    expected = clone(model).fit(X, y, weights).decision_function(X)
    assert_allclose(model.decision_function(padded.astype(np.float32)), expected, atol=1e-8)


def test_a_view_that_is_wide_only_by_its_constant_columns():
    views, Y = make_problem()
    wide = np.full((60, 500), 7.0)
    wide[:, ::100] = views[0]
    model, narrow = CISFClassifier().fit([wide, views[1]], Y), CISFClassifier().fit(views[:2], Y)
    assert_allclose(model.common_coef_[0][:, ::100], narrow.common_coef_[0])
    assert np.count_nonzero(model.common_coef_[0].any(axis=0)) == 5
    assert_allclose(model.intercept_, narrow.intercept_)


def histograms():
    """Counts whose totals differ from row to row, with one empty histogram."""
    views, Y = make_problem(90)
    counts = [np.abs(view).round() * np.arange(1, 91)[:, None] for view in views]
    counts[0][0] = 0
    roots = [np.sqrt(view / np.maximum(view.sum(axis=1, keepdims=True), 1)) for view in counts]
    return counts, roots, Y


@routes
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("estimator", [CISFClassifier, CISFClassifierCV])
def test_sqrt_takes_the_roots_of_each_views_shares(estimator, container, settings, tmp_path):
    counts, roots, Y = histograms()
    grid = {"param_grid": {}} if estimator is CISFClassifierCV else {}
    given = list(map(container, counts))
    save(estimator(scaling="sqrt", **grid, **settings).fit(given, Y), tmp_path / "model")
    expected = CISFClassifier(standardize=False, **settings).fit(roots, Y)
    counts[1][5] = roots[1][5] = np.nan
    scores = load(tmp_path / "model").decision_function(list(map(container, counts)))
    assert_allclose(scores, expected.decision_function(roots), atol=1e-7)


def test_sqrt_in_chunks_and_through_a_file(tmp_path):
    counts, _, Y = histograms()
    first = CISFClassifier(scaling="sqrt").partial_fit([view[:40] for view in counts], Y[:40])
    save(first, tmp_path / "model")
    model = load(tmp_path / "model").partial_fit([view[40:] for view in counts], Y[40:])
    assert_same_scores(model, clone(model).fit(counts, Y), counts)
    assert not hasattr(model, "coef_")
    with pytest.raises(ValueError, match="cannot change"):
        model.set_params(scaling=None).partial_fit(counts, Y)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("settings", [{}, {"scaling": "sqrt"}, {"form": "samples"}], ids=str)
def test_a_view_of_zeros_is_missing_unless_training_had_one(container, settings):
    """One large feature leaves the scaled rows in a small patch, far from the origin."""
    views, Y = make_problem()
    views = [np.abs(view) + 1000 * np.eye(view.shape[1])[0] for view in views]
    model = CISFClassifier.from_preset("cisf", **settings).fit(views, Y)
    zeros = [container(0 * views[0]), *views[1:]]
    assert_allclose(model.decision_function(zeros), model.decision_function([None, *views[1:]]))

    views[0][0] = 0
    model.fit(views, Y)
    assert np.abs(model.decision_function(zeros)).max() < 2
    assert not np.isnan(model.view_scores(zeros)).any()


def test_sqrt_refuses_negative_values():
    counts, _, Y = histograms()
    model = CISFClassifier(scaling="sqrt").fit(counts, Y)
    counts[2][3, 1] = -2
    for call in (model.predict, lambda X: model.fit(X, Y)):
        with pytest.raises(ValueError, match="view 3 of 3 holds -2"):
            call(counts)
    with pytest.raises(ValueError, match="scaling must be None or 'sqrt'"):
        CISFClassifier(scaling="log").fit(counts, Y)


def test_rbf_is_the_wrong_choice_for_sparse_words():
    """The manual says so. Of each text's words, 8% belong to its class."""
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=900)
    words = (rng.zipf(1.15, size=(900, 80)) - 1) % 20_000
    topical = rng.integers(100, 250, size=words.shape) * 4 + y[:, None]
    words = np.where(rng.random(words.shape) < 0.08, topical, words)
    entries = np.ones(words.size), (np.repeat(np.arange(900), 80), words.ravel())
    X = sparse.csr_array(entries, shape=(900, 20_000))
    linear, rbf = (
        CISFClassifier(**settings).fit(X[:600], y[:600]).score(X[600:], y[600:])
        for settings in ({}, RBF | {"n_components": 300})
    )
    assert linear > 0.8
    assert rbf < linear - 0.2
