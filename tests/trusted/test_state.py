"""What a model file stores."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_equal
from sklearn.base import clone

from viewfuse import TrustedClassifier, TrustedClassifierCV


def through_json(state):
    arrays = []

    def store(array):
        assert isinstance(array, np.ndarray)
        assert not array.dtype.hasobject
        arrays.append(array.copy())
        arrays[-1].flags.writeable = False
        return {"array": len(arrays) - 1}

    text = json.dumps(state, default=store, allow_nan=False)
    return json.loads(text, object_hook=lambda d: arrays[d["array"]] if "array" in d else d)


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


def test_state_alone_restores_the_model(fitted, small):
    expected = vars(fitted.predict_opinion(3 * small.X))
    changes = {"activation": "relu", "fusion": "mean", "layer_norm": False, "discount": False}
    state = through_json(fitted.set_params(**changes)._fitted_state())
    restored = clone(fitted)
    for name in ("classes_", "view_sizes_", "n_features_in_"):
        setattr(restored, name, getattr(fitted, name))
    restored._restore_fitted_state(state)
    assert_equal(vars(restored.predict_opinion(3 * small.X)), expected)
    assert_equal(vars(restored) | {"_model": None}, vars(fitted) | {"_model": None})


def test_pickle_opens_without_the_gpu_that_it_names(fitted, small):
    many = np.tile(small.X, (400, 1))
    expected = fitted.set_params(device="cpu").predict_proba(many)
    opened = pickle.loads(pickle.dumps(fitted.set_params(device="cuda:99")))
    assert_equal(opened.predict_proba(many), expected)
