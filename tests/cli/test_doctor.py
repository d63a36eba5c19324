"""viewfuse doctor: its report, and that its checks can fail."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.trusted.pretend_device import PretendGpu
from viewfuse import __version__, doctor
from viewfuse._evidential import cpp
from viewfuse.ops import _cpp_backend
from viewfuse.trusted._torch import _step


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr(doctor, "_SECONDS_PER_TIMING", 0)
    monkeypatch.setattr(doctor, "_SHAPES", {"cpu": [(8, 2, 3)], "cuda": [(16, 2, 3)]})


@pytest.fixture
def _no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)


def failed(report):
    return [row["check"] for row in report["checks"] if not row["passed"]]


def test_the_report(run):
    report = run("doctor --json").json
    assert (report["passed"], report["problems"], failed(report)) == (True, [], [])
    assert report["versions"]["viewfuse"] == __version__
    assert report["cpu"]["simd_path"] == cpp.INSTRUCTION_SET
    assert len(report["checks"]) == 4 + 2 * torch.cuda.is_available()
    for row in report["timings"]:
        assert row["speed_up"] == pytest.approx(row["eager_pytorch_ms"] / row["viewfuse_ms"])
    text = run("doctor").out
    assert "8 x 2 x 3" in text
    assert text.endswith("passed: yes\n")


def test_without_torch():
    script = (
        "import sys; import viewfuse.doctor as doctor, viewfuse.cli as cli\n"
        "doctor.find_spec, doctor._SECONDS_PER_TIMING = lambda name: None, 0\n"
        "sys.exit(cli.main(['doctor', '--json']) or 'torch' in sys.modules)"
    )
    report = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert report["passed"]
    assert "torch is not installed" in report["gpu"]["state"]
    assert len(report["checks"]) == 2
    assert [list(row) for row in report["timings"]] == [["device", "shape", "viewfuse_ms"]] * 3


@pytest.mark.usefixtures("_no_gpu")
@pytest.mark.parametrize("factor", [1.01, np.nan])
def test_a_wrong_loss_is_reported(monkeypatch, factor):
    run_loss = cpp.run_loss

    def wrong(batch, target, weights, *more, **outputs):
        weights = [(address, stride, factor * value) for address, stride, value in weights]
        return run_loss(batch, target, weights, *more, **outputs)

    monkeypatch.setattr(cpp, "run_loss", wrong)
    report = doctor.examine()
    assert not report["passed"]
    assert failed(report)[:2] == [
        "C++ loss against the formula in NumPy",
        "C++ operators against the reference",
    ]


@pytest.mark.usefixtures("_no_gpu")
def test_trainers_that_disagree_are_reported(monkeypatch):
    adam = _step.adam
    monkeypatch.setattr(_step, "adam", lambda *lists, lr, **rest: adam(*lists, lr=2 * lr, **rest))
    assert failed(doctor.examine()) == ["C++ engine against torch on cpu"]


@pytest.mark.usefixtures("_no_gpu")
def test_a_check_that_raises_gives_the_whole_report_and_status_1(run, monkeypatch):
    def broken(*_):
        raise RuntimeError("no such kernel")

    monkeypatch.setattr(_cpp_backend, "opinion_forward", broken)
    assert run("doctor --json", fails=True).status == 1
    text = run("doctor", fails=True).out
    assert "C++ operators against the reference: RuntimeError: no such kernel" in text
    assert "8 x 2 x 3" in text
    assert text.endswith("passed: no\n")


def test_a_gpu_is_checked_and_timed(monkeypatch):
    gpu, card = PretendGpu(monkeypatch), SimpleNamespace(name="Pretend", major=9, minor=0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    with gpu.watching():
        report = doctor.examine()
    assert report["problems"] == []
    assert (report["gpu"]["name"], report["gpu"]["free_mib"]) == ("Pretend", 2**14)
    assert len(report["checks"]) == 6
    assert [row["device"] for row in report["timings"]] == ["cpu", "cuda"]
    assert gpu.graphs[0].replays


def test_an_unusable_gpu_is_reported_with_the_cause(monkeypatch):
    PretendGpu(monkeypatch).kernel_failure = "no C compiler"
    report = doctor.examine()
    assert (report["gpu"]["state"], report["passed"], failed(report)) == ("unusable", False, [])
    assert report["problems"] == [{"problem": "GPU: no C compiler"}]
