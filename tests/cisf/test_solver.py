"""The compiled solvers against the worked example and the literal reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from tests.cisf import reference
from tests.cisf.problems import STRONG, assert_same_scores, make_problem
from viewfuse import CISFClassifier

ORACLES = {"bcd": reference.Solver, "alm": reference.MultiplierSolver}
forms = pytest.mark.parametrize("form", ["statistics", "samples"])
solvers = pytest.mark.parametrize("solver", ORACLES)

# settings, then mu_1, J, g, tr S and the scores of the first row
DEFAULTS_CONVERGED = (
    {"objective": "separate"},
    [0.51060318, 0.40309397, 1.32552680, 3.00406457, 1.14750487, 1.10350087, 0.75507249],
)
STRONG_CONVERGED = (
    STRONG,
    [0.50619873, 0.50162546, 1.61911640, 3.39350909, 1.17590177, 1.09015332, 0.75855317],
)
STRONG_ONE_SWEEP = [
    0.50958633,
    0.51240674,
    1.41020022,
    3.0919825,
    1.16536298,
    1.09691918,
    0.75577818,
]


def worked_example():
    t = np.arange(1, 21)[:, None]
    views = [np.sin(t * [1, 2, 3]), np.sin(t * [1, 2] + 0.5)]
    return views, (np.sin(t * [1, 2, 3]) + np.sin(t + 1) > 0).astype(int)


def summary(model, views):
    return [
        model.view_weights_[0],
        model.objective_history_[-1],
        model.gain_,
        model.label_correlation_.trace(),
        *model.decision_function(views)[0] + 0.5,
    ]


@forms
@solvers
@pytest.mark.parametrize(("settings", "expected"), [DEFAULTS_CONVERGED, STRONG_CONVERGED])
def test_worked_example(form, solver, settings, expected):
    views, Y = worked_example()
    model = CISFClassifier(solver=solver, form=form, tol=1e-12, max_iter=999, **settings)
    assert_allclose(summary(model.fit(views, Y), views), expected, rtol=0, atol=1e-8)
    assert_allclose(model.ridge_, 10**-1.25)


@solvers
@pytest.mark.parametrize(("settings", "expected"), [DEFAULTS_CONVERGED, STRONG_CONVERGED])
def test_worked_example_in_the_reference(solver, settings, expected):
    views, Y = worked_example()
    oracle = ORACLES[solver](reference.Problem(views, Y), **settings)
    oracle.run(max_iter=999, tol=1e-12)
    found = [oracle.mu[0], oracle.loss(), oracle.gain([0, 1]), oracle.S.trace()]
    assert_allclose([*found, *oracle.predict(views)[0]], expected, rtol=0, atol=1e-8)


@forms
def test_one_sweep_of_the_worked_example_warns(form):
    views, Y = worked_example()
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = CISFClassifier(form=form, max_iter=1, **STRONG).fit(views, Y)
    assert model.n_iter_ == 1
    assert_allclose(summary(model, views), STRONG_ONE_SWEEP, rtol=0, atol=1e-8)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@forms
@solvers
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"alpha": 0},
        {"beta": 0},
        {"gamma": 0},
        {"gamma": 1},  # some common maps lose their whole rank on the way
        {"common": False},
        {"individual": False},
        {"label_correlation": False},
        {"objective": "joint"},
        {"objective": "joint", "common": False},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "shape",
    [(60, (5, 3, 8), 4), (25, (40, 6), 3), (50, (1, 4), 13), (40, (7,), 2), (60, (16, 3, 24), 14)],
    ids=["long", "wider than n", "many labels", "one view", "common maps of low rank"],
)
def test_every_sweep_matches_the_reference(form, solver, settings, shape):
    views, Y = make_problem(*shape)
    unseen, _ = make_problem(*shape, seed=1)
    settings = STRONG | settings
    model = CISFClassifier(solver=solver, form=form, tol=0, max_iter=4, **settings).fit(views, Y)

    oracle, history = ORACLES[solver](reference.Problem(views, Y), **settings), []
    for _ in range(model.n_iter_):
        oracle.sweep()
        history.append(oracle.loss())
    assert_allclose(model.objective_history_, history, rtol=1e-10)
    assert_allclose(model.ridge_, [view.ridge for view in oracle.views])
    assert_allclose(model.view_weights_, oracle.mu, rtol=1e-9)
    assert_allclose(model.label_correlation_, oracle.S, atol=1e-10)
    assert_allclose(model.decision_function(unseen) + 0.5, oracle.predict(unseen), atol=1e-9)
    for i, (view, individual) in enumerate(
        zip(oracle.views, oracle.individual_maps(), strict=True)
    ):
        common = oracle.in_features(i, oracle.B[i])
        assert_allclose(model.common_coef_[i], common * view.scale, atol=1e-10)
        assert_allclose(model.individual_coef_[i], individual * view.scale, atol=1e-10)


@solvers
def test_stops_where_the_reference_does(solver):
    views, Y = make_problem()
    sweeps = ORACLES[solver](reference.Problem(views, Y)).run()
    assert 1 < CISFClassifier(solver=solver).fit(views, Y).n_iter_ == sweeps < 50


@pytest.mark.parametrize("alpha", [0.1, 1, 3])
def test_the_solvers_agree(alpha):
    views, Y = make_problem()
    bcd, alm = (
        CISFClassifier(alpha=alpha, solver=solver, tol=1e-11, max_iter=50_000).fit(views, Y)
        for solver in ORACLES
    )
    assert_same_scores(bcd, alm, views, atol=1e-6)


def test_multipliers_need_no_matrix_of_samples_by_samples():
    views, Y = make_problem(200_000, (2, 2), 2)  # one would take 320 GB
    by_samples = CISFClassifier(solver="alm", form="samples").fit(views, Y)
    assert_same_scores(by_samples, CISFClassifier(solver="alm").fit(views, Y), views)


@forms
def test_one_repeated_row_does_not_make_a_wide_view_interpolate(form):
    views, Y = make_problem(60, (90, 5))
    rows = [0, *range(60)]
    repeated = [view[rows] for view in views], Y[rows]
    ridges = CISFClassifier(form=form).fit(*repeated).ridge_
    assert_allclose(ridges, [view.ridge for view in reference.Problem(*repeated).views])
    assert ridges[0] >= CISFClassifier().fit(views, Y).ridge_[0] / 2 > 1e-3


def test_the_preset_is_the_papers_program():
    views, Y = make_problem()
    problem = reference.Problem(views, Y, ridge=1e-9, unit_length=True)
    oracle = reference.MultiplierSolver(problem, objective="separate")
    oracle.run()
    model = CISFClassifier.from_preset("cisf").fit(views, Y)
    assert_allclose(model.decision_function(views) + 0.5, oracle.predict(views, gain=1), atol=1e-9)
    assert CISFClassifier.from_preset("cisf", gain=2).gain == 2
    with pytest.raises(ValueError, match=r"presets are \['cisf'\]"):
        CISFClassifier.from_preset("tmc")


@forms
def test_without_standardizing(form):
    views, Y = make_problem(30, (5, 40))
    oracle = reference.Solver(reference.Problem(views, Y, standardize=False))
    oracle.run()
    model = CISFClassifier(standardize=False, form=form).fit(views, Y)
    assert_allclose(model.decision_function(views) + 0.5, oracle.predict(views), atol=1e-9)


def test_a_large_view_gets_the_ridge_that_double_precision_would_choose():
    views, Y = make_problem(1200, (1030,))
    assert_allclose(
        CISFClassifier().fit(views, Y).ridge_, reference.Problem(views, Y).views[0].ridge
    )


@forms
def test_the_preset_fits_repeated_rows_and_columns_of_a_wide_view(form):
    views, Y = make_problem(40, (60, 4))
    views = [np.tile(view, 2)[[0, *range(40)]] for view in views]
    Y = np.vstack([1 - Y[0], Y])
    problem = reference.Problem(views, Y, ridge=1e-9, unit_length=True)
    oracle = reference.MultiplierSolver(problem, objective="separate")
    oracle.run(1000)
    model = CISFClassifier.from_preset("cisf", form=form).fit(views, Y)
    assert_allclose(model.decision_function(views) + 0.5, oracle.predict(views, gain=1), atol=1e-5)
