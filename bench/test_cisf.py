"""CISF against ridge regression, against its NumPy forms and against GridSearchCV.

Emotions and Scene are 70% of the real rows if VIEWFUSE_DATA is set, and synthetic rows of that
shape if not. Corel5k is 70% of the real rows, or is skipped. The other sets are always synthetic.
Every contender gets float64 unless a case says otherwise: `Ridge` then computes in float32, and
CISF still in float64.
"""

import os
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bench.fresh_process import cost_in_fresh_process
from bench.plain_cisf import NumPySolver
from tests.cisf import reference
from tests.synthetic import make_multilabel
from viewfuse import CISFClassifier, CISFClassifierCV
from viewfuse._data.views import split_views
from viewfuse.cisf._moments import Moments
from viewfuse.cisf._problem import Problem
from viewfuse.cisf._settings import Settings
from viewfuse.cisf._solve import run_core
from viewfuse.metrics import ranking_average_precision

slow = pytest.mark.slow

SHAPES = {
    "emotions": (415, (64, 8), 6),
    "scene": (1684, (98, 196), 6),
    "corel5k": (3499, (100, 1000, 4096, 4096), 260),
    "large": (20_000, (100, 512, 1000), 260),
    "mirflickr": (17_500, (100, 512, 1000, 4096, 4096), 457),
}
LARGE = pytest.param("large", marks=slow)


@dataclass(frozen=True)
class Data:
    X: np.ndarray
    Y: np.ndarray
    sizes: tuple
    title: str

    @property
    def views(self):
        return split_views(self.X, self.sizes)

    def check_scores(self, scores):
        """A model must rank its training labels well above their frequencies alone."""
        Y = self.Y[: len(scores)]
        chance = ranking_average_precision(Y, np.broadcast_to(Y.mean(axis=0), Y.shape))
        assert ranking_average_precision(Y, scores) > chance + 0.1

    def check_model(self, model):
        self.check_scores(getattr(model, "decision_function", model.predict)(self.X[:2000]))


@lru_cache(maxsize=1)
def synthetic(n_rows, sizes, n_labels):
    views, Y = make_multilabel(n_rows, sizes, n_labels)
    X = np.concatenate(views, axis=1, dtype=np.float64)
    return Data(X, Y, sizes, f"synthetic {n_rows} x {sizes}, {n_labels} labels")


@pytest.fixture
def data(request):
    name = request.param
    if name == "large" or (name != "corel5k" and "VIEWFUSE_DATA" not in os.environ):
        return synthetic(*SHAPES[name])
    views, Y = request.getfixturevalue("real_data")(name)
    n_rows, sizes, _ = SHAPES[name]
    rows = np.random.default_rng(0).permutation(len(Y))[:n_rows]
    return Data(np.hstack(views)[rows].astype(np.float64), Y[rows], sizes, name.title())


def on(*names):
    return pytest.mark.parametrize("data", names, indirect=True)


def estimator(contender, sizes):
    return Ridge() if contender == "Ridge" else CISFClassifier(sizes)


@pytest.mark.parametrize("contender", ["viewfuse", "Ridge"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@on("emotions", "scene", LARGE)
def test_fit(measure, data, dtype, contender):
    X = data.X.astype(dtype, copy=False)
    measure(
        lambda: estimator(contender, data.sizes).fit(X, data.Y),
        group=f"CISF fit, {dtype} | {data.title}",
        contender=contender,
        check=data.check_model,
        rounds=3 if len(X) > 10_000 else None,
    )


@slow
@pytest.mark.parametrize("contender", ["viewfuse", "Ridge"])
@on("corel5k")
def test_fit_on_wide_histograms(measure, data, contender):
    """Two views are wider than they are long, and many of their columns are empty."""
    measure(
        lambda: estimator(contender, data.sizes).fit(data.X, data.Y),
        group=f"CISF fit, float64 | {data.title}",
        contender=contender,
        check=data.check_model,
        rounds=3,
    )


@pytest.mark.parametrize("contender", ["viewfuse", "KernelRidge"])
@on("emotions", "scene")
def test_fit_with_a_kernel(measure, data, contender):
    model = CISFClassifier(data.sizes, kernel="rbf", random_state=0)
    if contender == "KernelRidge":
        model = make_pipeline(StandardScaler(), KernelRidge(kernel="rbf"))
    measure(
        lambda: model.fit(data.X, data.Y),
        group=f"CISF fit, kernel rbf | {data.title}",
        contender=contender,
        check=data.check_model,
    )


@pytest.mark.parametrize("contender", ["viewfuse", "Ridge"])
@on("scene", LARGE)
def test_predict(measure, data, contender):
    model = estimator(contender, data.sizes).fit(data.X, data.Y)
    predict = getattr(model, "decision_function", model.predict)
    measure(
        lambda: predict(data.X),
        group=f"CISF prediction | {data.title}",
        contender=contender,
        check=data.check_scores,
    )


@pytest.mark.parametrize(
    "contender", ["viewfuse", "viewfuse, alm", "reference", "reference, n x n solves"]
)
@on("emotions", pytest.param("scene", marks=slow))
def test_fit_against_the_literal_algorithm(measure, data, contender):
    """All stop at the tolerance 1e-4, and all score the training rows."""

    def job():
        if contender.startswith("viewfuse"):
            model = CISFClassifier(data.sizes, solver="alm" if "alm" in contender else "bcd")
            return model.fit(data.X, data.Y).decision_function(data.X) + 0.5
        literal = reference.MultiplierSolver if "solves" in contender else reference.Solver
        solver = literal(reference.Problem(data.views, data.Y))
        solver.run()
        return solver.predict(data.views)

    expected = CISFClassifier(data.sizes).fit(data.X, data.Y).decision_function(data.X) + 0.5
    measure(
        job,
        group=f"CISF against the literal algorithm | {data.title}",
        contender=contender,
        check=lambda scores: assert_allclose(scores, expected, atol=1e-2),
        rounds=3 if "solves" in contender else None,
    )


@pytest.mark.parametrize("contender", ["viewfuse", "NumPy"])
@on("emotions", "scene", LARGE)
def test_sweeps(measure, data, contender):
    """The solver's loop over the common maps alone, from a prepared problem to convergence."""
    model = CISFClassifier(data.sizes, individual=False).fit(data.X, data.Y)
    if contender == "viewfuse":
        settings = Settings.of(model)
        problem = Problem.from_moments(Moments.of(data.views, data.Y), settings)

        def job():
            found = run_core(problem, settings)
            return len(found["objective"]), found["weights"]
    else:
        problem = reference.Problem(data.views, data.Y)

        def job():
            solver = NumPySolver(problem)
            return solver.run(), solver.mu

    def check(found):
        assert found[0] == model.n_iter_
        assert_allclose(found[1], model.view_weights_)

    measure(
        job,
        group=f"CISF sweeps | {data.title}",
        contender=contender,
        check=check,
        sweeps=model.n_iter_,
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("contender", ["viewfuse", "GridSearchCV"])
@on("emotions", "scene")
def test_search(measure, data, contender):
    """The paper's grid of 42 settings. Its largest alphas run into max_iter."""
    grid = {"alpha": np.logspace(-3, 2, 6), "gamma": [0.01, 0.05, 0.1, 0.5, 1, 5, 10]}
    if contender == "viewfuse":
        search = CISFClassifierCV(data.sizes, param_grid=grid, cv=KFold(5))
    else:
        scoring = make_scorer(ranking_average_precision, response_method="decision_function")
        search = GridSearchCV(CISFClassifier(data.sizes), grid, cv=KFold(5), scoring=scoring)
    measure(
        lambda: search.fit(data.X, data.Y),
        group=f"CISF search, 42 settings x 5 folds | {data.title}",
        contender=contender,
        check=data.check_model,
        rounds=3,
    )


@pytest.mark.parametrize("contender", ["viewfuse", "ten times the rows"])
def test_growth_with_the_rows(measure, contender):
    data = synthetic(20_000 if contender == "viewfuse" else 200_000, (98, 196), 20)
    measure(
        lambda: CISFClassifier(data.sizes).fit(data.X, data.Y),
        group="CISF growth | synthetic 20000 x (98, 196), 20 labels",
        contender=contender,
        check=data.check_model,
        rounds=5,
    )


def prepare_fit(contender, shape):
    data = synthetic(*shape)
    return lambda: data.check_model(estimator(contender, data.sizes).fit(data.X, data.Y))


@slow
@pytest.mark.parametrize("contender", ["viewfuse", "Ridge"])
def test_time_and_memory_at_the_size_of_mirflickr(measure_once, threads, contender):
    n_rows, sizes, n_labels = shape = SHAPES["mirflickr"]
    cost = cost_in_fresh_process(prepare_fit, contender, shape, threads=threads)
    measure_once(
        cost.seconds,
        group=f"CISF fit, float64 | synthetic {n_rows} x {sizes}, {n_labels} labels",
        contender=contender,
        peak_mb=cost.peak_mb,
        input_mb=8 * n_rows * sum(sizes) / 2**20,
    )


def prepare_stream(n_chunks):
    data = synthetic(10_000, (98, 196), 20)

    def job():
        model = CISFClassifier(data.sizes)
        for _ in range(n_chunks):
            model.partial_fit(data.X, data.Y)
        data.check_model(model)

    return job


@slow
@pytest.mark.parametrize(("contender", "n_chunks"), [("viewfuse", 10), ("ten times the rows", 100)])
def test_time_and_memory_of_partial_fit(measure_once, threads, contender, n_chunks):
    cost = cost_in_fresh_process(prepare_stream, n_chunks, threads=threads)
    measure_once(
        cost.seconds,
        group="CISF partial_fit | synthetic 100000 x (98, 196), 20 labels",
        contender=contender,
        peak_mb=cost.peak_mb,
    )
