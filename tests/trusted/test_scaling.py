"""Rank scores: skew, outliers and units do no harm, and each view may have its own scaling."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats

from tests.trusted.jobs import word_counts
from viewfuse import TrustedClassifier
from viewfuse._features import splits
from viewfuse._features.scaling import LARGEST_FEATURE, Scaler, fit_scaler

QUICK = {"hidden_layer_sizes": (32,), "random_state": 0}


def scores_of(X, new=None, is_sparse=False):
    new = X if new is None else new
    scaler = fit_scaler(X, np.arange(X.shape[0]), "rank", is_sparse)
    return scaler.transform(new, np.arange(new.shape[0]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_scores_are_those_of_the_ranks(instruction_set, dtype):
    rng = np.random.default_rng(0)
    z = rng.standard_normal(500)
    X = np.c_[z, np.exp(3 * z), 1e6 - z**3 * 1e4, z.round(), np.r_[z[1:], 1e37]].astype(dtype)
    expected = stats.zscore(special.ndtri((stats.rankdata(X, axis=0) - 0.5) / 500))
    assert np.quantile(np.abs(scores_of(X) - expected), 0.98, axis=0).max() < 0.12


@pytest.mark.parametrize("seed", range(10))
def test_the_scores_never_fall_and_stay_bounded(seed):
    rng = np.random.default_rng(seed)
    n_rows = rng.choice([1, 2, 3, 9, 200])
    X = rng.standard_cauchy((n_rows, 40)).round(seed % 3) * 10.0 ** rng.integers(-200, 200, 40)
    X[rng.random(X.shape) < rng.random(40)], X[rng.random(X.shape) < 0.2] = 0, np.nan
    new = np.sort(np.nan_to_num(X)[:, None] * [[-9], [0.5], [1], [9]], axis=None).reshape(-1, 1)
    scores = scores_of(X, np.tile(new, 40))
    assert (np.diff(scores, axis=0) >= -1e-5).all()
    assert np.abs(scores).max() <= 6.001


@pytest.mark.parametrize("width", [1, 7, 16, 53])
@pytest.mark.parametrize(("offset", "factor"), [(0, 1), (3, 1), (0, 2)])
def test_a_scaler_that_changes_little_still_fills_and_caps(instruction_set, width, offset, factor):
    X = np.random.default_rng(0).standard_normal((4, width, width), np.float32)
    for rows, odd in zip(X, [np.nan, 1e30, -1e30], strict=False):
        np.fill_diagonal(rows, odd)
    X, scaler = X.reshape(-1, width), Scaler.identity(width)
    scaler.offset[-1], scaler.factor[-1] = offset, factor
    expected = np.nan_to_num((X - scaler.offset) * scaler.factor)
    expected = expected.clip(-LARGEST_FEATURE, LARGEST_FEATURE).astype(np.float32)
    assert_array_equal(scaler.transform(X, np.arange(len(X))), expected)


def test_a_flag_is_scaled_as_under_capped_scaling():
    X = (np.arange(1000)[:, None] < [1, 20, 500]).astype(float)
    capped = fit_scaler(X, np.arange(1000), "capped", False).transform(X, np.arange(1000))
    assert_allclose(scores_of(X), capped, atol=1e-5)


def test_a_sparse_view_stays_sparse_and_keeps_its_signs_beside_a_spike():
    X = word_counts(np.arange(300) % 2, 2000).toarray() * np.where(np.arange(2000) % 2, 1, -1)
    X[0, np.abs(X).sum(axis=0).argmax()] *= 1e6
    scores = scores_of(sparse.csr_array(X), is_sparse=True)
    assert_array_equal(np.sign(scores.toarray()), np.sign(X))
    assert 0.3 < np.median(np.abs(scores.data)) <= np.abs(scores.data).max() <= 3


@pytest.mark.filterwarnings("ignore:.*postcode")
def test_a_category_of_many_levels_does_not_spoil_the_numbers_beside_it():
    rng, y = np.random.default_rng(0), np.arange(5000) % 2
    X = pd.DataFrame({"age": rng.normal(50 + 20 * y, 8), "lab": rng.normal(1.5 * y - 1)})
    X["postcode"] = rng.integers(1500, size=5000).astype(str)
    model = TrustedClassifier(categorical="postcode", **QUICK).fit(X[:4000], y[:4000])
    assert model._fitted.model.scalers[0].is_sparse
    assert model.score(X[4000:], y[4000:]) > 0.9


def test_scaling_each_batch_gives_what_scaling_once_does(small, monkeypatch):
    expected = small.model().fit(small.X, small.y).predict_proba(small.X)
    monkeypatch.setattr(splits, "_SCALED_VALUES", 0)
    assert_array_equal(small.model().fit(small.X, small.y).predict_proba(small.X), expected)


def test_skewed_features_are_as_good_as_their_logarithms():
    rng = np.random.default_rng(0)
    Z, y = rng.normal(size=(1150, 300)), rng.integers(2, size=1150)
    Z[:, :10] += y[:, None]
    plain = TrustedClassifier(random_state=0).fit(Z[:150], y[:150]).score(Z[150:], y[150:])
    X = np.exp(2 * Z)
    model = TrustedClassifier(random_state=0).fit(X[:150], y[:150])
    assert model.score(X[150:], y[150:]) > plain - 0.02 > 0.8
    assert (model.check_views(X[150:]) != "ok").mean(axis=None) < 0.03


@pytest.mark.parametrize(("share", "value"), [(0, 9999), (0, 1e37), (0.03, -999)])
def test_stray_values_in_training_do_no_harm(share, value):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1600, 12)), rng.integers(2, size=1600)
    X[:, 0] += 4 * y
    training = np.where(rng.random((600, 12)) < share, value, X[:600])
    training[0, 0] = value
    assert TrustedClassifier((6, 6), **QUICK).fit(training, y[:600]).score(X[600:], y[600:]) > 0.96


def test_each_view_may_have_its_own_scaling():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = {
        "counts": rng.poisson(3, (200, 20)),
        "age": 40 + 20 * y[:, None] + rng.normal(size=(200, 1)),
    }
    model = TrustedClassifier(scaling={"counts": "sqrt"}, **QUICK).fit(X, y)
    assert model.predict({"age": np.array([[40.0], [60]])}).tolist() == [0, 1]
    assert_allclose(
        model.predict_proba(X | {"counts": 7 * X["counts"]}), model.predict_proba(X), 1e-4
    )
    with_category = {"a": pd.DataFrame({"n": rng.random(200), "kind": rng.choice(["p", "q"], 200)})}
    for scaling, data, message in [
        ("sqrt", X, "means nothing for 'age'"),
        ("sqrt", with_category, "means nothing for 'a'"),
        ({"count": "sqrt"}, X, "scaling names 'count'"),
        ({"age": "log"}, X, "scaling of 'age' must be one of"),
    ]:
        with pytest.raises(ValueError, match=message):
            TrustedClassifier(scaling=scaling).fit(data, y)
