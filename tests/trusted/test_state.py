"""What a model file and a pickle store."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_equal

import viewfuse
from tests.trusted.jobs import fields_of
from viewfuse import TrustedClassifier, TrustedClassifierCV


@pytest.fixture(params=["default", "linear", "deep", "search"])
def fitted(request, small):
    model = {
        "default": small.model(),
        "linear": TrustedClassifier.from_preset("tmc", max_epochs=3),
        "deep": small.model(hidden_layer_sizes=(8, 5), agreement=False, early_stopping=True),
        "search": small.model(TrustedClassifierCV, cv=2),
    }[request.param]
    small.X[::4, :6], small.X[1::4, 8] = np.nan, np.nan
    return model.fit(np.hsplit(small.X, [6, 10]), small.y)


def test_the_state_and_not_the_parameters_restores_the_model(fitted, small, tmp_path):
    expected = fields_of(fitted.predict_opinion(3 * small.X))
    changes = {"activation": "relu", "fusion": "mean", "layer_norm": False, "discount": False}
    viewfuse.save(fitted.set_params(**changes), tmp_path / "model.vf")
    restored = viewfuse.load(tmp_path / "model.vf")
    assert_equal(fields_of(restored.predict_opinion(3 * small.X)), expected)
    assert_equal(restored._fitted_state(), fitted._fitted_state())
    assert vars(restored).keys() == vars(fitted).keys()


def test_pickle_opens_without_the_gpu_that_it_names(fitted, small):
    many = np.tile(small.X, (400, 1))
    expected = fitted.set_params(device="cpu").predict_proba(many)
    opened = pickle.loads(pickle.dumps(fitted.set_params(device="cuda:99")))
    assert_equal(opened.predict_proba(many), expected)
