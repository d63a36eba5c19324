"""Fits that never see all their rows at once: partial_fit, and sparse input."""

import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.cisf.problems import assert_same_scores, make_problem, make_sparse_problem
from viewfuse import CISFClassifier, stack_views
from viewfuse.cisf import _solve
from viewfuse.cisf._moments import Moments

SIZES = (5, 3, 8)


@pytest.fixture
def data():
    views, Y = make_problem(300, SIZES)
    return stack_views(views)[0], Y


@pytest.mark.parametrize("thin", [False, True])
def test_moments_over_many_blocks_of_sorted_rows_far_from_zero(thin):
    rng = np.random.default_rng(0)
    drifting = np.sort(rng.normal(1e6, 1, (20_000, 3)), axis=0)
    other = sparse.random_array((20_000, 4), density=0.01 if thin else 0.5, format="csr", rng=rng)
    Y = np.sort(rng.random((20_000, 2)) > 0.5, axis=0)
    moments, rows = Moments.of([other, drifting], Y), np.hstack([other.toarray(), drifting, Y])
    assert_allclose(moments.mean, rows.mean(axis=0), rtol=1e-13)
    assert_allclose(np.triu(moments.scatter), np.triu(np.cov(rows.T) * 19_999), atol=1e-7)


@pytest.mark.parametrize("settings", [{}, {"solver": "alm"}, {"unit_length": True}], ids=str)
@pytest.mark.parametrize("cuts", [[1, 2, 150], range(1, 300), [299]], ids=len)
def test_partial_fit_gives_the_model_of_fit(data, settings, cuts):
    X, Y = data
    X[:, 1] = 0.1
    model = CISFClassifier(SIZES, **settings)
    for chunk, labels in zip(np.split(X, cuts), np.split(Y, cuts), strict=True):
        model.partial_fit(chunk, labels)
    assert_same_scores(model, CISFClassifier(SIZES, **settings).fit(X, Y), X)


def test_partial_fit_with_one_class_a_chunk(data):
    X, y = data[0], np.array(["a", "b", "c"])[data[1][:, :2].sum(axis=1)]
    model = CISFClassifier(SIZES)
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X, y)
    for name in "cab":
        model.partial_fit(X[y == name], y[y == name], classes=["c", "b", "a"])
    assert_same_scores(model, CISFClassifier(SIZES).fit(X, y), X)
    with pytest.raises(ValueError, match="'d', which fit did not see"):
        model.partial_fit(X[:2], ["a", "d"])
    with pytest.raises(ValueError, match="differs from the earlier"):
        model.partial_fit(X, y, classes=["a", "b", "c", "d"])


def test_partial_fit_solves_only_when_asked_and_does_not_grow(data):
    X, Y = data
    model, sizes = CISFClassifier(SIZES), []
    with mock.patch.object(_solve, "run_core", wraps=_solve.run_core) as solve:
        for _ in range(20):
            sizes.append(len(pickle.dumps(model.partial_fit(X, Y))))
        assert solve.call_count == 0
        model.predict(X)
        assert model.n_iter_ > 0
        assert solve.call_count == 1
        model.partial_fit(X, Y).predict(X)
        assert solve.call_count == 2
    assert sizes[-1] < sizes[1] + 16


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, Y: (X * np.nan, Y), "Every view is missing"),
        (lambda X, Y: (X * 1e200, Y), "too large"),
        (lambda X, Y: (X[:, 1:], Y), "15 features"),
        (lambda X, Y: (X, Y[:, 1:]), "3 labels, but fit had 4"),
        (lambda X, Y: (X, Y[:, :1]), "1 labels, but fit had 4"),
        (lambda X, Y: (X, Y[1:]), "inconsistent numbers of samples"),
    ],
)
def test_a_refused_chunk_changes_nothing(data, spoil, message):
    X, Y = data
    model = CISFClassifier(SIZES).partial_fit(X[:100], Y[:100])
    with pytest.raises(ValueError, match=message):
        model.partial_fit(*spoil(X, Y))
    assert_same_scores(model.partial_fit(X[100:], Y[100:]), CISFClassifier(SIZES).fit(X, Y), X)


def test_what_partial_fit_cannot_continue(data):
    assert not hasattr(CISFClassifier(kernel="rbf"), "partial_fit")
    with pytest.raises(ValueError, match="kept no moments"):
        CISFClassifier(form="samples").fit(*data).partial_fit(*data)
    with pytest.raises(ValueError, match="unit_length cannot change"):
        CISFClassifier().fit(*data).set_params(unit_length=True).partial_fit(*data)


def test_fit_forgets_earlier_chunks(data):
    X, Y = data
    model = CISFClassifier().partial_fit(X, 1 - Y).fit(X, Y)
    assert_array_equal(model.decision_function(X), CISFClassifier().fit(X, Y).decision_function(X))


@pytest.mark.parametrize("form", ["statistics", "samples"])
@pytest.mark.parametrize("density", [0.02, 0.3])
@pytest.mark.parametrize(
    "settings", [{}, {"standardize": False}, {"kernel": "rbf", "n_components": 30}], ids=str
)
def test_sparse_views_give_the_dense_model(form, density, settings):
    views, Y = make_sparse_problem(80, (60, 200, 10), density)
    dense = [view.toarray() for view in views]
    views[2] = dense[2]
    model = CISFClassifier(form=form, random_state=0, **settings).fit(views, Y)
    expected = CISFClassifier(random_state=0, **settings).fit(dense, Y).decision_function(dense)
    assert_allclose(model.decision_function(views), expected, atol=1e-7)
    assert_allclose(model.decision_function(dense), expected, atol=1e-7)


@pytest.mark.parametrize("settings", [{"unit_length": True}, {"kernel": "rbf"}], ids=str)
def test_an_entry_stored_in_two_halves_counts_once(data, settings):
    X, Y = sparse.csr_array(data[0]), data[1]
    halves = sparse.csr_array((np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr))
    expected = CISFClassifier(**settings).fit(X, Y).decision_function(X)
    assert_allclose(
        CISFClassifier(**settings).fit([halves], Y).decision_function([halves]), expected
    )
    assert halves.nnz == 2 * X.nnz


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((100_000, 300), {}),
        ((300, 100_000), {}),
        ((300, 100_000), {"kernel": "rbf"}),
        ((300, 100_000), {"unit_length": True}),
    ],
    ids=str,
)
def test_sparse_input_is_never_dense_as_a_whole(shape, settings):
    views, Y = make_sparse_problem(shape[0], [shape[1]], density=0.002)
    tracemalloc.start()
    try:
        CISFClassifier(**settings).fit(views, Y).predict(views)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * shape[0] * shape[1] / 5
