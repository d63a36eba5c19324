"""Sets and error bounds keep their promises, in simulation and against MAPIE."""

from copy import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import viewfuse
from tests.trusted.test_calibration import quick, weak_views
from viewfuse.metrics import rejection_threshold


@pytest.fixture(scope="module")
def fitted():
    """A model, and 20,000 rows that it has not seen."""
    X, y = weak_views(20_600, frequencies=(0.6, 0.3, 0.1), signal=0.25)
    return quick((10, 20), discount=False).fit(X[:600], y[:600]), X[600:], y[600:]


@pytest.fixture
def model(fitted):
    return copy(fitted[0])


def test_calibrating_on_the_training_rows_is_refused(model, tmp_path):
    X, y = weak_views(20_600, frequencies=(0.6, 0.3, 0.1), signal=0.25)
    viewfuse.save(model, tmp_path / "model.vf")
    for each in (model, viewfuse.load(tmp_path / "model.vf")):
        with pytest.raises(ValueError, match="fitted on many of these rows"):
            each.calibrate(X[:600], y[:600])


def test_sets_from_the_folds_cover_about_as_often_as_asked(fitted):
    model, X, y = fitted
    for error in (0.05, 0.2):
        assert model.predict_set(X, error=error)[np.arange(len(y)), y].mean() == pytest.approx(
            1 - error, abs=0.035
        )
    assert model.predict_set(X)[y == 2, 2].mean() < 0.8
    by_class = model.predict_set(X, by_class=True)
    assert min(by_class[y == k, k].mean() for k in range(3)) > 0.84


def test_fresh_rows_give_the_exact_coverage_on_average(fitted, model):
    _, X, y = fitted
    before, rows = model.predict_proba(X[:50]), np.arange(3000)
    covered = [
        model.calibrate(X[start : start + 39], y[start : start + 39])
        .predict_set(X[rows])[rows, y[rows]]
        .mean()
        for start in range(3000, 3000 + 39 * 200, 39)
    ]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.015)  # 36 of 40 ranks
    assert_array_equal(model.predict_proba(X[:50]), before)


@pytest.mark.parametrize("error", [0.05, 0.1, 0.25])
def test_sets_are_mapies(fitted, model, error):
    """With 399 rows, (n + 1) * error is whole, and MAPIE's rounding of the rank is ours."""
    classification = pytest.importorskip("mapie.classification")
    _, X, y = fitted
    rival = classification.SplitConformalClassifier(
        model, confidence_level=1 - error, conformity_score="lac"
    )
    expected = rival.conformalize(X[:399], y[:399]).predict_set(X[399:3000])[1][..., 0]
    found = model.calibrate(X[:399], y[:399]).predict_set(X[399:3000], error=error)
    # MAPIE takes the next rank at most, which is the more cautious.
    assert (expected >= found).all()
    lower = model.predict_set(X[399:3000], error=error - 1 / 400)
    assert np.array_equal(expected, found) or np.array_equal(expected, lower)


def test_accept_bounds_the_error_where_the_estimate_does_not(fitted):
    model, X, y = fitted
    probability, rng = model.predict_proba(X), np.random.default_rng(0)
    top, wrong = probability.max(axis=1), probability.argmax(axis=1) != y
    exceeded, accepted = {None: [], 0.9: []}, {None: [], 0.9: []}
    for _ in range(400):
        rows = rng.integers(len(y), size=600)
        for confidence in exceeded:
            threshold = rejection_threshold(
                y[rows], probability[rows], max_error=0.2, confidence=confidence
            )
            chosen = top >= threshold
            exceeded[confidence].append(wrong[chosen].sum() > 0.2 * chosen.sum())
            accepted[confidence].append(chosen.mean())
    assert np.mean(exceeded[0.9]) <= 0.12 < 0.35 < np.mean(exceeded[None])
    assert np.mean(accepted[0.9]) > 0.5 * np.mean(accepted[None])


@pytest.mark.parametrize("confidence", [None, 0.8])
def test_accept_is_the_threshold_of_its_rows(fitted, model, confidence):
    _, X, y = fitted
    options = {"max_error": 0.15, "confidence": confidence}
    is_typical = model.typicality(X) > 0
    counted = np.flatnonzero(is_typical[:900])
    threshold = rejection_threshold(y[counted], model.predict_proba(X[counted]), **options)
    accepted = model.calibrate(X[:900], y[:900]).accept(X, **options)
    assert_array_equal(accepted, is_typical & (model.predict_proba(X).max(axis=1) >= threshold))
    assert 0.1 < accepted.mean() < 0.9


@pytest.mark.parametrize("is_calibrated_anew", [False, True])
def test_guarantees_survive_a_model_file(fitted, model, tmp_path, is_calibrated_anew):
    _, X, y = fitted
    viewfuse.save(
        model.calibrate(X[:500], y[:500]) if is_calibrated_anew else model, tmp_path / "m"
    )
    loaded = viewfuse.load(tmp_path / "m")
    assert_array_equal(loaded.predict_set(X, by_class=True), model.predict_set(X, by_class=True))
    assert_array_equal(loaded.accept(X, max_error=0.25), model.accept(X, max_error=0.25))
    assert loaded.held_out_scores_ == model.held_out_scores_


@pytest.mark.parametrize("trees", [False, True])
def test_a_twins_answers_give_the_same_sets_after_a_model_file(fitted, model, tmp_path, trees):
    _, X, y = fitted
    twin = quick((10, 20), discount=False, trees=trees).fit(X[-100:], y[-100:])
    viewfuse.save(model.calibrate(X[:500], y[:500], answered_by=twin), tmp_path / "m")
    partial = [X[500:5000, :10], None]
    sets = model.predict_set(partial)
    assert_array_equal(viewfuse.load(tmp_path / "m").predict_set(partial), sets)
    assert sets[np.arange(4500), y[500:5000]].mean() > 0.87


def test_too_few_rows_promise_nothing_and_say_so(fitted, model):
    _, X, y = fitted
    model.calibrate(X[:8], y[:8])
    with pytest.warns(UserWarning, match="at least 9 held-out rows"):
        assert model.predict_set(X[:5]).all()
    with pytest.warns(UserWarning, match="nothing is accepted"):
        assert not model.accept(X[:500], max_error=0.1).any()
    rows = np.r_[np.flatnonzero(y != 2)[:200], np.flatnonzero(y == 2)[:3]]
    with pytest.warns(UserWarning, match="holds the classes '2'"):
        sets = model.calibrate(X[rows], y[rows]).predict_set(X, by_class=True)
    assert sets.all(axis=0).tolist() == [False, False, True]


def test_a_model_without_calibration_needs_fresh_rows(small):
    model = small.model(calibration=None).fit(small.X[:90], small.y[:90])
    assert model.held_out_scores_ is None
    with pytest.raises(ValueError, match=r"Call calibrate\(X, y\)"):
        model.predict_set(small.X)
    for method in (model.check_views, model.explain):
        with pytest.raises(ValueError, match="calibration='cv'"):
            method(small.X)
    assert model.calibrate(small.X[90:], small.y[90:]).predict_set(small.X).any()
    with pytest.raises(ValueError, match="accept needs answers on held-out rows"):
        model.fit(small.X, small.y).accept(small.X, max_error=0.1)


def test_bad_arguments_are_named(fitted, model):
    _, X, y = fitted
    for cause, call in {
        "error must be": lambda: model.predict_set(X[:5], error=10),
        "max_error must be": lambda: model.accept(X[:5], max_error=5),
        "confidence must": lambda: model.accept(X[:5], max_error=0.1, confidence=90),
        "the class 3": lambda: model.calibrate(X[:50], y[:50] + 1),
        "X has 50 rows, but y has 49": lambda: model.calibrate(X[:50], y[:49]),
    }.items():
        with pytest.raises(ValueError, match=cause):
            call()


def test_a_bound_counts_each_group_once(fitted, model):
    """Ten subjects cannot show an error rate of a tenth, however many rows they give."""
    _, X, y = fitted
    rows = np.argsort(-model.predict_proba(X).max(axis=1))[:3000]
    assert model.calibrate(X[rows], y[rows]).accept(X, max_error=0.2).any()
    with pytest.warns(UserWarning, match="the 10 held-out answers"):
        model.calibrate(X[rows], y[rows], groups=rows % 10).accept(X, max_error=0.2)
    grouped = quick().fit(X[:600], y[:600], groups=np.arange(600) % 10)
    assert grouped.accept(X, max_error=0.2, confidence=None).any()
    with pytest.warns(UserWarning, match="the 10 held-out answers"):
        assert not grouped.accept(X, max_error=0.2).any()
