"""Train jobs on the C++ engine."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from .. import _core
from .._common.threads import CALL_PRODUCTS, count_threads, run_tasks
from .._evidential import cpp
from .._evidential.options import CHOICES
from .._features.samples import for_engine
from .job import Job, Progress, Totals
from .networks import Layer, Network

_TURN_SECONDS = 0.03
# A row costs about this many multiplications' time, however small its networks are.
_ROW_OVERHEAD = 10_000
# A step smaller than this is done sooner than several threads could share it out.
_PRODUCTS_PER_THREAD = 2e6


def train_on_engine(
    jobs: Sequence[Job], n_jobs: int | None, count_epoch: Callable[[], object]
) -> list[Progress]:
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
        engine = _trainer(job)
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
                parts.append(engine.train(*epoch, first, end, min(self._threads, most_threads)))
                self.remaining = max(self.remaining - (end - first) * step_cost, 1)
                yield
            totals = Totals._make(
                parts[0] if len(parts) == 1 else map(sum, zip(*parts, strict=True))
            )
            progress.end_epoch(totals, engine.largest_output_bias(), copy_networks)
            self._count_epoch()
            if progress.stopped:
                return


def _trainer(job: Job) -> _core.Trainer:
    recipe, options = job.recipe, ("activation", "fusion", "loss", "consistency")
    return _core.Trainer(
        for_engine(job.training.views),
        [scaler.to_engine() for scaler in job.scalers],
        [network.to_engine() for network in job.networks],
        _core.Recipe(
            labels=job.training.target.n_labels,
            **{name: CHOICES[name].index(getattr(recipe.loss, name)) for name in options},
            average_opinions=recipe.loss.average_opinions,
            consistency_weight=recipe.consistency_weight,
            view_loss_weight=recipe.view_loss_weight,
            penalties=recipe.penalties,
            unit_dropout=recipe.dropout,
            feature_dropout=job.feature_dropout,
            noise=job.draw_noise(),
            largest_batch=job.largest_batch,
            allows_bfloat16=recipe.allows_bfloat16,
        ),
        cpp.INSTRUCTION_SET,
    )
