"""Who does the CPU's work. No thread outlasts a call, so a forked child finds none."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, Protocol, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# One call of the engine does about this many multiplications, which take some tens of
# milliseconds. Python sees Ctrl-C between calls.
CALL_PRODUCTS = 1e9
# More tasks than threads are under way, so that all threads end together. Each holds its memory.
_TASKS_PER_THREAD = 3


class Task(Protocol):
    remaining: float  # work, in any unit that the tasks share; 0 once it is done

    def advance(self, threads: int) -> None:
        """Do a little of the work."""


def count_threads(n_jobs: int | None) -> int:
    """As scikit-learn reads `n_jobs`, except that None takes what this process is allowed."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + n_jobs)
    # joblib sets this in its worker processes, to their share of the cores.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        return min(int(limit), joblib.cpu_count())
    in_worker = (joblib.parallel.get_active_backend()[0].nesting_level or 0) > 0
    return 1 if in_worker else joblib.cpu_count()


def run_each(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> list[Result]:
    threads = min(len(items), count_threads(n_jobs)) if len(items) > 1 else 1
    if threads == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def run_tasks(tasks: Iterable[Task], threads: int) -> None:
    """Advance the tasks in turns, the longest first. Threads that have no task help the others."""
    if threads == 1:
        for task in tasks:
            while task.remaining:
                task.advance(1)
        return
    waiting = deque(sorted(tasks, key=lambda task: -task.remaining))
    paused: list[Task] = []
    running: dict[Future, Task] = {}
    with ThreadPoolExecutor(threads) as pool:
        while waiting or paused or running:
            while waiting and len(paused) + len(running) < _TASKS_PER_THREAD * threads:
                paused.append(waiting.popleft())
            paused.sort(key=lambda task: task.remaining)
            team = max(1, threads // (len(paused) + len(running)))
            while paused and len(running) < threads:
                task = paused.pop()
                running[pool.submit(task.advance, team)] = task
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                future.result()
                if (task := running.pop(future)).remaining:
                    paused.append(task)


class _BlasLimit:
    """The limit belongs to the process, so of several fits at once the last to end lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limiter: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._users == 0:
                self._limiter = _thread_pools().limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limiter.restore_original_limits()


_thread_pools = cache(ThreadpoolController)
# BLAS's own threads would compete with ours, and their number could change a result's last digits.
one_blas_thread = _BlasLimit()
