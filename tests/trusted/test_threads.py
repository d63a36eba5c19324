"""Threads change no result, respect their limits, and stop when they are told to."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from threadpoolctl import threadpool_info, threadpool_limits

from tests.trusted.jobs import fields_of
from viewfuse import TrustedClassifier, TrustedClassifierCV, _core, _model
from viewfuse._common.threads import count_threads
from viewfuse._members import training


@pytest.fixture
def small_jobs_are_shared(monkeypatch):
    monkeypatch.setattr(training, "_PRODUCTS_PER_THREAD", 1)
    monkeypatch.setattr(training, "_TURN_SECONDS", 0)
    monkeypatch.setattr(_model, "CALL_PRODUCTS", 1)


@pytest.mark.parametrize("estimator", [TrustedClassifier, TrustedClassifierCV])
def test_results_do_not_depend_on_the_threads(small, small_jobs_are_shared, estimator):
    def run(n_jobs):
        model = small.model(estimator, n_jobs=n_jobs).fit(small.X, small.y)
        return model._fitted_state(), fields_of(model.predict_opinion(np.tile(small.X, (5, 1))))

    expected = run(1)
    for n_jobs in (2, 7):
        assert_equal(run(n_jobs), expected)


def test_fits_may_run_in_several_threads(small):
    def run(_):
        return small.model(n_jobs=2).fit(small.X, small.y).predict_proba(small.X)

    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        with ThreadPoolExecutor(4) as pool:
            for found in pool.map(run, range(8)):
                assert_array_equal(found, run(0))
        assert threadpool_info()[: len(before)] == before


def test_the_default_count_respects_every_limit(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 12)  # which knows a container's limit
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [count_threads(n_jobs) for n_jobs in (None, 3, -1, -2, -99)] == [12, 3, 12, 11, 1]
    in_threads = joblib.Parallel(2, backend="threading")
    assert in_threads(joblib.delayed(count_threads)(None) for _ in range(2)) == [1, 1]
    for text, count in {"4": 4, "4,2": 4, "64": 12, "": 12, "0": 12, "many": 12}.items():
        monkeypatch.setenv("OMP_NUM_THREADS", text)
        assert count_threads(None) == count


def test_joblibs_processes_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    counts = joblib.Parallel(2)(joblib.delayed(count_threads)(None) for _ in range(2))
    assert counts == [max(1, joblib.cpu_count() // 2)] * 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_fits_and_predicts(small, small_jobs_are_shared):
    def run():
        return small.model(n_jobs=2).fit(small.X, small.y).predict_proba(small.X)

    expected = run()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(run(), expected)
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_the_engine_runs_without_the_gil(small, monkeypatch):
    """With a switch interval this long, only a released GIL lets another thread in."""
    counts, go_on, ticks = [], threading.Event(), [0]

    def tick():
        while not go_on.wait(1e-4):
            ticks[0] += 1

    def watch(method):
        def watched(*arguments):
            before = ticks[0]
            result = method(*arguments)
            counts.append((method.__name__, ticks[0] > before))
            return result

        return watched

    monkeypatch.setattr(_core.Trainer, "train", watch(_core.Trainer.train))
    monkeypatch.setattr(_core.Prediction, "fill", watch(_core.Prediction.fill))
    # Copies would be merged, and the calls would then end before a busy machine changes threads.
    X = np.random.default_rng(0).random((15_000, small.X.shape[1]))
    y = X[:, 0] > 0.5
    interval, thread = sys.getswitchinterval(), threading.Thread(target=tick)
    sys.setswitchinterval(100)
    thread.start()
    try:
        small.model(hidden_layer_sizes=(256,), max_epochs=1, n_jobs=1).fit(X, y).predict(X)
    finally:
        go_on.set()
        sys.setswitchinterval(interval)
        thread.join()
    assert {name for name, was_let_in in counts if was_let_in} == {"train", "fill"}


def test_trees_print_nothing_from_any_thread(capfd):
    X = np.random.default_rng(0).random((300, 8))
    TrustedClassifier((4, 4), trees=True, max_epochs=2, n_jobs=2).fit(X, X[:, 0] > 0.5)
    assert capfd.readouterr() == ("", "")


ENDLESS = """
import signal, threading, numpy as np, viewfuse
from viewfuse import _core
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
X = np.random.default_rng(0).random((300, 8))
y = X[:, 0] > 0.5
model = viewfuse.TrustedClassifier((4, 4), max_epochs=2, device="cpu", n_jobs={n_jobs}).fit(X, y)
before = model.predict_proba(X)
if {predicts}:
    model.set_params(calibration=None, hidden_layer_sizes=(2000, 2000), max_epochs=1).fit(X, y)
    before = model.predict_proba(X)
owner, name = (_core.Prediction, "fill") if {predicts} else (_core.Trainer, "train")
method, announced = getattr(owner, name), threading.Lock()
def announce(*arguments):
    if announced.acquire(blocking=False):
        print("started", flush=True)
    return method(*arguments)
setattr(owner, name, announce)
try:
    if {predicts}:
        model.predict(np.tile(X, (10_000, 1)))
    else:
        model.set_params(max_epochs=10**9).fit(X, y)
except KeyboardInterrupt:
    for thread in threading.enumerate()[1:]:
        thread.join()  # one that was just starting
    assert (model.predict_proba(X) == before).all()
    print("stopped")
"""


@pytest.mark.parametrize("predicts", [False, True])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_the_engine(n_jobs, predicts):
    with subprocess.Popen(
        [sys.executable, "-W", "ignore", "-c", ENDLESS.format(n_jobs=n_jobs, predicts=predicts)],
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout.readline() == "started\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "stopped\n"
        finally:
            process.kill()
