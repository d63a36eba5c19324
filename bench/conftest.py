"""Fixtures of the benchmark suite. docs/benchmarks.md says how to run and read it."""

import os
import platform
from importlib.metadata import version

import pytest
import torch
from threadpoolctl import threadpool_limits

from tests.real_data import data_root, real_data  # noqa: F401
from viewfuse._cpp import INSTRUCTION_SET


def pytest_addoption(parser):
    parser.addoption("--threads", type=int, default=1, help="CPU threads for every contender")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_update_machine_info(config, machine_info):
    machine_info["node"] = ""
    machine_info["viewfuse"] = {
        "threads": config.getoption("threads"),
        "cores": os.cpu_count(),
        "instruction_set": INSTRUCTION_SET,
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("torch", "numpy", "scipy", "scikit-learn")},
    }


@pytest.fixture(autouse=True)
def threads(request):
    """Give torch and every BLAS the same number of threads."""
    count = request.config.getoption("threads")
    torch.set_num_threads(count)
    with threadpool_limits(count):
        yield count


@pytest.fixture
def measure(benchmark):
    """Check a job's result, then time it.

    Cases of one `group` do the same job on the same data. The contender called "viewfuse" is ours,
    and the report gives the others' times as ratios to it. A long job names its number of `rounds`;
    for one round the checked run is the timed one. `figures` are further columns, such as peak_mb.
    """

    def run(job, *, group, contender, check, rounds=None, **figures):
        benchmark.group = group
        benchmark.extra_info.update(contender=contender, **figures)
        if rounds == 1 or benchmark.disabled:
            check(benchmark.pedantic(job))
            return
        check(job())
        if rounds:
            benchmark.pedantic(job, rounds=rounds)
        else:
            benchmark(job)

    return run


@pytest.fixture
def measure_once(benchmark):
    """Record seconds that were measured elsewhere, as by `cost_in_fresh_process`."""

    def record(seconds, *, group, contender, **figures):
        benchmark.group = group
        benchmark.extra_info.update(contender=contender, **figures)
        benchmark.pedantic(lambda: None)
        if not benchmark.disabled:
            benchmark.stats.stats.data[:] = [seconds]

    return record
