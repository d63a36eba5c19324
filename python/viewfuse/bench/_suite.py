"""Chooses cases, checks and times their contenders, and reports the ratios."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from ..doctor import describe_machine
from . import _numpy_cases
from ._case import OURS, Case
from .turns import Contender, take_turns

_WITHOUT_TORCH = (
    "The PyTorch operators and the fit are left out, since they are timed against PyTorch. "
    "It comes with viewfuse's 'torch' extra."
)
_WITHOUT_COMPILER = "The quick selection leaves out torch.compile, which is the strongest rival."


def cases(only: str = "", *, quick: bool = False, gpu: bool = False) -> list[Case]:
    """The cases whose name holds the text `only`, in any letter case.

    `quick` keeps a few small ones, without their slow rivals. `gpu` adds
    those for a GPU. Without PyTorch, only the cases on NumPy arrays are left.
    """
    found = list(_numpy_cases.cases())
    if find_spec("torch"):
        from . import _fit_cases, _operator_cases

        found[:0] = [*_operator_cases.cases(), *_fit_cases.cases()]
    found = [c for c in found if only.lower() in c.name.lower() and (gpu or c.device == "cpu")]
    return [_shorten(c) for c in found if c.is_quick] if quick else found


def measure(case: Case, *, threads: int = 1, seconds: float = 0.5) -> list[dict[str, Any]]:
    """Check each contender's result, and then time them all in turns.

    On one CPU thread the clock is the process's CPU time, which stands still while other programs
    have the processor. Otherwise it is the wall clock. A contender's time is the mean of its best
    turn.

    Parameters
    ----------
    case : Case
    threads : int
        For PyTorch, every BLAS and viewfuse alike.
    seconds : float
        How long each contender of a short job runs in all.

    Returns
    -------
    list of dict
        A row for each rival: "job", "size", "rival", "viewfuse_ms", "rival_ms", and "ratio",
        which is above 1 if viewfuse is faster.
    """
    clock = time.process_time if (threads, case.device) == (1, "cpu") else time.perf_counter
    with _limit_threads(threads):
        trial, timed = case.prepare(), {}
        for name, function in case.contenders.items():
            try:
                trial.check(trial.run(function))
            except Exception as error:  # from anyone's code, or from a missing compiler
                raise ContenderError(name, error) from error
            timed[name] = Contender(partial(trial.run, function), case.rounds, clock)
        take_turns(timed.values(), seconds)

    best: dict[str, float] = {}
    for name, contender in timed.items():
        rival = name.partition(": ")[0]
        best[rival] = min(*contender.turns, best.get(rival, float("inf")))
    ours = best.pop(OURS)
    return [
        {"job": case.job, "size": case.size, "rival": rival}
        | {"viewfuse_ms": 1e3 * ours, "rival_ms": 1e3 * theirs, "ratio": theirs / ours}
        for rival, theirs in best.items()
    ]


def run(
    only: str = "", *, quick: bool = False, threads: int = 1, verbose: bool = False
) -> dict[str, Any]:
    """Measure the `cases`, on the CPU and on a usable GPU. `verbose` shows a progress bar.

    Returns
    -------
    dict
        The "versions", "cpu" and "gpu" of this machine, the rows of `measure` as "results", and
        "notes" on what was left out. "passed" is False if viewfuse itself failed in some case.
    """
    machine = describe_machine()
    machine["cpu"]["threads"] = threads
    notes = [_WITHOUT_COMPILER] * quick if find_spec("torch") else [_WITHOUT_TORCH]
    chosen = cases(only, quick=quick, gpu=machine["gpu"]["state"] == "ready")
    if not chosen:
        raise ValueError(" ".join([f"No case has {only!r} in its name.", *notes]))
    results, passed = [], True
    for case in tqdm(chosen, "benchmarks", unit="case", leave=False, disable=not verbose):
        while OURS in case.contenders:  # one failure must not cost the other figures
            try:
                results += measure(case, threads=threads, seconds=0.2 if quick else 0.5)
                break
            except ContenderError as error:
                notes.append(f"{case.name}: {error}")
                passed &= error.contender != OURS
                del case.contenders[error.contender]
    return machine | {
        "results": results,
        "notes": [{"note": text} for text in notes],
        "passed": passed,
    }


class ContenderError(ValueError):
    def __init__(self, contender: str, cause: Exception) -> None:
        first_line = str(cause).strip().partition("\n")[0]
        super().__init__(f"{contender!r} failed: {first_line or type(cause).__name__}")
        self.contender = contender


def _shorten(case: Case) -> Case:
    kept = {name: f for name, f in case.contenders.items() if name not in case.slow_rivals}
    return replace(case, contenders=kept, rounds=case.rounds and 1)


@contextmanager
def _limit_threads(count: int) -> Iterator[None]:
    """threadpoolctl governs PyTorch's OpenMP too, but not a BLAS that is linked into PyTorch."""
    with ExitStack() as stack:
        if find_spec("torch"):
            import torch

            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        stack.enter_context(threadpool_limits(count))
        yield
