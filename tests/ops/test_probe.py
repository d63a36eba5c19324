"""The trial that comes before the Triton kernels' first use, and what follows when it fails."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch._subclasses import FakeTensorMode

from tests.ops.backends import HAS_GPU, TRITON
from viewfuse.ops import probe
from viewfuse.ops._backend import choose_backend

GPU = torch.device("cuda", 0)
on_triton = pytest.mark.parametrize("backend", [TRITON], indirect=True)


@pytest.fixture(autouse=True)
def _nothing_known(monkeypatch):
    monkeypatch.setattr(probe, "_failures", {})
    monkeypatch.setattr(probe, "_reported", set())


@pytest.fixture
def trials(monkeypatch):
    """The devices that were tried. The first GPU works, and any other fails."""
    tried = []

    def trial(device):
        tried.append(device)
        time.sleep(0.05)  # lets other threads arrive
        if device != GPU:
            raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr(probe, "_try_a_kernel", trial)
    return tried


@on_triton
def test_the_kernels_pass_whatever_the_caller_is_inside(backend):
    device = torch.device(backend.device)
    with FakeTensorMode(), torch.inference_mode(), torch.autocast(backend.device):
        assert probe.triton_failure(device) is None


@pytest.mark.parametrize("factor", [1.001, torch.nan])
@on_triton
def test_a_wrong_result_fails(backend, monkeypatch, factor):
    fetch = probe._fetch
    monkeypatch.setattr(probe, "_fetch", lambda losses: fetch(losses) * factor)
    assert "a trial gave" in probe.triton_failure(torch.device(backend.device))


def test_a_missing_triton_is_named():
    script = (
        "import sys, torch; sys.modules['triton'] = None; from viewfuse.ops import probe;"
        "print(probe.triton_failure(torch.device('cpu')))"
    )
    assert "import of triton" in subprocess.check_output([sys.executable, "-c", script], text=True)


@pytest.mark.skipif(HAS_GPU, reason="needs a machine without a GPU")
def test_a_missing_driver_is_a_cause_and_no_error():
    assert any(word in probe.triton_failure(torch.device("cuda")) for word in ("CUDA", "NVIDIA"))


def test_a_failure_warns_once_and_a_named_backend_raises(trials):
    broken = torch.device("cuda", 1)
    with pytest.warns(RuntimeWarning, match="cuda:1 .*Failed to find C compiler"):
        assert choose_backend("auto", broken) == "reference"
    assert choose_backend("auto", broken) == "reference"
    with pytest.raises(RuntimeError, match="Failed to find C compiler"):
        choose_backend("triton", broken)
    assert choose_backend("auto", GPU) == choose_backend("triton", GPU) == "triton"
    assert trials == [broken, GPU]


def test_threads_share_one_trial_and_one_warning(trials):
    with pytest.warns(RuntimeWarning) as warnings, ThreadPoolExecutor(8) as pool:
        chosen = list(pool.map(choose_backend, ["auto"] * 8, [torch.device("cuda", 1)] * 8))
    assert (chosen, len(trials), len(warnings)) == (["reference"] * 8, 1, 1)


def test_no_trial_runs_while_a_graph_is_captured(trials, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    with pytest.warns(RuntimeWarning, match="being captured"):
        assert choose_backend("auto", GPU) == "reference"
    assert choose_backend("triton", GPU) == "triton"
    assert trials == []
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    assert choose_backend("auto", GPU) == "triton"
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    assert choose_backend("auto", GPU) == "triton"


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_the_first_use_may_be_inside_torch_compile(trials):
    def is_triton(x, index):
        return x + (choose_backend("auto", torch.device("cuda", index)) == "triton")

    compiled = torch.compile(is_triton, fullgraph=True, dynamic=False, backend="eager")
    assert compiled(torch.zeros(()), 0) == 1
    with pytest.warns(RuntimeWarning, match="Failed to find C compiler"):
        assert compiled(torch.zeros(()), 1) == 0
    assert len(trials) == 2
