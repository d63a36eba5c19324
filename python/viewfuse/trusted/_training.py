"""Train jobs: on the C++ engine, or through torch on a GPU."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from .. import _core
from .._common.messages import warn
from .._common.threads import CALL_PRODUCTS, count_threads, run_tasks
from .._evidential import cpp
from ._device import Device, choose_gpu, cost_of_fit, names_a_gpu
from ._job import Job, Progress, Totals
from ._model import Layer, Network, raw_views

_TURN_SECONDS = 0.03
# A row costs about this many multiplications' time, however small its networks are.
_ROW_OVERHEAD = 10_000
# A step smaller than this is done sooner than several threads could share it out.
_PRODUCTS_PER_THREAD = 2e6


def train(
    jobs: Sequence[Job], *, device: Device, n_jobs: int | None, verbose: bool = False
) -> list[Progress]:
    progress = list(map(Progress, jobs))
    with _epoch_counter(jobs, verbose) as count_epoch:
        if gpu := choose_gpu(device, sum(job.cost for job in jobs), n_jobs, cost_of_fit(progress)):
            from torch import OutOfMemoryError

            from ._torch import train_stacks

            try:
                train_stacks(progress, gpu, count_epoch)
                return progress
            except OutOfMemoryError:  # another process may have taken what was free
                if names_a_gpu(device):
                    raise
            warn("The GPU ran out of memory. The fit starts again on the CPU.", RuntimeWarning)
            progress = list(map(Progress, jobs))
        run_tasks([_EngineFit(own, count_epoch) for own in progress], count_threads(n_jobs))
    return progress


class _EngineFit:
    """One job on the engine. It takes memory only from its first turn to its last."""

    def __init__(self, progress: Progress, count_epoch: Callable[[], object]) -> None:
        self.remaining = progress.job.cost
        self._progress, self._count_epoch = progress, count_epoch
        self._threads = 1
        self._calls = self._run()

    def advance(self, threads: int) -> None:
        self._threads, deadline = threads, time.monotonic() + _TURN_SECONDS
        for _ in self._calls:
            if time.monotonic() > deadline:
                return
        self.remaining = 0

    def _run(self) -> Iterator[None]:
        """Yields after each call of the engine."""
        progress, job = self._progress, self._progress.job
        engine = _core.Trainer(raw_views(job.training.views), job, cpp.INSTRUCTION_SET)
        n_batches, step_cost = job.recipe.n_batches, job.products_per_step
        steps = max(1, int(CALL_PRODUCTS / (step_cost + _ROW_OVERHEAD * job.largest_batch)))
        most_threads = max(1, int(step_cost / _PRODUCTS_PER_THREAD))

        def copy_networks() -> list[Network]:
            pairs = zip(job.networks, engine.layers(), strict=True)
            return [replace(own, layers=list(map(Layer._make, layers))) for own, layers in pairs]

        for epoch in job.epochs():
            parts = []
            for first in range(0, n_batches, steps):
                end = min(first + steps, n_batches)
                parts.append(engine.train(epoch, first, end, min(self._threads, most_threads)))
                self.remaining = max(self.remaining - (end - first) * step_cost, 1)
                yield
            totals = Totals._make(map(sum, zip(*parts, strict=True)))
            progress.end_epoch(totals, engine.largest_output_bias(), copy_networks)
            self._count_epoch()
            if progress.stopped:
                return


@contextmanager
def _epoch_counter(jobs: Sequence[Job], verbose: bool) -> Iterator[Callable[[], object]]:
    if not verbose:  # even a disabled bar would start a thread, and make a lock between processes
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(total=sum(job.recipe.n_epochs for job in jobs), unit="epoch") as bar:
        yield bar.update
