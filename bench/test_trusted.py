"""Fitting TrustedClassifier, on synthetic data at the shapes of four benchmark sets."""

from functools import cache
from itertools import product

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from bench.fresh_process import cost_in_fresh_process
from tests.synthetic import make_multiclass
from tests.trusted.jobs import word_counts
from viewfuse import TrustedClassifier, TrustedClassifierCV, save, stack_views
from viewfuse.bench import plain_training
from viewfuse.bench._fit_cases import SHAPES

TEST_ROWS = 500
RATES = (1e-3, 2e-3, 5e-3, 1e-2)
GPU = pytest.param("cuda", marks=pytest.mark.gpu)
PLAIN = {"plain loop: default Adam": None, "plain loop: fused Adam": True}


@cache
def problem(rows, sizes, classes):
    """Training views, their classes, and a check of a function that predicts."""
    views, y = make_multiclass(rows + TEST_ROWS, sizes, classes)

    def check(predict):
        assert np.mean(predict([view[rows:] for view in views]) == y[rows:]) > 0.7

    return [view[:rows] for view in views], y[:rows], check


def plain_fit(views, y, device, fused, learning_rate=5e-3):
    predict = plain_training.fit(
        views,
        y,
        learning_rate=learning_rate,
        device=device,
        fused=fused,
    )
    if device == "cuda":
        torch.cuda.synchronize()
    return predict


def plain_search(views, y, device, fused):
    scores = dict.fromkeys(RATES, 0.0)
    for rate, (train, test) in product(RATES, StratifiedKFold(5).split(y, y)):
        predict = plain_fit([view[train] for view in views], y[train], device, fused, rate)
        scores[rate] += np.mean(predict([view[test] for view in views]) == y[test])
    return plain_fit(views, y, device, fused, max(scores, key=scores.get))


EACH_SHAPE = ["Handwritten", *(pytest.param(s, marks=pytest.mark.slow) for s in list(SHAPES)[1:])]


def test_peak_of_the_processor(measure):
    """Large matrices in NumPy's BLAS, against which to read the fits' GFLOPS."""
    a, b = np.random.default_rng(0).random((2, 2048, 2048), dtype=np.float32)
    measure(
        lambda: a @ b,
        group="TrustedClassifier: the processor's peak | one product of 2048 x 2048 floats",
        contender="NumPy",
        check=lambda product: np.testing.assert_allclose(product[0, 0], a[0] @ b[:, 0], 1e-4),
        gigaflop=2 * 2048**3 / 1e9,
    )


@pytest.mark.parametrize("contender", ["viewfuse", "twice the threads", "plain loop's one model"])
@pytest.mark.parametrize("shape", EACH_SHAPE)
def test_default_fit(measure, threads, shape, contender):
    """With its folds, all its members and its calibration."""
    views, y, check = problem(*SHAPES[shape])
    n_jobs = threads if contender == "viewfuse" else 2 * threads

    def fit():
        if contender.startswith("plain"):
            return plain_fit(views, y, "cpu", fused=True)
        return TrustedClassifier(n_jobs=n_jobs, device="cpu", random_state=0).fit(views, y).predict

    group = f"TrustedClassifier: the default fit | {shape}'s shape"
    measure(fit, group=group, contender=contender, check=check, rounds=2)


@pytest.mark.parametrize("contender", ["viewfuse", "LogisticRegression"])
def test_sparse_words(measure, threads, contender, tmp_path):
    y = np.random.default_rng(0).integers(4, size=3000)
    X = word_counts(y, 50_000, words_per_row=80, telling_share=0.08, telling_words=500)
    model, figures = LogisticRegression(max_iter=500), {}
    if contender == "viewfuse":
        model = TrustedClassifier(
            (25_000, 25_000), calibration=None, n_jobs=threads, random_state=0
        )
        save(model.fit(X[:2000], y[:2000]), tmp_path / "model.vf")
        figures["file_mb"] = (tmp_path / "model.vf").stat().st_size / 1e6
    figures["accuracy"] = model.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:])

    def check(fitted):
        assert fitted.score(X[2000:], y[2000:]) > 0.7

    measure(
        lambda: model.fit(X[:2000], y[:2000]),
        group="TrustedClassifier: one model on sparse input | 2,000 rows of 50,000 word counts",
        contender=contender,
        check=check,
        rounds=3,
        **figures,
    )


@pytest.mark.slow
@pytest.mark.parametrize("contender", ["viewfuse", "GridSearchCV", *PLAIN])
@pytest.mark.parametrize("device", ["cpu", GPU])
def test_search(measure, threads, device, contender):
    """Four learning rates by five folds, and the final fit. No side calibrates."""
    views, y, check = problem(*SHAPES["Handwritten"])
    X, sizes = stack_views(views)
    settings = {
        "view_sizes": sizes,
        "calibration": None,
        "hidden_layer_sizes": (plain_training.HIDDEN,),
        "n_jobs": threads,
        "device": device,
        "random_state": 0,
    }
    # Neither side pays for first imports or for compiling kernels.
    TrustedClassifierCV(max_epochs=1, **settings).fit(X, y)
    plain_training.fit(views, y, epochs=1, device=device)

    def search():
        if contender in PLAIN:
            return plain_search(views, y, device, PLAIN[contender])
        if contender == "viewfuse":
            return TrustedClassifierCV(learning_rates=RATES, **settings).fit(X, y).predict
        return (
            GridSearchCV(TrustedClassifier(**settings), {"learning_rate": RATES}).fit(X, y).predict
        )

    group = f"TrustedClassifier: a search over 20 models, {device} | Handwritten's shape"
    measure(search, group=group, contender=contender, check=check, rounds=1)


def prepare_search(contender, threads):
    views, y, _ = problem(*SHAPES["Handwritten"])
    X, sizes = stack_views(views)
    settings = {"view_sizes": sizes, "max_epochs": 2, "n_jobs": threads, "random_state": 0}
    TrustedClassifier(**settings).fit(X[:100], y[:100])
    search = TrustedClassifierCV(learning_rates=RATES, **settings)
    if contender == "GridSearchCV":
        search = GridSearchCV(TrustedClassifier(**settings), {"learning_rate": RATES})
    return lambda: search.fit(X, y).best_score_


@pytest.mark.slow
@pytest.mark.parametrize("contender", ["viewfuse", "GridSearchCV"])
def test_memory_of_a_search(measure_once, threads, contender):
    cost = cost_in_fresh_process(prepare_search, contender, threads, threads=threads)
    assert cost.result > 0.7
    group = "TrustedClassifier: a calibrated search | 20 short fits of Handwritten's shape"
    measure_once(cost.seconds, group=group, contender=contender, peak_mb=cost.peak_mb)


def prepare_growth(rows, threads):
    views, y, _ = problem(rows, *SHAPES["Scene15"][1:])
    settings = {"n_jobs": threads, "device": "cpu", "random_state": 0}
    TrustedClassifier(**settings).fit([view[:200] for view in views], y[:200])
    return lambda: TrustedClassifier(**settings).fit(views, y)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [10_000, 100_000])
def test_growth_in_rows(measure_once, threads, rows):
    cost = cost_in_fresh_process(prepare_growth, rows, threads, threads=threads)
    problem(rows, *SHAPES["Scene15"][1:])[2](cost.result.predict)
    group = f"TrustedClassifier: the default fit by rows | {rows:,} rows of Scene15's widths"
    measure_once(cost.seconds, group=group, contender="viewfuse", peak_mb=cost.peak_mb)
