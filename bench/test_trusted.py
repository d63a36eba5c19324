"""TrustedClassifier as a whole job, on synthetic data at the shapes of four benchmark sets."""

import math
from functools import cache
from itertools import product

import numpy as np
import pytest
import torch
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from bench import plain_training
from bench.fresh_process import cost_in_fresh_process
from viewfuse import TrustedClassifier, TrustedClassifierCV, stack_views
from viewfuse.datasets._synthetic import make_multiclass

# Training rows, view widths and classes.
SHAPES = {
    "Handwritten": (1600, (240, 76, 216, 47, 64, 6), 10),
    "CUB": (480, (1024, 300), 10),
    "Scene15": (3588, (20, 59, 40), 15),
    "PIE": (544, (484, 256, 279), 68),
}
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


def default_epochs(rows):
    return max(30, math.ceil(400 / math.ceil(rows / plain_training.BATCH_SIZE)))


def plain_fit(views, y, device, fused, learning_rate=5e-3):
    predict = plain_training.fit(
        views,
        y,
        epochs=default_epochs(len(y)),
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


@pytest.mark.parametrize("contender", ["viewfuse", *PLAIN])
@pytest.mark.parametrize(
    "shape", ["Handwritten", *(pytest.param(s, marks=pytest.mark.slow) for s in list(SHAPES)[1:])]
)
@pytest.mark.parametrize("device", ["cpu", GPU])
def test_fit(measure, device, shape, contender):
    views, y, check = problem(*SHAPES[shape])

    def ours():
        model = TrustedClassifier(device=device, random_state=0).fit(views, y)
        assert model.n_epochs_ == default_epochs(len(y))
        return model.predict

    measure(
        ours if contender == "viewfuse" else lambda: plain_fit(views, y, device, PLAIN[contender]),
        group=f"TrustedClassifier.fit, {device} | {shape}'s shape",
        contender=contender,
        check=check,
        rounds=3,
    )


@pytest.mark.slow
@pytest.mark.parametrize("contender", ["viewfuse", "GridSearchCV", *PLAIN])
@pytest.mark.parametrize("device", ["cpu", GPU])
def test_search(measure, device, contender):
    """Four learning rates by five folds, and the final fit."""
    views, y, check = problem(*SHAPES["Handwritten"])
    X, sizes = stack_views(views)
    settings = {"view_sizes": sizes, "device": device, "random_state": 0}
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

    group = f"Search over 20 models, {device} | Handwritten's shape"
    measure(search, group=group, contender=contender, check=check, rounds=1)


def prepare_growth(rows, threads):
    torch.set_num_threads(threads)
    views, y, _ = problem(rows, *SHAPES["Scene15"][1:])
    TrustedClassifier(max_epochs=1, device="cpu").fit([view[:200] for view in views], y[:200])
    return lambda: TrustedClassifier(device="cpu", random_state=0).fit(views, y)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [10_000, 100_000])
def test_growth_in_rows(measure_once, threads, rows):
    cost = cost_in_fresh_process(prepare_growth, rows, threads, threads=threads)
    problem(rows, *SHAPES["Scene15"][1:])[2](cost.result.predict)
    group = f"TrustedClassifier.fit by rows | {rows:,} rows of Scene15's widths"
    measure_once(cost.seconds, group=group, contender="viewfuse", peak_mb=cost.peak_mb)


@pytest.mark.parametrize("contender", ["viewfuse", "plain networks alone"])
@pytest.mark.parametrize("rows", [1, pytest.param(100_000, marks=pytest.mark.slow)])
def test_predict(measure, rows, contender):
    """The rival checks no input, handles no NaN and forms no opinion: it is a floor."""
    views, y, _ = problem(*SHAPES["Handwritten"])
    if contender == "viewfuse":
        predict = (
            TrustedClassifier(max_epochs=5, device="cpu", random_state=0).fit(views, y).predict
        )
    else:
        predict = plain_training.fit(views, y, epochs=5)
    chosen = np.arange(rows) % len(y)
    batch = [view[chosen] for view in views]

    def check(answers):
        assert np.mean(answers == y[chosen]) > 0.7

    measure(
        lambda: predict(batch),
        group=f"TrustedClassifier.predict, cpu | {rows:,} of Handwritten's rows",
        contender=contender,
        check=check,
        rounds=None if rows == 1 else 3,
    )
