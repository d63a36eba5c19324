"""When the estimators choose a GPU, and what they do on a pretend one."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from threading import Barrier

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from tests.trusted.jobs import job_of, train, word_counts
from tests.trusted.pretend_device import DeviceError, PretendGpu
from viewfuse import TrustedClassifierCV
from viewfuse._torch import stacks
from viewfuse._torch.step import Step
from viewfuse._torch.table import Table

QUICK = {"max_epochs": 2, "n_jobs": 1}  # 3 eager steps, and then a few from the graph


@pytest.fixture
def gpu(monkeypatch, float32_engine):
    return PretendGpu(monkeypatch)


def plain_fit(small, device):
    return small.model(device=device, calibration=None, **QUICK).fit(small.X, small.y)


def assert_same_fit(found, expected, X):
    assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=2e-3)
    assert found.history_.keys() == expected.history_.keys()
    for name, values in expected.history_.items():
        assert_allclose(found.history_[name], values, rtol=1e-3, atol=1e-6, err_msg=name)


def test_a_default_fit_does_not_import_torch_or_use_a_gpu(small, gpu):
    script = (
        "import sys, numpy, viewfuse\n"
        "viewfuse.TrustedClassifier(max_epochs=1).fit(numpy.eye(40), numpy.arange(40) % 2)\n"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True)
    with gpu.watching():
        small.model(device=TrustedClassifierCV().device).fit(small.X, small.y).predict(small.X)
    assert not gpu.operators


def test_auto_takes_the_cpu_where_there_is_no_gpu(small, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert_array_equal(*(plain_fit(small, own).history_["loss"] for own in ("auto", "cpu")))


def test_all_fits_capture_on_one_stream_that_is_not_from_the_usual_pool(small, gpu):
    with gpu.watching():
        for _ in range(2):
            plain_fit(small, "cuda")
    assert (len(gpu.graphs), gpu.new_streams) == (2, [-1])


def test_an_older_torch_trains_without_a_graph(small, gpu, monkeypatch):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.12.0"))
    with gpu.watching():
        found = plain_fit(small, "cuda")
    assert gpu.operators
    assert not gpu.graphs
    assert_same_fit(found, plain_fit(small, "cpu"), small.X)


def test_a_failed_probe_warns_and_a_named_gpu_raises(small, gpu):
    gpu.kernel_failure = "the driver is too old"
    with pytest.warns(RuntimeWarning, match="driver is too old.*CPU is used"):
        found = plain_fit(small, "auto")
    assert_array_equal(found.history_["loss"], plain_fit(small, "cpu").history_["loss"])
    with pytest.raises(ValueError, match=r"device='cuda'.*driver is too old"):
        plain_fit(small, "cuda")


def test_a_fit_that_runs_out_of_memory_starts_again_on_the_cpu(small, gpu, monkeypatch):
    class Crowded(Step):
        def start_epoch(self, epochs):
            if self._cursor.item():
                raise torch.OutOfMemoryError
            super().start_epoch(epochs)

    monkeypatch.setattr(stacks, "Step", Crowded)
    with gpu.watching():
        with pytest.warns(RuntimeWarning, match="out of memory"):
            found = plain_fit(small, "auto")
        with pytest.raises(torch.OutOfMemoryError):
            plain_fit(small, "cuda")
    assert_array_equal(found.history_["loss"], plain_fit(small, "cpu").history_["loss"])


def with_gaps(X):
    X = X.copy()
    X[::7, :6], X[3, 8] = np.nan, np.nan
    return X


SEARCH = {"estimator": TrustedClassifierCV, "cv": 2, "scoring": "neg_log_loss", "calibration": None}
TMC = {"activation": "softplus", "fusion": "dempster", "loss": "digamma", "kl_weight": 0.5}
FITS = {
    "default": ({}, lambda small: small.X),
    "search": (
        SEARCH | {"learning_rates": (0.003, 0.01), "consistency_weights": (0, 0.5)},
        lambda small: with_gaps(small.X),
    ),
    "sparse and missing": (
        {"view_sizes": None, "calibration": None},
        lambda small: [with_gaps(small.X)[:, :6], word_counts(small.y, 1500)],
    ),
    "early stopping": (
        TMC | {"calibration": None, "early_stopping": True},
        lambda small: with_gaps(small.X).astype(float),
    ),
}


@pytest.mark.parametrize("name", FITS)
def test_a_fit_agrees_with_the_engines_and_needs_only_the_losss_kernels(small, gpu, name):
    settings, X = FITS[name][0] | QUICK | {"batch_size": 30}, FITS[name][1](small)
    expected = small.model(**settings).fit(X, small.y)
    with gpu.watching():
        found = small.model(device="auto", **settings).fit(X, small.y)
    assert_same_fit(found, expected, X)
    if name == "search":
        assert_allclose(*(own.cv_results_["mean_test_score"] for own in (found, expected)), 1e-3)
    assert gpu.graphs
    assert all(graph.replays and graph.is_reset for graph in gpu.graphs)
    assert gpu.kernels == {"loss", "loss_backward"}
    # The first call of CUDA's linear algebra is not safe in threads (PyTorch issue 90613).
    assert not [name for name in gpu.operators if "linalg" in name]


def test_jobs_that_hide_different_views_do_not_share_a_table(small, gpu):
    job = job_of(small.model(max_epochs=2), small.X, small.y)
    hiding = replace(job, training=job.training.without_views(np.array([True, False, False])))
    with gpu.watching():
        found = train([job, hiding], device="cuda", n_jobs=1)
    for own, expected in zip(found, train([job, hiding], device="cpu", n_jobs=1), strict=True):
        assert_allclose(own.history["loss"], expected.history["loss"], rtol=1e-3)


def test_a_failed_capture_warns_and_loses_no_step(small, gpu, monkeypatch):
    class Uncapturable(Step):
        def __call__(self):
            super().__call__()
            if gpu.graphs[-1].calls and not hasattr(self, "has_failed"):
                self.has_failed = True
                raise RuntimeError("operation not permitted when stream is capturing")

    monkeypatch.setattr(stacks, "Step", Uncapturable)
    with gpu.watching(), pytest.warns(RuntimeWarning, match="not permitted.*without the graph"):
        found = plain_fit(small, "cuda")
    assert [graph.replays for graph in gpu.graphs] == [0]
    assert_same_fit(found, plain_fit(small, "cpu"), small.X)


def fit_in_two_threads(small, gpu):
    def fit(_):
        with gpu.watching():
            return plain_fit(small, "cuda")

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(fit, range(2)))


def test_fits_in_threads_take_turns(small, gpu):
    for found in fit_in_two_threads(small, gpu):
        assert_same_fit(found, plain_fit(small, "cpu"), small.X)


def test_planted_fits_that_do_not_take_turns_are_caught(small, gpu, monkeypatch):
    both_asked, new_graph = Barrier(2), torch.cuda.CUDAGraph

    def new_graph_in_step():
        try:
            return new_graph()
        finally:
            both_asked.wait(60)

    monkeypatch.setattr(stacks, "turn_on", nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", new_graph_in_step)
    with pytest.raises(DeviceError, match="two graphs"):
        fit_in_two_threads(small, gpu)


# What a faulty step does in addition, and the error that must follow.
FAULTS = {
    "a constant on the CPU": (lambda totals: totals + torch.zeros(1), "mixed devices"),
    "NumPy": (lambda totals: totals.numpy(), "NumPy"),
    "a number": (lambda totals: totals.sum().item(), "during capture"),
    "a branch": (lambda totals: bool(totals.isnan().any()), "during capture"),
    "a list": (lambda totals: totals.tolist(), "during capture"),
    "a download": (lambda totals: totals.cpu(), "during capture"),
    "an upload": (lambda totals: torch.tensor([1.0], device=totals.device), "during capture"),
    "a copy": (lambda totals: totals.clone().copy_(torch.zeros(1)), "during capture"),
    "a boolean index": (lambda totals: totals[totals > 0], "during capture"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_in_the_step_is_caught(small, gpu, monkeypatch, name):
    fault, message = FAULTS[name]

    class Faulty(Step):
        def __call__(self):
            super().__call__()
            fault(self._totals)

    monkeypatch.setattr(stacks, "Step", Faulty)
    with gpu.watching(), pytest.raises(DeviceError, match=message):
        plain_fit(small, "cuda")
    assert gpu.graphs[0].is_reset


def test_a_planted_table_that_stays_on_the_cpu_is_caught(small, gpu, monkeypatch):
    monkeypatch.setattr(Table, "put", lambda self, array: torch.from_numpy(array))
    with gpu.watching(), pytest.raises(DeviceError, match="mixed devices"):
        plain_fit(small, "cuda")
