"""viewfuse bench: its cases, its ratios, and what it does when something is absent or wrong."""

import json
import time
from functools import partial

import numpy as np
import pytest

from tests.cli.test_doctor import run_without_torch
from viewfuse import bench, linalg
from viewfuse.bench import _suite
from viewfuse.bench._case import Trial

SMALL_SVT = "SVT | (6, 196)"


def test_the_report(run):
    report = run("bench", SMALL_SVT.lower(), "--quick", "--json").json
    (row,) = report["results"]
    assert (row["job"], row["size"], row["rival"]) == ("SVT", "(6, 196)", "NumPy")
    assert row["ratio"] == pytest.approx(row["rival_ms"] / row["viewfuse_ms"])
    assert report["passed"]
    assert report["versions"]["numpy"] == np.__version__


def test_text_that_is_in_no_name(run):
    assert "No case has 'nothing' in its name" in run("bench nothing", fails=True).err


def test_without_torch():
    code = "from viewfuse import cli; cli.main(['bench', '6, 1', '--quick', '--json'])"
    report = json.loads(run_without_torch(code).stdout)
    assert [row["job"] for row in report["results"]] == ["SVT", "loss: NumPy arrays, one thread"]
    assert "'torch' extra" in report["notes"][0]["note"]


def smallest_of_each_job():
    by_job = {case.job: case for case in reversed(bench.cases()) if not case.rounds}
    return [pytest.param(case, id=job) for job, case in by_job.items()]


@pytest.mark.parametrize("case", smallest_of_each_job())
def test_each_check_takes_every_contender_and_refuses_a_wrong_one(case):
    trial = case.prepare()
    for name in case.contenders.keys() - case.slow_rivals:
        trial.check(trial.run(case.contenders[name]))
    ours = case.contenders["viewfuse"]
    with pytest.raises(ValueError, match="relative error"):
        trial.check(trial.run(lambda first, second: ours(2 * first, second)))


def test_the_fit_takes_its_rivals_steps_and_must_learn():
    (case,) = bench.cases("one model, cpu | Scene15")
    trial = case.prepare()
    trial.check(trial.run(case.contenders["viewfuse"]))
    with pytest.raises(ValueError, match="accuracy is only"):
        trial.check(
            trial.run(partial(case.contenders["plain loop: fused Adam"], epochs=1, learning_rate=0))
        )


def test_the_quick_selection_has_each_kind_and_compiles_nothing():
    chosen = bench.cases(quick=True)
    kinds = {case.job.partition(":")[0] for case in chosen}
    assert kinds == {"loss", "operator", "TrustedClassifier", "SVT", "HSIC"}
    assert not [name for case in chosen for name in case.contenders if "compiled" in name]
    assert {case.device for case in bench.cases(quick=True, gpu=True)} == {"cpu", "cuda"}


def test_a_ratio_ignores_waiting_and_a_disturbed_turn(monkeypatch):
    spent, costs = [0.0], {"viewfuse": 1, "rival: slow": 7, "rival: fast": 3}
    monkeypatch.setattr(time, "process_time", lambda: spent[0])

    def work(cost):
        spent[0] += cost * (50 if 20 < spent[0] < 60 else 1)

    case = bench.Case("job", "size", costs, lambda: Trial(work, lambda result: None))
    (row,) = bench.measure(case, seconds=100)
    assert (row["rival"], row["ratio"]) == ("rival", 3)


@pytest.mark.parametrize(("wrong", "passed"), [("mine", True), ("viewfuse", False)])
def test_a_wrong_contender_is_named_and_never_timed(monkeypatch, wrong, passed):
    (case,) = bench.cases(SMALL_SVT)
    case.contenders[wrong] = lambda matrix, threshold: linalg.svt(matrix, threshold / 2)
    monkeypatch.setattr(_suite, "cases", lambda *arguments, **options: [case])
    report = bench.run(quick=True)
    assert report["passed"] == passed
    assert [row["rival"] for row in report["results"]] == ["NumPy"] * passed
    assert f"{SMALL_SVT}: '{wrong}' failed" in report["notes"][-1]["note"]
