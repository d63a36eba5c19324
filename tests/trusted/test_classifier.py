"""The estimator's contract with scikit-learn and with its user."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.trusted.jobs import fields_of
from viewfuse import TrustedClassifier, TrustedClassifierCV
from viewfuse._features import samples
from viewfuse.nn import TrustedLoss

SHORT = {"hidden_layer_sizes": (16,), "max_epochs": 8, "batch_size": 64}
REPEATED_ROWS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "A repeated row changes the batches."
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [
        TrustedClassifier(learning_rate=0.05, **SHORT),
        TrustedClassifierCV(calibration=None, learning_rates=(0.03, 0.05), cv=2, **SHORT),
    ],
    expected_failed_checks=lambda _: REPEATED_ROWS,
)
# Some checks fit folds with a rare class, or weights that leave a class nothing. Others fit noise.
@pytest.mark.filterwarnings("ignore:The least populated class", "ignore:On held-out rows")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture(params=[TrustedClassifier, TrustedClassifierCV])
def either(request, small):
    if request.param is TrustedClassifier:
        return small.model(learning_rate=0.03)
    return small.model(TrustedClassifierCV, learning_rates=(0.03,), cv=2)


def test_works_unwrapped_in_scikit_learn(either, small):
    X, y = small.X, small.y
    assert cross_val_score(make_pipeline(RobustScaler(), either), X, y, cv=2).min() > 0.7
    assert CalibratedClassifierCV(either, cv=2).fit(X, y).score(X, y) > 0.8
    importance = permutation_importance(
        either.fit(X, y), X, y, scoring="neg_log_loss", n_repeats=1, random_state=0
    )
    assert importance.importances_mean.sum() > 0


def test_parallel_search_agrees_with_a_serial_one(either, small):
    def scores(n_jobs):
        search = GridSearchCV(either, {"dropout": [0, 0.5]}, cv=2, n_jobs=n_jobs)
        return search.fit(small.X, small.y).cv_results_["mean_test_score"]

    assert_allclose(scores(2), scores(None))


def test_every_form_of_x_gives_the_same_model(small):
    X = np.where(np.abs(small.X) > 1, small.X, 0)
    X[3, :6], X[4, 7], X[5] = np.nan, np.nan, 0
    views = np.hsplit(X, [6, 10])
    frame = pd.DataFrame(X, columns=[f"feature {i}" for i in range(15)])
    mixed = [sparse.coo_array(views[0]), pd.DataFrame(views[1]), views[2]]
    expected = small.model().fit(X, small.y).predict_proba(X)
    for form in (views, frame, sparse.csr_array(X), sparse.csc_matrix(X), mixed, X.astype(float)):
        assert_allclose(small.model().fit(form, small.y).predict_proba(form), expected, atol=1e-4)


def test_input_is_left_alone(small):
    X = small.X.copy()
    X[0, 0] = np.nan
    before = X.copy()
    small.model().fit(X, small.y).predict(X)
    assert_array_equal(X, before)


def test_string_labels(small):
    names = np.array(["zebra", "ant", "moth"])
    model = small.model(learning_rate=0.03).fit(small.X, pd.Series(names[small.y]))
    assert model.classes_.tolist() == ["ant", "moth", "zebra"]
    assert np.mean(model.predict(small.X) == names[small.y]) > 0.8


def test_random_state_repeats_a_fit_and_leaves_global_generators_alone(either, small):
    numpy_state, torch_state = pickle.dumps(np.random.get_state()), torch.get_rng_state()  # noqa: NPY002
    first = either.fit(small.X, small.y).predict_proba(small.X)
    assert pickle.dumps(np.random.get_state()) == numpy_state  # noqa: NPY002
    assert torch.equal(torch.get_rng_state(), torch_state)
    assert_array_equal(either.fit(small.X, small.y).predict_proba(small.X), first)
    other = either.set_params(random_state=1).fit(small.X, small.y).predict_proba(small.X)
    assert not np.allclose(other, first)


def test_small_blocks_change_nothing(small, monkeypatch):
    def run():
        model = small.model(early_stopping=True).fit(small.X, small.y)
        return fields_of(model.predict_opinion(small.X)) | model.history_

    expected = run()
    monkeypatch.setattr(samples, "_BLOCK_VALUES", 200)
    for name, found in run().items():
        assert_allclose(found, expected[name], rtol=1e-3, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("name", ["tmdl-oa", "tmc", "ecml"])
def test_preset_learns_and_predicts_as_its_loss_does(small, name):
    model = TrustedClassifier.from_preset(name, max_epochs=60, learning_rate=0.03, random_state=0)
    model.fit(small.views, small.y)
    assert model.score(small.views, small.y) > 0.85
    fitted, logits = model._fitted.model, []
    for scaler, member, x in zip(fitted.scalers, fitted.members, small.views, strict=True):
        *hidden, last = member.networks[0].layers
        x = scaler.transform(x, np.arange(150))
        for weights, biases in hidden:
            x = (x @ weights + biases).clip(min=0)
        logits.append(x @ last.weights + last.biases)
    logits = torch.from_numpy(np.stack(logits, axis=1))
    expected = TrustedLoss.from_preset(name).opinion(logits)
    for field, found in fields_of(model.predict_opinion(small.views)).items():
        assert_allclose(found, getattr(expected, field), rtol=1e-4, atol=1e-5, err_msg=field)


@pytest.mark.parametrize(
    "setting",
    [
        {"learning_rate": 0},
        {"learning_rate": np.nan},
        {"dropout": 1},
        {"hidden_layer_sizes": (0,)},
        {"hidden_layer_sizes": 8},
        {"activation": None},
        {"scaling": "robust"},
        {"consistency_weight": -1},
        {"batch_size": 0},
        {"max_epochs": 0},
        {"n_jobs": 0},
        {"device": "gpu"},
        {"device": "cuda:99"},
        {"view_sizes": (6, 4)},
        {"class_weight": {0: -1}},
    ],
    ids=str,
)
def test_bad_setting_is_named(small, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        small.model(**setting).fit(small.X, small.y)


def test_bad_data_names_its_cause_and_loses_no_model(small):
    X, y, model = small.X, small.y, small.model(view_sizes=None)
    with pytest.raises(ValueError, match="only one class"):
        model.fit(X, 0 * y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    expected = model.fit(small.views, y).predict_proba(X)
    for cause, arguments in {
        "infinity": (X + np.inf, y),
        "X has 150 rows, but y has 149": (X, y[1:] + 5),
        "one row per sample": ([X, X[1:]], y),
        "Every view is missing": (X * np.nan, y),
        "At most 32 views": ([X] * 33, y),
        "Negative values": (X, y, -np.ones(150)),
        "weight of every row is zero": (X, y, np.zeros(150)),
    }.items():
        with pytest.raises(ValueError, match=cause):
            model.fit(*arguments)
    assert model.view_sizes_ == small.sizes
    assert_array_equal(model.predict_proba(X), expected)


@pytest.mark.parametrize("count", [31, 32])
def test_the_most_views(small, count):
    views = [small.views[0]] * count
    opinion = small.model(view_sizes=None).fit(views, small.y).predict_opinion(views)
    assert opinion.view_uncertainty.shape == (150, count)
    assert_allclose(opinion.probability.sum(1), 1, atol=1e-5)
