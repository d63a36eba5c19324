"""Both estimators inside scikit-learn, unwrapped, and through pickles and saved state."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import SimpleImputer
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from tests.cisf.problems import assert_same_scores, make_problem
from viewfuse import CISFClassifier, CISFClassifierCV, load, stack_views
from viewfuse._estimator import restore_content, to_content
from viewfuse._model_file._values import decode, encode
from viewfuse.cisf._settings import Settings

GRID = {"gamma": np.array([0.05, 0.2]), "max_iter": np.array([200])}


@pytest.fixture(params=[CISFClassifier(), CISFClassifierCV(param_grid=GRID)], ids=["one", "search"])
def estimator(request):
    return clone(request.param).set_params(view_sizes=(5, 3, 8))


@pytest.fixture
def data():
    views, Y = make_problem(200)
    return stack_views(views)[0], Y


@pytest.mark.parametrize(
    "estimator",
    [
        CISFClassifier(),
        CISFClassifier(kernel="rbf"),
        CISFClassifier(solver="alm"),
        CISFClassifierCV(param_grid={"gamma": [0.05, 0.2]}),
    ],
    ids=repr,
)
def test_estimator_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_the_search_takes_every_parameter_with_the_same_default():
    assert CISFClassifier().get_params().items() < CISFClassifierCV().get_params().items()


def test_pipeline_and_cross_validation(estimator, data):
    X, Y = data
    X[3, 2] = np.nan
    scores = cross_val_score(make_pipeline(SimpleImputer(), estimator), X, Y, scoring="roc_auc")
    assert scores.min() > 0.7


def test_parallel_grid_search(estimator, data):
    parallel, serial = (
        GridSearchCV(estimator, {"ridge": [1e3, "auto"]}, cv=2, n_jobs=n_jobs).fit(*data)
        for n_jobs in (2, 1)
    )
    assert parallel.best_params_ == {"ridge": "auto"}
    assert_allclose(parallel.cv_results_["mean_test_score"], serial.cv_results_["mean_test_score"])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_calibration(estimator, data, n_classes):
    X, y = data[0], data[1][:, 1:n_classes].sum(axis=1)
    probability = CalibratedClassifierCV(estimator, cv=2).fit(X, y).predict_proba(X)
    assert_allclose(probability.sum(axis=1), 1)
    assert np.mean(probability.argmax(axis=1) == y) > np.bincount(y).max() / len(y)


def test_permutation_importance(estimator, data):
    X, Y = data
    X[:, 6] = Y[:, 0]
    found = permutation_importance(estimator.fit(X, Y), X, Y, n_repeats=2, random_state=0)
    assert found.importances_mean.argmax() == 6


def through_saved_state(model):
    """What a model file does: JSON for the structure, with plain arrays set aside."""
    arrays = {}

    document = json.dumps(encode(to_content(model), arrays), allow_nan=False)
    restored = clone(model)
    restore_content(restored, decode(json.loads(document), arrays))
    return restored


def through_pickle(model):
    return pickle.loads(pickle.dumps(model))


round_trips = pytest.mark.parametrize("round_trip", [through_saved_state, through_pickle])


@round_trips
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"form": "samples", "gain": 1, "unit_length": True},
        {"kernel": "rbf", "n_components": 20},
    ],
    ids=str,
)
def test_round_trip(estimator, data, round_trip, container, settings):
    X, Y = data
    model = estimator.set_params(**settings).fit(container(X), Y)
    restored = round_trip(model)
    X[::3, :5] = np.nan
    assert_array_equal(restored.decision_function(X), model.decision_function(X))
    assert_array_equal(restored.predict(X), model.predict(X))
    for name in ("objective_history_", "label_correlation_", "cv_results_", "best_params_"):
        assert_equal(getattr(restored, name, None), getattr(model, name, None))


@round_trips
@pytest.mark.parametrize(("start", "cut"), [("fit", 80), ("partial_fit", 80), ("partial_fit", 1)])
def test_partial_fit_continues_after_a_round_trip(data, round_trip, start, cut):
    X, Y = data
    model = round_trip(getattr(CISFClassifier((5, 3, 8)), start)(X[:cut], Y[:cut]))
    assert_same_scores(model.partial_fit(X[cut:], Y[cut:]), clone(model).fit(X, Y), X)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_state_with_any_array_cut_short_or_made_nan_is_refused(data, kernel):
    model, arrays = CISFClassifier((5, 3, 8), kernel=kernel).fit(*data), {}
    content = to_content(model)
    state = encode(content["state"], arrays)
    for name, array in arrays.items():
        for spoilt in (array[..., :-1], np.where(array == array.max(), np.nan, array)):
            if spoilt.shape == (model.n_iter_ - 1,) and array is model.objective_history_:
                continue  # it may have any length
            with pytest.raises(ValueError, match=r"expected|NaN|not valid"):
                restore_content(
                    clone(model), content | {"state": decode(state, arrays | {name: spoilt})}
                )


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_older_file_is_continued_with_its_own_objective(version, pytestconfig):
    model = load(pytestconfig.rootpath / "tests/model_files" / version / "cisf_linear.vf")
    X = np.random.default_rng(0).normal(size=(20, model.n_features_in_))
    before = model.decision_function(X)
    model._model, model._settings = None, Settings.of(model)  # solve its moments again
    assert model.objective == "separate"
    assert_allclose(model.decision_function(X), before, atol=1e-9)
