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
from scipy import sparse

from tests.trusted.jobs import word_counts
from tests.trusted.pretend_device import DeviceError, PretendGpu
from viewfuse import TrustedClassifier, TrustedClassifierCV
from viewfuse.trusted import _device
from viewfuse.trusted._device import GpuCost, choose_gpu, cost_of_fit, cost_of_prediction
from viewfuse.trusted._job import Progress
from viewfuse.trusted._planning import Candidate
from viewfuse.trusted._torch import _stacks
from viewfuse.trusted._torch._step import Step
from viewfuse.trusted._torch._table import Table
from viewfuse.trusted._training import train

HUGE, CHEAP = 1e15, GpuCost(seconds=1, memory=2**30)
QUICK = {"max_epochs": 2, "n_jobs": 1}  # 3 eager steps, and then a few from the graph


@pytest.fixture
def gpu(monkeypatch):
    return PretendGpu(monkeypatch)


@pytest.fixture
def _all_jobs_are_large(monkeypatch):
    monkeypatch.setattr(_device, "_CPU_PRODUCTS_PER_SECOND", 1)


def plain_fit(small, device):
    return small.model(device=device, calibration=None, **QUICK).fit(small.X, small.y)


def assert_same_fit(found, expected, X):
    assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=2e-3)
    assert found.history_.keys() == expected.history_.keys()
    for name, values in expected.history_.items():
        assert_allclose(found.history_[name], values, rtol=1e-3, atol=1e-6, err_msg=name)


def progress_of(X, y, **settings):
    model = TrustedClassifier(calibration=None, discount=False, **settings)
    plan = model._plan(model._read_training_data(X, y, None), None, 0)
    return list(map(Progress, plan.jobs(Candidate(0.01, 0.3))))


@pytest.mark.parametrize(
    ("setting", "products", "n_jobs", "cost", "expected"),
    [
        ("auto", 2e12, 1, CHEAP, "cuda"),
        ("auto", 1e12, 1, CHEAP, None),
        ("auto", 2e12, 8, CHEAP, None),
        ("auto", 2e12, 1, GpuCost(seconds=30, memory=0), None),
        ("auto", HUGE, 1, GpuCost(seconds=1, memory=0.9 * 2**34), None),
        ("cpu", HUGE, 1, CHEAP, None),
        ("cuda:0", 1, 1, GpuCost(seconds=30, memory=2**40), "cuda:0"),
    ],
)
def test_a_gpu_must_repay_its_start_and_hold_the_job(
    gpu, setting, products, n_jobs, cost, expected
):
    assert choose_gpu(setting, products, n_jobs, cost) == expected


def test_a_wide_sparse_view_stays_on_the_cpu_however_long_it_trains(gpu):
    y = np.arange(600) % 3

    def choice(X):
        progress = progress_of(X, y, max_epochs=10**10, batch_size=300)
        assert progress[0].job.cost > HUGE
        return choose_gpu("auto", progress[0].job.cost, 1, cost_of_fit(progress))

    assert choice(word_counts(y, 50_000)) is None
    assert choice(np.random.default_rng(0).random((600, 2000))) == "cuda"


def test_a_prediction_is_charged_for_zeros_and_holds_one_block(small):
    def cost(width, repeats):
        X = word_counts(small.y, width)
        model = small.model(view_sizes=None, calibration=None, **QUICK).fit(X, small.y)
        return cost_of_prediction(model._model, model._read(sparse.vstack([X] * repeats)))

    narrow, wide, longer = cost(5000, 20), cost(50_000, 20), cost(50_000, 40)
    assert wide.seconds > 9 * narrow.seconds
    assert longer == (pytest.approx(2 * wide.seconds), wide.memory)


def test_a_job_for_the_cpu_does_not_import_torch():
    script = (
        "import os, sys, numpy, viewfuse, viewfuse.trusted._device as device\n"
        "def fit(): viewfuse.TrustedClassifier(max_epochs=1, calibration=None).fit(X, y)\n"
        "X, y, real = numpy.eye(4), [0, 0, 1, 1], device._may_have_a_gpu\n"
        "device._may_have_a_gpu = lambda: True; fit()\n"  # a small job beside a GPU
        "device._may_have_a_gpu, device._has_a_driver = real, lambda: False\n"
        "device._CPU_PRODUCTS_PER_SECOND = 1e-3; fit()\n"  # a large job without one
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.usefixtures("_all_jobs_are_large")
def test_a_failed_probe_warns_once_and_a_named_gpu_raises(small, gpu):
    gpu.kernel_failure = "the driver is too old"
    with pytest.warns(RuntimeWarning, match="driver is too old.*CPU is used") as caught:
        fits = [plain_fit(small, "auto") for _ in range(2)]
    assert len(caught) == 1
    assert_array_equal(fits[0].history_["loss"], plain_fit(small, "cpu").history_["loss"])
    with pytest.raises(ValueError, match=r"device='cuda'.*driver is too old"):
        plain_fit(small, "cuda")


def test_a_gpu_that_fails_after_its_probe_is_passed_over(gpu, monkeypatch):
    def refuse(device):
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")

    monkeypatch.setattr(torch.cuda, "mem_get_info", refuse)
    with pytest.warns(RuntimeWarning, match="forked"):
        assert choose_gpu("auto", HUGE, 1, CHEAP) is None


@pytest.mark.usefixtures("_all_jobs_are_large")
def test_a_fit_that_runs_out_of_memory_starts_again_on_the_cpu(small, gpu, monkeypatch):
    class Crowded(Step):
        def start_epoch(self, epochs):
            if self._cursor.item():
                raise torch.OutOfMemoryError
            super().start_epoch(epochs)

    monkeypatch.setattr(_stacks, "Step", Crowded)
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


@pytest.mark.usefixtures("_all_jobs_are_large")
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
    (job,) = (own.job for own in progress_of(small.views, small.y, max_epochs=2))
    hiding = replace(job, training=job.training.without_views(np.array([True, False, False])))
    with gpu.watching():
        found = train([job, hiding], device="cuda", n_jobs=1)
    for own, expected in zip(found, train([job, hiding], device="cpu", n_jobs=1), strict=True):
        assert_allclose(own.history["loss"], expected.history["loss"], rtol=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("calibration", ["cv", None])
def test_only_a_very_large_prediction_goes_to_the_gpu(small, gpu, monkeypatch, form, calibration):
    model = small.model(calibration=calibration, **QUICK).fit(small.X, small.y)
    X = form(np.tile(with_gaps(small.X), (70, 1)))
    with gpu.watching():
        expected = model.set_params(device="auto").predict_opinion(X)
        assert not gpu.operators
        monkeypatch.setattr(_device, "_CPU_PRODUCTS_PER_SECOND", 1)
        found = model.predict_opinion(X)
    assert gpu.kernels == {"opinion"}
    for name, values in vars(expected).items():
        assert_allclose(getattr(found, name), values, rtol=2e-3, atol=2e-5, err_msg=name)


def test_a_failed_capture_warns_and_loses_no_step(small, gpu, monkeypatch):
    class Uncapturable(Step):
        def __call__(self):
            super().__call__()
            if gpu.graphs[-1].calls and not hasattr(self, "has_failed"):
                self.has_failed = True
                raise RuntimeError("operation not permitted when stream is capturing")

    monkeypatch.setattr(_stacks, "Step", Uncapturable)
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

    monkeypatch.setattr(_stacks, "turn_on", nullcontext)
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

    monkeypatch.setattr(_stacks, "Step", Faulty)
    with gpu.watching(), pytest.raises(DeviceError, match=message):
        plain_fit(small, "cuda")
    assert gpu.graphs[0].is_reset


def test_a_planted_table_that_stays_on_the_cpu_is_caught(small, gpu, monkeypatch):
    monkeypatch.setattr(Table, "put", lambda self, array: torch.from_numpy(array))
    with gpu.watching(), pytest.raises(DeviceError, match="mixed devices"):
        plain_fit(small, "cuda")
