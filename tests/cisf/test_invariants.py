"""Properties that hold for every problem, tried on seeded ones."""

from itertools import permutations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale

from tests.cisf import reference
from tests.cisf.problems import STRONG, assert_same_scores, make_problem
from viewfuse import CISFClassifier


@pytest.fixture(params=range(4))
def problem(request):
    rng = np.random.default_rng(request.param)
    widths = rng.integers(2, 12, size=rng.integers(2, 5))
    return make_problem(rng.integers(40, 90), widths, rng.integers(2, 8), request.param)


@pytest.fixture(params=product(["statistics", "samples"], ["joint", "separate"]), ids=", ".join)
def fit(request):
    form, objective = request.param

    def run(views, Y, **settings):
        defaults = STRONG | {"form": form, "objective": objective, "tol": 1e-13, "max_iter": 5000}
        return CISFClassifier(**defaults | settings).fit(views, Y)

    return run


def test_no_update_raises_the_objective_at_fixed_weights(problem):
    oracle = reference.Solver(reference.Problem(*problem), **STRONG)
    for _ in range(3):
        values = [oracle.loss()]
        for i in range(oracle.V):
            oracle.update_common(i)
            values.append(oracle.loss())
        for i in range(oracle.V):
            oracle.update_individual(i, *np.linalg.eigh(oracle.S.T @ oracle.S))
            values.append(oracle.loss())
        oracle.update_correlation()
        assert np.diff([*values, oracle.loss()]).max() <= 1e-12
        oracle.update_weights()


def test_bounds(problem, fit):
    views, Y = problem
    model, prepared = fit(views, Y, alpha=30, gamma=0.01, tol=1e-3), reference.Problem(views, Y)
    assert model.view_weights_.min() > 0
    assert model.view_weights_.sum() == pytest.approx(1)
    pairs = zip(model.common_coef_, prepared.views, strict=True)
    norms = [np.linalg.norm(coef / view.scale @ view.U * view.L, 2) for coef, view in pairs]
    assert max(norms) == pytest.approx(
        np.sqrt(prepared.nu)
    )  # such an alpha presses against the cap
    assert all(np.linalg.norm(block, 2) < 1 for row in prepared.G for block in row)


def test_without_its_own_terms_it_averages_ridge_regressions(problem, fit):
    views, Y = problem
    model = fit(views, Y, alpha=0, beta=0, gamma=0, gain=1, objective="separate")
    scaled = [scale(view) / np.sqrt(view.shape[1]) for view in views]
    pairs = zip(scaled, model.ridge_, strict=True)
    ridges = [Ridge(len(Y) * ridge).fit(view, Y).predict(view) for view, ridge in pairs]
    expected = np.average(ridges, axis=0, weights=model.view_weights_)
    assert_allclose(model.decision_function(views) + 0.5, expected, atol=1e-10)


def test_a_large_gamma_removes_the_common_part(problem, fit):
    assert_same_scores(fit(*problem, gamma=10), fit(*problem, common=False), problem[0], 1e-10)


def test_without_common_maps_the_joint_fit_is_one_ridge_regression(problem, fit):
    views, Y = problem
    model = fit(views, Y, objective="joint", common=False, ridge=0.1, eta=1, gain=1)
    X = np.hstack([scale(view) / np.sqrt(view.shape[1] * len(views)) for view in views])
    expected = Ridge(len(Y) * 0.1).fit(X, Y).predict(X)
    assert_allclose(model.decision_function(views) + 0.5, expected, atol=1e-10)


def test_training_scores_average_to_the_label_frequencies(problem, fit):
    views, Y = problem
    assert_allclose(fit(views, Y).decision_function(views).mean(0) + 0.5, Y.mean(0), atol=1e-12)


def test_a_label_without_positives_scores_zero(problem, fit):
    views, Y = problem
    model = fit(views, np.column_stack([np.zeros(len(Y)), Y]))
    assert_allclose(model.decision_function(views)[:, 0], -0.5, atol=1e-12)


def test_the_order_of_views_labels_and_rows_does_not_matter(problem, fit):
    views, Y = problem
    turned = fit([view[::-1] for view in views[::-1]], Y[::-1, ::-1])
    expected = fit(views, Y).decision_function(views)
    assert_allclose(turned.decision_function(views[::-1])[:, ::-1], expected, atol=1e-10)


@pytest.mark.parametrize(
    ("change", "atol"),
    [
        (lambda view: view * np.logspace(-30, 30, view.shape[1]), 1e-10),
        (lambda view: view + 100, 1e-10),
        (lambda view: view + 1e9, 1e-5),  # the features themselves keep only 7 digits
        (lambda view: np.pad(view, [(0, 0), (1, 1)], constant_values=(0.1, 0)), 1e-10),
    ],
    ids=["rescaled", "shifted", "shifted far", "constant features"],
)
def test_units_do_not_matter(problem, fit, change, atol):
    views, Y = problem
    changed = [change(view) for view in views]
    expected = fit(views, Y).decision_function(views)
    assert_allclose(fit(changed, Y).decision_function(changed), expected, atol=atol)


def test_duplicating_every_row_does_not_matter(problem, fit):
    views, Y = problem
    doubled = fit([np.tile(view, (2, 1)) for view in views], np.tile(Y, (2, 1)), ridge=0.05)
    assert_same_scores(doubled, fit(views, Y, ridge=0.05), views, 1e-10)


def test_the_label_correlation_at_a_fixed_point(problem, fit):
    model, prepared = fit(*problem, objective="separate"), reference.Problem(*problem)
    S, mu, views = model.label_correlation_, model.view_weights_, prepared.views
    pairs = zip(model.individual_coef_, views, strict=True)
    maps = [np.linalg.solve(S, coef / view.scale) for coef, view in pairs]
    expected = model.eta / len(views) * sum(W @ W.T for W in maps)
    for i, j in permutations(range(len(views)), 2):
        covariance = maps[i] @ views[i].X @ (maps[j] @ views[j].X).T / prepared.n
        expected += model.beta * mu[i] * mu[j] * covariance
    assert_allclose(model.kappa * prepared.nu * S.T @ (S - np.eye(len(S))), expected, atol=1e-10)
    assert_allclose(S, S.T, atol=1e-10)
    assert np.linalg.eigvalsh(S).min() > 1 - 1e-10
