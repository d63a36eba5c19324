"""An opinion for every label, with missing views and unknown labels."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse, special
from sklearn.metrics import f1_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import viewfuse
from tests.trusted.jobs import fields_of
from tests.trusted.test_classifier import REPEATED_ROWS, SHORT
from viewfuse import TrustedMultiLabelClassifier
from viewfuse.metrics import expected_calibration_error, ranking_average_precision

NAMES = ["calm", "loud", "sad", "fast", "live", "rare"]


def problem(n_rows=4000):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 24))
    logits = X @ rng.normal(0, 0.5, (24, 6)) - [0, 1, 1, 2, 3, 5]
    return X, (rng.random(logits.shape) < special.expit(logits)).astype(int)


def quick(**settings):
    return TrustedMultiLabelClassifier(
        **{"view_sizes": (8, 8, 8), "hidden_layer_sizes": (32,), "random_state": 0} | settings
    )


@pytest.fixture(scope="module")
def fitted():
    """A model of 900 rows with gaps, and new rows."""
    X, Y = problem()
    rng = np.random.default_rng(1)
    rows = np.where(np.repeat(rng.random((900, 3)) < 0.2, 8, axis=1), np.nan, X[:900])
    labels = pd.DataFrame(np.where(rng.random((900, 6)) < 0.3, np.nan, Y[:900]), columns=NAMES)
    return quick().fit(rows, labels), X[900:], Y[900:]


@parametrize_with_checks(
    [TrustedMultiLabelClassifier(learning_rate=0.05, **SHORT)],
    expected_failed_checks=lambda _: REPEATED_ROWS,
)
@pytest.mark.filterwarnings("ignore:On held-out rows")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_probabilities_are_calibrated_with_and_without_a_view(fitted):
    model, X, Y = fitted
    assert ranking_average_precision(Y, model.predict_proba(X)) > 0.85
    for rows in (
        X,
        np.where(np.arange(24) < 8, np.nan, X),
        np.where(np.arange(24) < 16, np.nan, X),
    ):
        probability = model.predict_proba(rows)
        assert expected_calibration_error(Y.ravel(), probability.ravel()) < 0.03
        assert_allclose(probability.mean(axis=0), Y.mean(axis=0), atol=0.05)


def test_each_label_has_an_opinion(fitted):
    model, X, _ = fitted
    X = X[:50].copy()
    X[2] = X[0]
    X[0, :8], X[1], X[2, 8:16] = np.nan, np.nan, 40 * X[2, 8:16]
    opinion = model.predict_opinion(X)
    assert_array_equal(opinion.probability, model.predict_proba(X))
    assert opinion.uncertainty.shape == opinion.conflict.shape == (50, 6)
    assert opinion.view_probability.shape == opinion.view_uncertainty.shape == (50, 6, 3)
    assert_allclose(opinion.belief.sum(axis=2) + opinion.uncertainty, 1, atol=1e-5)
    assert (opinion.view_uncertainty[0, :, 0] == 1).all()
    assert (opinion.uncertainty[1] == 1).all()
    assert model.check_views(X).to_numpy()[:3, :2].tolist() == [
        ["missing", "ok"],
        ["missing", "missing"],
        ["ok", "far"],
    ]


def test_sets_miss_about_the_share_that_is_asked(fitted):
    model, X, Y = fitted

    def missed(sets):
        has_label = Y.any(axis=1)
        return np.mean((Y * ~sets).sum(axis=1)[has_label] / Y.sum(axis=1)[has_label])

    fresh = viewfuse.TrustedMultiLabelClassifier()
    fresh.__dict__ = dict(vars(model))
    assert missed(fresh.calibrate(X[:1000], Y[:1000]).predict_set(X)) == pytest.approx(
        0.1, abs=0.02
    )
    assert 0.04 < missed(model.predict_set(X)) < 0.13
    by_label = fresh.predict_set(X, by_class=True)
    assert min(by_label[Y[:, k] == 1, k].mean() for k in range(6)) > 0.83


def test_explanations_add_up_for_any_label(fitted):
    model, X, _ = fitted
    probability = model.predict_proba(X[:40]).astype(float)
    for label, column in (("sad", 2), (4, 4), (None, probability.argmax(axis=1))):
        found = model.explain(X[:40], label=label)
        assert_array_equal(found.label, np.array(NAMES)[column])
        expected = special.logit(probability[np.arange(40), column]) - found.base_log_odds
        assert_allclose(found.views.sum(axis=1), expected, atol=1e-3)


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_tuned_thresholds_raise_f1(average):
    X, Y = problem()
    X += np.random.default_rng(2).standard_normal(X.shape)  # weak signal moves the best threshold
    model = quick(threshold=average).fit(X[:1000], Y[:1000])
    assert len(set(model.thresholds_)) == (1 if average == "micro" else 6)
    tuned, halves = model.predict(X[1000:]), model.predict_proba(X[1000:]) >= 0.5
    assert (
        f1_score(Y[1000:], tuned, average=average)
        > f1_score(Y[1000:], halves, average=average) + 0.02
    )


def test_a_label_that_is_never_on_or_never_known_does_no_harm():
    X, Y = problem(1600)
    expected = quick().fit(X[:600], Y[:600]).predict_proba(X[600:])
    more = np.c_[Y, np.zeros(1600), np.full(1600, np.nan)]
    with pytest.warns(UserWarning, match="labels '7' are unknown in every row"):
        model = quick().fit(X[:600], more[:600])
    opinion = model.predict_opinion(X[600:])
    precision = ranking_average_precision(Y[600:], expected)
    assert ranking_average_precision(Y[600:], opinion.probability[:, :6]) > precision - 0.01
    assert opinion.probability[:, 6].mean() < 0.01
    assert opinion.uncertainty[:, 7].min() > 0.5
    assert not model.predict(X[600:])[:, 6:].any()
    assert model.score(X[600:], more[600:]) == np.mean(
        (model.predict(X[600:])[:, :6] == Y[600:]).all(axis=1)
    )


def test_every_form_of_y_and_both_trainers_give_the_same_model(use_torch):
    X, Y = problem(300)
    settings = {"max_epochs": 6, "learning_rate": 0.02, "early_stopping": True}
    expected = quick(**settings).fit(X, Y).predict_proba(X)
    for form in (sparse.csr_array(Y), Y.astype(bool), pd.DataFrame(Y).astype("Int8"), Y.tolist()):
        assert_array_equal(quick(**settings).fit(X, form).predict_proba(X), expected)
    use_torch()
    assert_allclose(quick(**settings).fit(X, Y).predict_proba(X), expected, atol=0.01)


def test_square_roots_of_counts_reach_model_files_and_onnx(tmp_path):
    X, Y = problem(500)
    counts = np.random.default_rng(0).poisson(5 * np.exp(X / 2)).astype(np.float32)
    counts[::7, :8], counts[3, 12] = np.nan, np.nan
    model = quick(scaling="sqrt", threshold="micro").fit(counts, Y)
    expected = fields_of(model.predict_opinion(counts))
    assert_allclose(
        model.predict_proba(sparse.csr_array(4 * counts)), expected["probability"], atol=1e-5
    )
    with pytest.raises(ValueError, match="the view 'view0' holds -1"):
        model.predict(-np.ones((1, 24)))

    viewfuse.save(model, tmp_path / "model.vf")
    loaded = viewfuse.load(tmp_path / "model.vf")
    assert_equal(fields_of(loaded.predict_opinion(counts)), expected)
    assert_array_equal(loaded.predict(counts), model.predict(counts))
    assert_array_equal(loaded.predict_set(counts), model.predict_set(counts))

    viewfuse.onnx.export(model, tmp_path / "model.onnx")
    outputs = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(
        list(expected), {"X": counts}
    )
    for name, found in zip(expected, outputs, strict=True):
        assert_allclose(found, expected[name], rtol=2e-3, atol=1e-4, err_msg=name)


def test_bad_labels_are_named(fitted):
    model, X, Y = fitted
    for cause, call in {
        "but holds -1": lambda: quick().fit(X, 2 * Y - 1),
        "blank means unknown": lambda: quick().fit(X, Y * np.nan),
        "has 5 labels, but fit had 6": lambda: model.calibrate(X, Y[:, :5]),
        "has the labels 'a'": lambda: model.score(X, pd.DataFrame(Y, columns=list("abcdef"))),
        "use predict_set": lambda: model.accept(X, max_error=0.1),
    }.items():
        with pytest.raises(ValueError, match=cause):
            call()


def test_average_precision_on_real_data(real_data):
    views, Y = real_data("emotions")
    train, test = np.split(np.random.default_rng(0).permutation(len(Y)), [415])
    model = TrustedMultiLabelClassifier(random_state=0).fit(
        [view[train] for view in views], Y[train]
    )
    assert (
        ranking_average_precision(Y[test], model.predict_proba([view[test] for view in views]))
        > 0.79
    )
