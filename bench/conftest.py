"""Fixtures of the benchmark suite. docs/benchmarks.md says how to run and read it."""

import os
import platform
from importlib.metadata import version

import pytest
import torch
from threadpoolctl import threadpool_limits

from tests.real_data import data_root, real_data  # noqa: F401
from viewfuse._core import training_products
from viewfuse._evidential.cpp import INSTRUCTION_SET
from viewfuse.bench.turns import Contender, take_turns


def pytest_addoption(parser):
    parser.addoption("--threads", type=int, default=1, help="CPU threads for every contender")
    parser.addoption("--seconds", type=float, default=0.5, help="time for each short job's rounds")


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
        "training_products": training_products(INSTRUCTION_SET),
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


@pytest.fixture(scope="session")
def waiting():
    """The contenders of the current case that are checked, and not yet timed, by fixture."""
    return {}


@pytest.fixture
def measure(request, benchmark, waiting, threads):
    """Check a job's result, and have it timed in turns with the case's other contenders.

    The contenders of a `group` do the same job on the same data. Ours is called "viewfuse", and
    the report gives the others' times as ratios to it. A long job names its number of `rounds`,
    of which the checked run is the first. `figures` are further columns, such as peak_mb.
    """

    def enter(job, *, group, contender, check, rounds=None, **figures):
        entry = Contender(job, rounds)
        check(entry.run() if rounds else job())
        _record(benchmark, entry.seconds, group, contender, figures)
        if not benchmark.disabled:
            benchmark.has_error = True  # until it is timed, so that Ctrl-C leaves it unreported
            waiting[benchmark] = entry

    yield enter
    if waiting and not _is_followed_by_a_rival(request.node):
        entries = waiting.copy()
        waiting.clear()
        take_turns(entries.values(), request.config.getoption("seconds"))
        for timed in entries:
            timed.has_error = False


@pytest.fixture
def measure_once(benchmark):
    """Record seconds that were measured elsewhere, as by `cost_in_fresh_process`."""

    def record(seconds, *, group, contender, **figures):
        _record(benchmark, [seconds], group, contender, figures)

    return record


def _record(benchmark, seconds, group, contender, figures):
    """pytest-benchmark reads the list of times only when the run ends."""
    benchmark.group = group
    benchmark.extra_info.update(contender=contender, **figures)
    benchmark.pedantic(lambda: None)
    if not benchmark.disabled:
        benchmark.stats.stats.data = seconds


def _is_followed_by_a_rival(item):
    def case(test):
        parameters = test.callspec.params if hasattr(test, "callspec") else {}
        return test.function, parameters | {"contender": None}

    following = item.session.items[item.session.items.index(item) + 1 :]
    return bool(following) and case(following[0]) == case(item)
