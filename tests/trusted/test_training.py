"""Weights, history, early stopping, and fits that go wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import brier_score_loss

from viewfuse import TrustedClassifier


def test_rows_without_weight_or_views_are_as_if_absent(small):
    expected = small.model().fit(small.X[20:], small.y[20:]).predict_proba(small.X)
    X, weight = small.X.copy(), np.full(150, 7.0)
    X[:10], X[10:20], weight[10:20] = np.nan, 1e6, 0
    assert_allclose(
        small.model().fit(X, small.y, weight).predict_proba(small.X), expected, atol=1e-6
    )


def test_weights_set_the_probabilities_of_uninformative_features():
    X, y = np.zeros((100, 1)), np.repeat(["common", "rare"], [80, 20])

    def rare(class_weight, sample_weight=None):
        model = TrustedClassifier(
            calibration=None,
            hidden_layer_sizes=(),
            learning_rate=0.1,
            max_epochs=150,
            random_state=0,
        )
        model.set_params(class_weight=class_weight).fit(X, y, sample_weight)
        return model.predict_proba(X)[0, 1]

    heavy = np.where(y == "rare", 12, 1)
    assert rare(None) == pytest.approx(0.2, abs=0.02)
    assert rare(None, heavy) == pytest.approx(0.75, abs=0.02)
    assert rare({"rare": 12}) == pytest.approx(0.75, abs=0.02)
    assert rare({"common": 3}, heavy) == pytest.approx(0.5, abs=0.02)
    assert rare("balanced", heavy) == pytest.approx(0.5, abs=0.02)


def test_history_holds_the_errors_that_prediction_makes(small):
    X = small.X.copy()
    X[::5, :6] = np.nan
    # Weights that all but stand still make an epoch's batches see the final model.
    still = {"learning_rate": 1e-9, "dropout": 0, "agreement": False, "discount": False}
    model = small.model(calibration=None, joined_view=False, batch_size=40, **still)
    history = model.fit(X, small.y, X_val=X, y_val=small.y).history_
    opinion = model.predict_opinion(X)
    wrong = opinion.view_probability.argmax(2) != small.y[:, None]
    view_error = wrong.mean(0, where=opinion.view_uncertainty < 1)
    assert model.n_epochs_ == 5
    assert {len(values) for values in history.values()} == {5}
    for prefix in ("", "validation_"):
        assert history[f"{prefix}error"][-1] == pytest.approx(1 - model.score(X, small.y))
        assert_allclose(history[f"{prefix}view_error"][-1], view_error, rtol=1e-5)


def test_validation_rows_do_not_change_the_fit(small):
    watched = small.model().fit(small.X, small.y, X_val=small.X[:9], y_val=small.y[:9])
    alone = small.model().fit(small.X, small.y)
    assert_array_equal(watched.predict_proba(small.X), alone.predict_proba(small.X))
    assert list(alone.history_) == ["loss", "error", "view_error"]
    assert alone.history_["loss"][-1] < alone.history_["loss"][0]


def test_early_stopping_keeps_the_best_epoch(small):
    X, y = small.X, small.y
    model = small.model(early_stopping=True, n_iter_no_change=3, max_epochs=300, learning_rate=0.05)
    model.set_params(calibration=None, discount=False)
    brier = model.fit(X[:60], y[:60], X_val=X[60:], y_val=y[60:]).history_["validation_brier"]
    assert len(brier) == model.n_epochs_ == brier.argmin() + 4 < 300
    assert brier_score_loss(y[60:], model.predict_proba(X[60:])) == pytest.approx(brier.min(), 1e-4)


def test_bad_validation_data(small):
    with pytest.raises(ValueError, match="both X_val and y_val"):
        small.model().fit(small.X, small.y, X_val=small.X)
    with pytest.raises(ValueError, match="y_val holds the class 3"):
        small.model().fit(small.X, small.y, X_val=small.X, y_val=small.y + 1)


def test_progress_bar_only_when_asked(small, capsys):
    small.model().fit(small.X, small.y)
    assert capsys.readouterr() == ("", "")
    small.model(verbose=True).fit(small.X, small.y)
    assert "25/25" in capsys.readouterr().err


@pytest.mark.parametrize("learning_rate", [1e5, 1e30, 1e300])
def test_a_fit_that_diverges_stops(small, learning_rate):
    with pytest.raises(ValueError, match=r"diverged in epoch 1.*Lower learning_rate"):
        small.model(learning_rate=learning_rate).fit(small.X, small.y)


def test_warns_when_uncertainty_stays_near_one(small):
    model = small.model(
        calibration=None, activation="softplus", kl_weight=1e3, learning_rate=0.1, max_epochs=20
    )
    with pytest.warns(ConvergenceWarning, match="uncertainty is still"):
        model.fit(small.X, small.y)


def test_warns_of_a_dead_class():
    X, y = make_blobs(200, 4, centers=20, random_state=0)
    model = TrustedClassifier.from_preset("tmdl-oa", learning_rate=0.02, random_state=0)
    with pytest.warns(ConvergenceWarning, match=r"The classes \[\d.*get no evidence"):
        model.fit(X, y)


@pytest.mark.parametrize("loss", ["mse", "digamma", "log"])
def test_every_loss_learns_a_hundred_classes(loss):
    X, y = make_blobs(800, 16, centers=100, cluster_std=0.5, random_state=0)
    model = TrustedClassifier((8, 8), loss=loss, max_epochs=20, random_state=0)
    assert model.fit(X[:700], y[:700]).score(X[700:], y[700:]) > 0.97
