"""viewfuse doctor: its report, and that its check can fail."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.trusted.pretend_device import PretendGpu
from viewfuse import TrustedClassifier, __version__, doctor
from viewfuse._evidential import cpp

# PyTorch is hidden as an absent package is: a None in sys.modules would confuse other libraries.
WITHOUT_TORCH = """
import sys
from importlib.machinery import PathFinder

class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, *more):
        return None if name == "torch" else PathFinder.find_spec(name, *more)

sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
"""


def run_without_torch(code):
    command = [sys.executable, "-c", WITHOUT_TORCH + code]
    return subprocess.run(command, text=True, capture_output=True)


def failed(report):
    return [row["check"] for row in report["checks"] if not row["passed"]]


def test_the_report(run):
    report = run("doctor --json").json
    assert (report["passed"], report["problems"], failed(report)) == (True, [], [])
    assert report["versions"]["viewfuse"] == __version__
    assert report["cpu"]["simd_path"] == cpp.INSTRUCTION_SET
    assert len(report["checks"]) == 1 + torch.cuda.is_available()
    assert run("doctor").out.endswith("passed: yes\n")


def test_without_torch():
    finished = run_without_torch("from viewfuse import cli; cli.main(['doctor', '--json'])")
    report = json.loads(finished.stdout)
    assert report["passed"]
    assert "'torch' extra" in report["gpu"]["state"]
    assert report["checks"] == [{"check": "a small fit on cpu", "passed": True}]


@pytest.mark.parametrize("module", ["ops", "nn", "reference.evidential"])
def test_what_needs_torch_names_the_extra(module):
    assert "'torch' extra" in run_without_torch(f"import viewfuse.{module}").stderr


def test_wrong_answers_give_the_whole_report_and_status_1(run, monkeypatch):
    monkeypatch.setattr(TrustedClassifier, "predict", lambda self, X: np.zeros(len(X), int))
    result = run("doctor", fails=True)
    assert result.status == 1
    assert "a small fit on cpu: RuntimeError: 67% of the answers are wrong" in result.out
    assert __version__ in result.out
    assert result.out.endswith("passed: no\n")


def test_a_gpu_is_checked(monkeypatch):
    gpu, card = PretendGpu(monkeypatch), SimpleNamespace(name="Pretend", major=9, minor=0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    with gpu.watching():
        report = doctor.examine()
    assert report["problems"] == []
    assert (report["gpu"]["name"], report["gpu"]["free_mib"]) == ("Pretend", 2**14)
    assert report["checks"][1] == {"check": "a small fit on cuda", "passed": True}


def test_an_unusable_gpu_is_reported_with_the_cause(monkeypatch):
    PretendGpu(monkeypatch).kernel_failure = "no C compiler"
    report = doctor.examine()
    assert (report["gpu"]["state"], report["passed"], failed(report)) == ("unusable", False, [])
    assert report["problems"] == [{"problem": "GPU: no C compiler"}]
