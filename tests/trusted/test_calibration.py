"""Probabilities that can be taken at their word, on data that is small, noisy and grouped."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss

from bench.comparison.measure import measure, scores_of
from bench.comparison.sets import DataSet
from viewfuse import TrustedClassifier
from viewfuse._fusion import calibration, folds, pool
from viewfuse.metrics import expected_calibration_error

NO_BETTER = "no better than the class frequencies"


def weak_views(n_rows, widths=(10, 10, 10), frequencies=(0.5, 0.3, 0.2), signal=0.35, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(frequencies), n_rows, p=frequencies)
    centres = signal * rng.standard_normal((len(frequencies), sum(widths)))
    return centres[y] + rng.standard_normal((n_rows, sum(widths))), y


def quick(sizes=None, **settings):
    return TrustedClassifier(sizes, **{"hidden_layer_sizes": (32,), "random_state": 0} | settings)


def test_pure_noise_gives_the_class_frequencies_and_a_warning():
    """About one sample of noise in twenty holds a pattern by chance, so this draws several."""
    y, uncertainties = np.arange(250) % 2, []
    with pytest.warns(UserWarning, match=NO_BETTER) as caught:  # noqa: PT031
        for seed in range(8):
            X = np.random.default_rng(seed).standard_normal((750, 600))
            opinion = quick((200, 200, 200)).fit(X[:250], y).predict_opinion(X[250:])
            assert opinion.probability.max(axis=1).mean() < 0.6
            assert opinion.view_probability.max(axis=2).mean() < 0.6
            uncertainties.append(np.median(opinion.uncertainty))
    assert sum(NO_BETTER in str(own.message) and own.filename == __file__ for own in caught) >= 7
    assert np.mean(uncertainties) > 0.7


@pytest.mark.parametrize("n_rows", [400, 1200])  # averaged, and refitted
def test_calibrated_for_each_pattern_of_missing_views(n_rows):
    X, y = weak_views(n_rows + 6000)
    model = quick((10, 10, 10)).fit(X[:n_rows], y[:n_rows])
    assert len(model._fitted.model.members[0].networks) == (5 if n_rows < 1000 else 1)
    X, y = X[n_rows:], y[n_rows:]
    for missing in ([], [0], [2], [0, 1], [1, 2]):
        rows = np.where(np.isin(np.arange(30) // 10, missing), np.nan, X)
        assert expected_calibration_error(y, model.predict_proba(rows)) < 0.05, missing
    scores = model.held_out_scores_
    assert scores["rows"] == n_rows
    assert scores["accuracy"] == pytest.approx(model.score(X, y), abs=0.05)
    assert scores["log_loss"] == pytest.approx(log_loss(y, model.predict_proba(X)), abs=0.1)
    assert scores["baseline_accuracy"] == pytest.approx(0.5, abs=0.05)


def test_a_row_without_a_view_gets_the_class_frequencies():
    X, y = weak_views(300)
    opinion = quick((10, 20)).fit(X, y).predict_opinion(np.full((1, 30), np.nan))
    assert_allclose(opinion.probability[0], np.bincount(y) / 300, rtol=1e-5)
    assert opinion.uncertainty == 1
    assert_allclose(opinion.evidence, 0, atol=1e-6)


def test_groups_keep_a_subject_from_vouching_for_itself():
    rng = np.random.default_rng(0)
    subject = rng.permutation(400) // 10
    X, y = (
        rng.standard_normal((40, 20))[subject] + 0.2 * rng.standard_normal((400, 20)),
        subject % 2,
    )
    assert quick().fit(X, y).held_out_scores_["accuracy"] > 0.95
    with pytest.warns(UserWarning, match=NO_BETTER):
        model = quick().fit(X, y, groups=np.char.add("subject ", subject.astype(str)))
    assert model.held_out_scores_["accuracy"] < 0.7
    assert model.predict_proba(rng.standard_normal((200, 20))).max(axis=1).mean() < 0.65
    with pytest.warns(UserWarning, match="of one group"):
        quick().fit(X, y, groups=np.zeros(400))


def test_a_large_set_is_calibrated_on_some_of_its_rows(monkeypatch):
    monkeypatch.setattr(folds, "_HELD_OUT_VALUES", 1)
    monkeypatch.setattr(pool, "_MOST_VALUES", 4000)
    X, y = weak_views(9000)
    model = quick((10, 20), max_epochs=5).fit(X[:3000], y[:3000])
    assert (
        model.held_out_scores_["rows"]
        == model.held_out_probabilities_.notna().all(axis=1).sum()
        == 2000
    )
    assert expected_calibration_error(y[3000:], model.predict_proba(X[3000:])) < 0.04


def test_twenty_rows_and_a_class_of_one():
    X, y = weak_views(520, frequencies=(0.5, 0.5), signal=1.5)
    y[0] = 2
    model = quick((10, 20)).fit(X[:20], y[:20])
    probability = model.predict_proba(X[20:])
    assert model.score(X[20:], y[20:]) > 0.9
    assert 0 < probability[:, 2].mean() < 0.15
    assert probability.max() < 0.999


def test_weights_move_the_calibrated_probabilities():
    X, y = weak_views(3000, frequencies=(0.9, 0.1), signal=0.2)
    heavy = np.where(y[:800] == 1, 9.0, 1)

    def mean_probability(weights=None, **settings):
        return quick(**settings).fit(X[:800], y[:800], weights).predict_proba(X[800:])[:, 1]

    assert mean_probability().mean() == pytest.approx(0.1, abs=0.03)
    balanced = mean_probability(heavy)
    assert (balanced[y[800:] == 0].mean() + balanced[y[800:] == 1].mean()) / 2 == pytest.approx(
        0.5, abs=0.06
    )
    assert_allclose(mean_probability(class_weight={0: 1, 1: 9}), balanced, atol=1e-6)
    assert_allclose(mean_probability(1024 * heavy), balanced, atol=1e-6)


def test_noise_views_leave_a_rare_class_rare():
    X, y = weak_views(5000, widths=(10,), frequencies=(0.97, 0.03), signal=0.6)
    X = np.hstack([X, np.random.default_rng(1).standard_normal((5000, 120))])
    model = quick((10,) * 13).fit(X[:2000], y[:2000])
    assert model.predict_proba(X[2000:])[:, 1].mean() == pytest.approx(0.03, abs=0.01)


@pytest.mark.parametrize("calibration", ["cv", None])
def test_a_column_of_round_off_counts_as_constant(calibration):
    X, y = weak_views(600, signal=1)
    X = np.c_[X, np.where(np.arange(600) % 2, 0.3, 0.1 + 0.2)]
    model = quick(calibration=calibration).fit(X[:300], y[:300])
    assert_allclose(model.predict_proba(X.astype(np.float32)), model.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("count", [1, 9, 12, 70])
def test_a_view_that_few_rows_have_does_no_harm(count, recwarn):
    X, y = load_digits(return_X_y=True)
    training, without = X[:900].copy(), X[900:].copy()
    training[count:, 32:] = without[:, 32:] = np.nan
    model = quick((32, 32)).fit(training, y[:900])
    assert ["['view1']" in str(caught.message) for caught in recwarn] == [True] * (count < 10)
    assert model.score(X[900:], y[900:]) >= model.score(without, y[900:]) - 0.01


def test_a_view_in_the_wrong_unit_leaves_the_answer_to_the_class_frequencies():
    X, y = weak_views(500, frequencies=(0.2, 0.5, 0.3), signal=1)
    model = quick().fit(X[:400], y[:400])
    assert_allclose(model.predict_proba(1000 * X[400:]) - np.bincount(y[:400]) / 400, 0, atol=0.01)
    assert (model.check_views(1000 * X[400:]) == "far").all(axis=None)


def test_the_fit_of_the_pool_has_the_right_gradients_and_the_engines_formula(small, monkeypatch):
    errors, minimise = [], pool._minimise

    def checked(losses, precision, curvature, **bounds):
        x = np.random.default_rng(0).normal(0.1, 0.1, len(precision))
        forward = approx_fprime(x, lambda x: losses(x)[0].sum(), 0.01)
        backward = approx_fprime(-x, lambda x: losses(-x)[0].sum(), 0.01)
        numeric = (forward - backward) / 2
        errors.append(np.linalg.norm(losses(x)[1] - numeric) / np.linalg.norm(numeric))
        return minimise(losses, precision, curvature, **bounds)

    monkeypatch.setattr(pool, "_minimise", checked)
    monkeypatch.setattr(calibration, "_ROWS_TO_TRUST_THE_POOL", 0)
    X = small.X.copy()
    X[::5, :6] = np.nan
    estimator = small.model().fit(X, small.y)
    assert len(errors) == 2  # the voices, and their exponents
    assert max(errors) < 0.01

    X[1::5, 6:10] *= 5
    model, names = estimator._fitted.model, ["member_evidence", "familiarity", "probability"]
    evidence, familiarity, probability = model.predict(estimator._inputs(X), names).values()
    terms = model.rule.pool.apply(pool.Evidence.by_rows(evidence, familiarity))
    assert_allclose(np.exp(terms.log_probability[:, 0].T), probability, rtol=1e-4)
    assert_array_equal(
        model.rule.fuse(evidence, familiarity, ["probability"])[0][:, 0], probability
    )


def test_held_out_probabilities_follow_the_rows_of_x(small):
    X = pd.DataFrame(np.vstack([small.X, small.X[:1]]), index=np.arange(151) + 1000)
    y, weight = np.array(list("abc"))[np.r_[small.y, small.y[0]]], np.r_[1, 0, np.ones(149)]
    model = small.model().fit(X, y, weight)
    table = model.held_out_probabilities_
    assert (list(table.columns), table.index.equals(X.index)) == (["a", "b", "c"], True)
    assert table.isna().any(axis=1).tolist() == (weight == 0).tolist()
    assert_array_equal(table.loc[1150], table.loc[1000])
    is_right = table.dropna().idxmax(axis=1) == y[weight > 0]
    assert is_right.mean() == pytest.approx(model.held_out_scores_["accuracy"])
    assert small.model(calibration=None).fit(X, y).held_out_probabilities_ is None


def test_the_scale_of_the_weights_does_not_matter(small):
    weight = np.random.default_rng(0).integers(1, 5, 150)
    expected = small.model().fit(small.X, small.y, weight).predict_proba(small.X)
    for scale in (2.0**-660, 2.0**660):
        found = small.model().fit(small.X, small.y, scale * weight).predict_proba(small.X)
        assert_allclose(found, expected, atol=1e-5)


def test_validation_rows_and_early_stopping_work_with_calibration(small):
    watched = small.model().fit(small.X, small.y, X_val=small.X[:9], y_val=small.y[:9])
    assert len(watched.history_["validation_brier"]) == 5
    assert_array_equal(
        watched.predict_proba(small.X), small.model().fit(small.X, small.y).predict_proba(small.X)
    )
    stopped = small.model(
        early_stopping=True, n_iter_no_change=2, max_epochs=500, learning_rate=0.05
    )
    assert stopped.fit(small.X, small.y).n_epochs_ < 500
    assert stopped.held_out_scores_["rows"] == 135


@pytest.mark.parametrize(("name", "most"), [("coronary", 0.36), ("gut_infants", 1.0)])
def test_log_loss_on_real_studies(data_root, name, most):
    data = DataSet.read(data_root / "data" / f"{name}.npz")
    result = measure("viewfuse", data, data.splits())
    found = scores_of(result)["clean"]
    assert found["log_loss"] < most
    assert found["calibration_error"] < 0.12  # chance alone gives about 0.06 on 300 rows
