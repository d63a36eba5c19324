"""check_views names a faulty view, and explain says what moved an answer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from bench.comparison.sets import DataSet
from tests.trusted.jobs import fields_of, word_counts
from tests.trusted.test_calibration import quick, weak_views
from viewfuse import TrustedClassifier


@pytest.fixture(scope="module")
def sensors():
    """A model of four sensors with eight readings each, and new rows."""
    X, y = weak_views(1200, widths=(8,) * 4, frequencies=[1 / 6] * 6, signal=1.5)
    X += 2
    return quick((8,) * 4).fit(X[:700], y[:700]), X[700:], y[700:], X[:700].mean(axis=0)


def test_each_fault_is_named_and_clean_views_are_left_alone(sensors):
    model, X, y, mean = sensors
    assert (model.check_views(X) != "ok").mean(axis=None) < 0.03
    donors = [np.flatnonzero(y != own)[row // 2] for row, own in enumerate(y)]
    faults = [
        ("missing", np.nan),
        ("stuck", 0),
        ("stuck", 2.5),
        ("stuck", mean[8:16]),
        ("far", X[:, 8:16] + 8),
        ("conflict", X[donors, 8:16]),
    ]
    for state, values in faults:
        faulty = X.copy()
        faulty[:, 8:16] = values
        states = model.check_views(faulty)
        assert (states["view1"] == state).mean() > 0.8, state
        assert (states.drop(columns="view1") != "ok").mean(axis=None) < 0.05, state
        assert_array_equal(model.check_views(faulty[7:8]), states[7:8])


def test_a_stuck_view_counts_as_missing(sensors):
    model, X, _, mean = sensors
    expected = fields_of(model.predict_opinion(np.c_[X[:, :24], np.full((500, 8), np.nan)]))
    for values in (np.zeros(8), mean[24:]):
        for name, found in fields_of(
            model.predict_opinion(np.c_[X[:, :24], np.tile(values, (500, 1))])
        ).items():
            assert_array_equal(found, expected[name], err_msg=name)


@pytest.mark.parametrize("which", [slice(None, None, 20), "a rare class"])
def test_zeros_are_no_fault_where_training_rows_have_them(which):
    X, y = weak_views(900, widths=(8, 8), signal=1)
    rows = slice(5) if isinstance(which, str) else which
    X[rows, 8:] = 0
    if isinstance(which, str):
        y[rows] = 3
    assert (quick((8, 8)).fit(X, y).check_views(X[rows]) != "stuck").all(axis=None)


def test_an_empty_row_of_words_is_stuck():
    y = np.arange(400) % 2
    views = [word_counts(y, 3000), weak_views(400)[0] + y[:, None] / 2]
    model = quick().fit(views, y)
    assert (model.check_views([views[0] * 0, views[1]])["view0"] == "stuck").all()
    assert (model.check_views(views)["view0"] == "stuck").mean() < 0.01


def test_an_explanation_adds_up_a_sparse_rows_repeated_cells(sensors):
    model, X, _, _ = sensors
    dense = X[:5].copy()
    dense[0, 3] = np.nan
    whole = sparse.csr_array(dense)
    cells = np.repeat(whole.data / 2, 2), np.repeat(whole.indices, 2), whole.indptr * 2
    found = model.explain(sparse.csr_array(cells, whole.shape)).features
    assert_allclose(found, model.explain(dense).features, atol=1e-6)


def test_body_sensors_of_new_people(data_root):
    data = DataSet.read(data_root / "data" / "activities.npz")
    train, test = np.flatnonzero(data.fold != 0)[::3], data.fold == 0
    model = TrustedClassifier(data.view_sizes, hidden_layer_sizes=(64,), random_state=0)
    model.fit(data.X[train], data.y[train], groups=data.groups[train])
    X = data.X[test]
    assert (model.check_views(X) != "ok").mean(axis=None) < 0.06
    for values in (
        0,
        data.X[train, :63].mean(axis=0),
        X[:, :63] * (np.arange(63) // 9 != 1) * (np.arange(63) < 36),
    ):
        faulty = X.copy()
        faulty[:, :63] = values
        assert (model.check_views(faulty)["view0"] == "stuck").mean() > 0.99


@pytest.mark.parametrize(
    "settings",
    [{}, {"hidden_layer_sizes": (16, 8), "layer_norm": False}, {"hidden_layer_sizes": ()}],
    ids=str,
)
def test_shares_add_up_to_the_answer(settings):
    X, y = weak_views(400, signal=0.6)
    model = quick((10, 10, 10), **settings).fit(X[:300], y[:300])
    X = X[300:]
    X[:10, :10], X[10:20, 10:20], X[20:30, 20:], X[30], X[31, 4] = np.nan, 0, 30, np.nan, np.nan
    probability = model.predict_proba(X).astype(float)
    for label in (None, 2):
        found = model.explain(X, label=label)
        chosen = probability.argmax(axis=1) if label is None else np.full(100, 2)
        assert_array_equal(found.label, chosen)
        others = np.sum(probability, axis=1, where=np.arange(3) != chosen[:, None])
        assert_allclose(
            found.log_odds, np.log(probability[np.arange(100), chosen] / others), atol=1e-3
        )
        assert_allclose(
            found.base_log_odds, special.logit(np.bincount(y[:300]) / 300)[chosen], atol=1e-5
        )
        assert_allclose(found.views.sum(axis=1), found.log_odds - found.base_log_odds, atol=1e-6)
        assert_allclose(
            found.features.to_numpy().reshape(100, 3, 10).sum(axis=2), found.views, atol=1e-9
        )
    assert not found.views.iloc[:10, 0].any()
    assert not found.views.iloc[10:20, 1].any()


def test_the_columns_that_matter_get_the_shares():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        rng.standard_normal((900, 8)), columns=list("abcdefgh"), index=np.arange(900)[::-1] * 2
    )
    frame["site"] = rng.choice(["north", "south", "west"], 900)
    # b and f matter only together, which the joined network alone can see.
    y = 2 * frame["b"] * frame["f"] + 3 * (frame["site"] == "west") + 1.5 * frame["c"] > 1
    model = quick(
        views={"left": list("abcd"), "right": [*"efg", "site"]}, hidden_layer_sizes=(128,)
    ).fit(frame, y)
    found = model.explain(frame, label=True)
    assert found.features.index.equals(frame.index)
    assert (list(found.views), list(found.features)) == (["left", "right"], list(frame))
    assert set(found.features.abs().mean().nlargest(4).index) == {"b", "c", "f", "site"}
    assert found.features["c"].corr(frame["c"]) > 0.7
    assert found.features["site"].corr(frame["site"] == "west") > 0.7
    assert not found.features["h"].any()
    with pytest.raises(ValueError, match="label='maybe' is not one of"):
        model.explain(frame, label="maybe")
