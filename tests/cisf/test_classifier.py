"""CISFClassifier as a user meets it: targets, attributes, missing views and bad input."""

import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from tests.cisf import reference
from tests.cisf.problems import STRONG, assert_same_scores, make_problem
from viewfuse import CISFClassifier, stack_views

forms = pytest.mark.parametrize("form", ["statistics", "samples"])
objectives = pytest.mark.parametrize("objective", ["joint", "separate"])


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        pd.DataFrame,
        sparse.csc_matrix,
        np.ndarray.tolist,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: np.asarray(X, dtype=np.float32),
    ],
    ids=["Fortran", "DataFrame", "CSC", "lists", "strided", "float32"],
)
@forms
def test_every_container_gives_the_same_model(convert, form):
    views, Y = make_problem()
    views = [view.astype(np.float32).astype(float) for view in views]
    X, sizes = stack_views(views)
    X.setflags(write=False)
    model = CISFClassifier(sizes, form=form).fit(convert(X), convert(Y))
    expected = CISFClassifier().fit(views, Y).decision_function(views)
    assert_allclose(model.decision_function(convert(X)), expected, atol=1e-10)
    assert_array_equal(model.predict(X), expected > 0)


def test_classes_are_predicted_by_the_largest_score():
    views, Y = make_problem()
    y = np.array(["jazz", "folk", "rock"])[Y[:, :2].sum(axis=1)]
    model = CISFClassifier().fit(views, y)
    assert model.classes_.tolist() == ["folk", "jazz", "rock"]
    assert_same_scores(model, CISFClassifier().fit(views, y[:, None] == model.classes_), views)
    assert_array_equal(
        model.predict(views), model.classes_[model.decision_function(views).argmax(1)]
    )


def test_two_classes_make_one_column():
    views, Y = make_problem()
    model = CISFClassifier().fit(views, np.where(Y[:, 0], "yes", "no"))
    oracle = reference.Solver(reference.Problem(views, Y[:, :1]))
    oracle.run()
    assert_allclose(model.decision_function(views) + 0.5, oracle.predict(views)[:, 0], atol=1e-10)
    assert_array_equal(model.predict(views) == "yes", model.decision_function(views) > 0)


@objectives
def test_the_attributes_rebuild_the_scores(objective):
    views, Y = make_problem()
    model = CISFClassifier(**STRONG | {"objective": objective}).fit(views, Y)
    decision, (common, individual) = model.decision_function(views), model.view_scores(views)
    assert_allclose(np.hstack(views) @ model.coef_.T + model.intercept_, decision)
    assert_allclose(
        Y.mean(0) - 0.5 + model.gain_ * model.view_weights_ @ (common + individual), decision
    )
    for i, view in enumerate(views):
        assert_allclose((view - view.mean(0)) @ model.common_coef_[i].T, common[:, i])
        assert_allclose((view - view.mean(0)) @ model.individual_coef_[i].T, individual[:, i])
    assert not hasattr(CISFClassifier(unit_length=True).fit(views, Y), "coef_")
    with pytest.raises(NotFittedError):
        _ = CISFClassifier().view_weights_


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("gain", "unit_length"), [("auto", False), (1, False), ("auto", True)])
@objectives
def test_missing_views_are_left_out_row_by_row(objective, container, gain, unit_length):
    views, Y = make_problem()
    model = CISFClassifier(objective=objective, gain=gain, unit_length=unit_length).fit(views, Y)
    oracle = reference.Solver(reference.Problem(views, Y, unit_length=unit_length), objective)
    oracle.run()
    present = np.arange(len(Y))[:, None] >> np.arange(3) & 1 == 1  # every subset of the views
    gappy = [container(np.where(present[:, [i]], view, np.nan)) for i, view in enumerate(views)]

    fixed = None if gain == "auto" else gain
    for row, scores in enumerate(model.decision_function(gappy) + 0.5):
        kept = np.flatnonzero(present[row])
        expected = oracle.predict(views, present=kept, gain=fixed)[row] if kept.size else Y.mean(0)
        assert_allclose(scores, expected, atol=1e-9)
    for part in model.view_scores(gappy):
        assert_array_equal(np.isnan(part).any(axis=2), ~present)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_blank_cells_take_the_mean(container):
    views, Y = make_problem()
    views[1][0] = views[1][7, 2] = np.nan
    model = CISFClassifier().fit(list(map(container, views)), Y)
    with_blanks = model.decision_function(list(map(container, views)))
    views[1][7, 2] = np.nanmean(views[1][1:, 2])
    filled = CISFClassifier().fit(views, Y)
    assert_allclose(with_blanks, filled.decision_function(views), atol=1e-9)


@forms
@pytest.mark.parametrize("width", [3, 100])
def test_a_constant_view_is_left_out(form, width):
    views, Y = make_problem()
    padded = [views[0], np.full((len(Y), width), 0.1), *views[1:]]
    model = CISFClassifier(form=form).fit(padded, Y)
    assert model.view_weights_[1] == 0
    expected = CISFClassifier().fit(views, Y).decision_function(views)
    assert_allclose(model.decision_function(padded), expected, atol=1e-10)


@forms
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_without_variance_the_model_is_the_label_frequencies(form, kernel):
    views, Y = make_problem()
    for X, y in [([np.ones_like(view) for view in views], Y), (views, np.tile([0, 1, 1], (60, 1)))]:
        model = CISFClassifier(form=form, kernel=kernel).fit(X, y)
        assert_allclose(model.decision_function(views) + 0.5, np.tile(y.mean(0), (60, 1)))


@pytest.mark.parametrize("solver", ["bcd", "alm"])
def test_repeated_features_repeated_views_and_a_perfect_view(solver):
    views, Y = make_problem()
    repeated = np.hstack([views[0], views[0]])
    model = CISFClassifier(solver=solver).fit([repeated, repeated, Y], Y)
    assert_array_equal(model.predict([repeated, repeated, Y]), Y)
    assert model.view_weights_.argmax() == 2


def test_the_individual_maps_find_what_no_view_shows_alone():
    """The label is the small difference of two features that lie in different views."""
    rng = np.random.default_rng(0)
    shared, difference = 5 * rng.normal(size=(1000, 1)), rng.normal(size=(1000, 1))
    X, y = (
        np.hstack([shared + difference, shared, rng.normal(size=(1000, 2))]),
        difference[:, 0] > 0,
    )

    def accuracy(**settings):
        model = CISFClassifier(views={"a": [0, 2], "b": [1, 3]}, ridge=1e-3, **settings)
        return model.fit(X[:500], y[:500]).score(X[500:], y[500:])

    assert accuracy() > 0.9
    assert max(accuracy(individual=False), accuracy(objective="separate")) < 0.7


def test_without_common_maps_the_individual_ones_answer_for_incomplete_rows():
    views, Y = make_problem(300)
    predicted = CISFClassifier(common=False).fit(views, Y).predict([views[0], None, views[2]])
    assert np.mean(predicted != Y) < 0.7 * np.mean((Y.mean(axis=0) > 0.5) != Y)


@pytest.mark.parametrize("absent", ["unknown", "zero"])
def test_absent_columns(absent):
    views, Y = make_problem()
    frame = pd.DataFrame(np.hstack(views)).add_prefix("x")
    model = CISFClassifier((5, 3, 8)).fit(frame, Y)
    with pytest.raises(ValueError, match="x1"):
        model.predict(frame.drop(columns="x1"))
    expected = model.decision_function(frame.assign(x1=frame["x1"].mean() * (absent != "zero")))
    model.set_params(absent_columns=absent)
    assert_allclose(model.decision_function(frame.drop(columns="x1")), expected, atol=1e-10)


def test_the_gain_is_bounded():
    views, Y = make_problem()
    assert CISFClassifier(ridge=1e4).fit(views, Y).gain_ == 10


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alpha": -1}, "alpha must be a finite number of at least 0, got -1"),
        ({"alpha": "auto"}, "alpha must be a finite number"),
        ({"gamma": np.nan}, "gamma must be"),
        ({"beta": np.inf}, "beta must be 'auto' or a finite number"),
        ({"objective": "paper"}, "objective must be one of"),
        ({"beta": 50, "objective": "separate"}, r"beta must be below \d"),
        ({"eta": 0}, "eta must be a finite number above 0"),
        ({"kappa": 0}, "kappa must be"),
        ({"ridge": 0}, "ridge must be"),
        ({"gain": None}, "gain must be"),
        ({"tol": -1e-3}, "tol must be"),
        ({"max_iter": 0}, "max_iter must be a positive integer"),
        ({"n_components": 2.5}, "n_components must be 'auto' or a positive integer"),
        ({"kernel": "poly"}, "kernel must be one of"),
        ({"solver": "sgd"}, "solver must be one of"),
        ({"form": "dual"}, "form must be one of"),
        ({"common": "no"}, "common must be True or False"),
        ({"common": False, "individual": False}, "nothing to fit"),
        ({"alpha": 1e300}, "overflowed"),
    ],
    ids=str,
)
def test_invalid_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        CISFClassifier(**settings).fit(*make_problem())


def test_beta_is_valid_up_to_its_bound():
    views, Y = make_problem()
    bound = 4 / 3 / max(view.eigenvalues[-1] for view in reference.Problem(views, Y).views)
    CISFClassifier(objective="separate", beta=0.999 * bound).fit(views, Y)
    with pytest.raises(ValueError, match=f"below {bound:.4g}"):
        CISFClassifier(objective="separate", beta=1.001 * bound).fit(views, Y)
    # The default beta follows eta.
    CISFClassifier(objective="separate", eta=1e-3, max_iter=5000).fit(views, Y)


@forms
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, Y: (X, 2 * Y - 1), "holds -1.*pass y > 0"),
        (lambda X, Y: (X, Y * 0.5), "holds 0.5"),
        (lambda X, Y: (X, sparse.csr_array(3 * Y)), "holds 3"),
        (lambda X, Y: (X, np.where(Y[:, 0], 1, np.nan)), "y contains NaN"),
        (lambda X, Y: (X, Y[1:]), "X has 60 rows, but y has 59"),
        (lambda X, Y: (X, np.ones(60)), "one class"),
        (lambda X, Y: ([X[0], X[1][1:]], Y), r"\[60, 59\] rows"),
        (lambda X, Y: ([X[0], X[1] + np.inf], Y), "view 'view1'. holds infinity"),
        (lambda X, Y: ([X[0], X[1] * 1e200], Y), "too large"),
        (lambda X, Y: ([view[:1] for view in X], Y[:1]), "at least 2 samples"),
    ],
)
def test_bad_data_is_named_and_keeps_the_earlier_model(form, spoil, message):
    views, Y = make_problem()
    model = CISFClassifier(form=form).fit(views, Y)
    before = model.decision_function(views)
    with pytest.raises(ValueError, match=message):
        model.fit(*spoil(views, Y))
    assert_array_equal(model.decision_function(views), before)


def test_a_row_whose_length_overflows_is_not_taken_for_zeros():
    views, Y = make_problem()
    with pytest.raises(ValueError, match="length overflows"):
        CISFClassifier(unit_length=True).fit(1e200 * views[0], Y)


ENDLESS_FIT = """
import signal, sys, threading, time
from tests.cisf.problems import make_problem
from viewfuse import CISFClassifier

def report_once_solving(main=threading.get_ident()):
    # This thread sees the solver's frame twice running only if the solver has released the GIL.
    seen = 0
    while seen < 2:
        time.sleep(0.05)
        seen = seen + 1 if sys._current_frames()[main].f_code.co_name == "run_core" else 0
    print("solving", flush=True)

signal.signal(signal.SIGINT, signal.default_int_handler)
model = CISFClassifier(solver=sys.argv[1], tol=0, max_iter=10**12)
threading.Thread(target=report_once_solving, daemon=True).start()
try:
    model.fit(*make_problem(200, (60, 60), 20))
except KeyboardInterrupt:
    print("interrupted", hasattr(model, "classes_"), "torch" in sys.modules)
"""


@pytest.mark.parametrize("solver", ["bcd", "alm"])
def test_ctrl_c_stops_a_solve_that_has_released_the_gil(solver, pytestconfig):
    command = [sys.executable, "-c", ENDLESS_FIT, solver]
    with subprocess.Popen(
        command, cwd=pytestconfig.rootpath, stdout=subprocess.PIPE, text=True
    ) as child:
        watchdog = threading.Timer(120, child.kill)
        watchdog.start()
        try:
            assert child.stdout.readline() == "solving\n"
            child.send_signal(signal.SIGINT)
            assert child.stdout.read() == "interrupted False False\n"
        finally:
            watchdog.cancel()
            child.kill()
