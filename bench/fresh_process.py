"""Costs that only a new process shows: the first call, and peak memory."""

import multiprocessing
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from threadpoolctl import threadpool_limits


@dataclass(frozen=True)
class Cost:
    result: Any
    seconds: float
    peak_mb: float  # growth of resident memory, over what the job's data already took


def cost_in_fresh_process(prepare, *arguments, threads):
    """Run `prepare(*arguments)()` in a new process, and measure the second call alone.

    `prepare` is a module-level function that makes the data and returns the job.
    """
    if sys.platform != "linux":
        pytest.skip("reads peak memory from /proc")
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run, prepare, arguments, threads).result()


def _run(prepare, arguments, threads):
    job = prepare(*arguments)
    with threadpool_limits(threads):
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = _status_mb("VmRSS")
        start = time.perf_counter()
        result = job()
        return Cost(result, time.perf_counter() - start, _status_mb("VmHWM") - before)


def _status_mb(field):
    return int(re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())[1]) / 1024
