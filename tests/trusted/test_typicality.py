"""Typicality, and sets and accepted answers that suit the row at hand."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.metrics import roc_auc_score

from viewfuse import TrustedClassifier, TrustedMultiLabelClassifier

QUICK = {"hidden_layer_sizes": (32,), "random_state": 0}


def one_strong_view(n_rows, seed):
    """Many classes, so that a threshold from whole rows is far too high for the weak view."""
    rng, centres = np.random.default_rng(seed), np.random.default_rng(99).normal(size=(12, 16))
    y = rng.integers(12, size=n_rows)
    return rng.normal(size=(n_rows, 16)) + centres[y] * np.repeat([2.0, 0.5], 8), y


def hiding(X, columns):
    X = X.copy()
    X[:, columns] = np.nan
    return X


@pytest.fixture(scope="module")
def model():
    return TrustedClassifier((8, 8), **QUICK).fit(*one_strong_view(1200, 0))


@pytest.mark.parametrize("hidden", [slice(0), slice(8), slice(8, 16)])
def test_ordinary_rows_have_a_uniform_typicality(model, hidden):
    typicality = model.typicality(hiding(one_strong_view(3000, 1)[0], hidden))
    assert np.mean(typicality <= 0.05) == pytest.approx(0.05, abs=0.025)
    assert np.mean(typicality <= 0.5) == pytest.approx(0.5, abs=0.12)


def test_label_sets_have_a_typicality():
    X, y = one_strong_view(2200, 0)
    model = TrustedMultiLabelClassifier((8, 8), **QUICK).fit(X[:1200], np.c_[y < 6, y % 2][:1200])
    assert np.mean(model.typicality(X[1200:]) <= 0.05) == pytest.approx(0.05, abs=0.03)
    assert not model.typicality(1000 * X[:50]).any()


def test_a_class_that_training_lacked_is_less_typical(digits):
    is_known = digits.y_train < 8
    model = TrustedClassifier((24, 16, 24), **QUICK).fit(
        digits.X_train[is_known], digits.y_train[is_known]
    )
    assert roc_auc_score(digits.y < 8, model.typicality(digits.X)) > 0.85


def test_a_rows_typicality_does_not_depend_on_its_batch(model):
    X = one_strong_view(200, 1)[0]
    X[::3, :8], X[1::7, 9] = np.nan, np.nan
    assert_array_equal(model.typicality(X), [model.typicality(row[None])[0] for row in X])


def test_junk_is_not_typical_and_not_accepted(model):
    X = one_strong_view(300, 1)[0]
    assert model.accept(X, max_error=0.1).mean() > 0.9
    for junk in (np.nan * X, 1000 * X, 0 * X, X * np.repeat([1, 1000], 8)):
        assert not model.typicality(junk).any()
        assert not model.accept(junk, max_error=1).any()


def test_typicality_needs_calibration(small):
    model = small.model(calibration=None).fit(small.X, small.y)
    assert not model.has_typicality_
    with pytest.raises(ValueError, match="typicality needs a model that was fitted with calib"):
        model.typicality(small.X)


@pytest.mark.parametrize(("calibration", "calibrates"), [("cv", False), ("cv", True), (None, True)])
def test_sets_and_bounds_hold_with_a_view_missing(calibration, calibrates):
    model = TrustedClassifier((8, 8), calibration=calibration, **QUICK).fit(
        *one_strong_view(1200, 0)
    )
    if calibrates:
        model.calibrate(*one_strong_view(1000, 2))
    X, y = one_strong_view(4000, 1)
    for hidden in (slice(0), slice(8), slice(8, 16), slice(16)):
        rows = hiding(X, hidden)
        assert model.predict_set(rows)[np.arange(len(y)), y].mean() > 0.87
        is_accepted = model.accept(rows, max_error=0.1)
        assert np.sum((model.predict(rows) != y) & is_accepted) <= 0.1 * is_accepted.sum()
    assert model.predict_set(X).sum(axis=1).mean() < 1.1


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
def test_calibrate_refuses_training_rows_in_any_form(model, form):
    X, y = (
        np.concatenate(both)
        for both in zip(one_strong_view(1200, 0), one_strong_view(1200, 1), strict=True)
    )
    mixed, before = np.random.default_rng(0).permutation(2400)[:400], model._fitted
    with pytest.raises(ValueError, match="fitted on many of these rows"):
        model.calibrate(form(X[mixed]), y[mixed])
    with pytest.raises(ValueError, match="class 12, which fit did not see"):
        model.calibrate(X[1200:], y[1200:] + 1)
    assert model._fitted is before


def test_sets_cover_rows_whose_views_are_incomplete(model):
    X, y = one_strong_view(3000, 1)
    rows = hiding(X, np.arange(16) % 8 > 1)
    assert model.predict_set(rows)[np.arange(len(y)), y].mean() > 0.87


def test_calibrate_refuses_the_rows_that_stopped_the_training():
    rows, new = one_strong_view(300, 0), one_strong_view(200, 1)
    model = TrustedClassifier(early_stopping=True, **QUICK).fit(*rows, X_val=new[0], y_val=new[1])
    with pytest.raises(ValueError, match="fitted on many of these rows"):
        model.calibrate(*new)


def test_calibrate_counts_copies_once(small):
    model, (X, y) = small.model().fit(small.X[:100], small.y[:100]), (small.X[100:], small.y[100:])
    assert model.n_calibration_rows_ == 100
    assert model.calibrate(np.tile(X, (3, 1)), np.tile(y, 3)).n_calibration_rows_ == 50
