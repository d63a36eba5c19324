"""What y may be, and how a later y is paired with that of the fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from viewfuse import CISFClassifier, TrustedClassifier
from viewfuse._targets import UNKNOWN, fit_target

LABELS = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 1], [1, 0, 1]])


def target_of(y):
    return fit_target(y, "model", takes_label_sets=True)


@pytest.mark.parametrize("form", [np.asarray, list, pd.Series, pd.DataFrame, np.float32])
def test_a_numeric_outcome_is_refused(form):
    ages = np.random.default_rng(0).integers(20, 80, 150)
    with pytest.raises(ValueError, match=r"looks like a measurement.*astype\(str\)"):
        target_of(form(ages))


@pytest.mark.parametrize(
    ("y", "n_classes"),
    [
        (np.arange(20), 20),
        (np.arange(84) % 21, 21),
        ((np.arange(60) % 30).astype(str), 30),
        (pd.Series(np.arange(60) % 30, dtype="category"), 30),
    ],
)
def test_numbers_that_name_classes_are_taken(y, n_classes):
    assert target_of(y).n_classes == n_classes


@pytest.mark.parametrize("names", [list("abc"), [0, 1, 2], [7, 3, 5], [2, 0, 1]])
def test_label_columns_are_paired_by_name(names):
    y = pd.DataFrame(LABELS, columns=names)
    target = target_of(y)
    for order in ([0, 1, 2], [2, 0, 1], [1, 2, 0], [1, 0, 2]):
        assert_array_equal(target.encode(y.iloc[:, order]), LABELS)
    assert_array_equal(target.encode(LABELS), LABELS)


def test_other_labels_are_refused():
    target = target_of(pd.DataFrame(LABELS, columns=list("abc")))
    with pytest.raises(ValueError, match="has the labels 'a', 'b', 'd', but fit had"):
        target.encode(pd.DataFrame(LABELS, columns=list("abd")))


def test_a_score_does_not_depend_on_the_order_of_the_labels():
    X = np.random.default_rng(0).normal(size=(100, 3))
    y = pd.DataFrame(X > 0, columns=list("abc"))
    model = CISFClassifier().fit(X, y)
    assert model.score(X, y[list("cab")]) == model.score(X, y) > 0.7


def test_labels_that_are_one_or_blank_are_refused():
    y = np.where(LABELS, 1, np.nan)
    with pytest.raises(ValueError, match="No label of y is ever 0"):
        CISFClassifier().fit(np.eye(4), y)
    y[0, 1] = 0
    target_of(y).check_training(target_of(y).encode(y))


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array, sparse.coo_matrix])
def test_labels_are_zero_one_or_unknown(form):
    y = np.array([[1, 0, np.nan], [0, 0, 1]])
    codes = target_of(form(y)).encode(form(y))
    assert_array_equal(codes, np.int8([[1, 0, UNKNOWN], [0, 0, 1]]), strict=True)
    for value in (-1, 2, np.inf):
        with pytest.raises(ValueError, match=r"0 or 1|infinity"):
            target_of(y).encode(form(np.nan_to_num(y, nan=value)))


@pytest.mark.parametrize("scale", [1e-200, 1e-25, 1e-6, 1e12, 1e200])
def test_the_scale_of_the_weights_does_not_matter(scale):
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    X, weight = rng.normal(size=(120, 4)) + y[:, None], rng.choice([0.5, 1], 120)
    model = TrustedClassifier(hidden_layer_sizes=(8,), max_epochs=20, random_state=0)
    expected = model.fit(X, y, sample_weight=weight).predict_proba(X)
    found = model.fit(X, y, sample_weight=scale * weight).predict_proba(X)
    np.testing.assert_allclose(found, expected, atol=1e-3)
