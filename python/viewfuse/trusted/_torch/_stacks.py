"""Train jobs through torch, as many at once as can share a step."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

import torch

from .._device import STACK_VALUES as _STACK_VALUES
from .._device import plan_stacks
from .._job import Progress
from ._cuda_graph import graphed, turn_on
from ._step import Step
from ._table import Table, own_modes


def train_stacks(
    progress: Sequence[Progress], device: str, count_epoch: Callable[[], object]
) -> None:
    stacks = plan_stacks(progress, _STACK_VALUES)
    with turn_on(torch.device(device)), own_modes(device, grad=True):
        # A search's folds share their views, unless one of them hides a view that it rarely has.
        for views, on_views in groupby(stacks, key=lambda stack: stack[0].job.training.views):
            table = Table(views, device)
            for stack in on_views:
                _train_stack(stack, table, count_epoch)
            del table  # before the next one takes as much memory


def _train_stack(stack: list[Progress], table: Table, count_epoch: Callable[[], object]) -> None:
    jobs = [own.job for own in stack]
    step = Step(jobs, table)
    with graphed(step, table.device) as run:
        for epochs in zip(*(job.epochs() for job in jobs), strict=True):
            step.start_epoch(epochs)
            for _ in range(jobs[0].recipe.n_batches):
                run()
            totals, biases = step.totals(), step.networks.largest_output_biases()
            for index, own in enumerate(stack):
                if not own.stopped:
                    own.end_epoch(
                        totals[index], biases[index], partial(step.networks.copy_model, index)
                    )
                    count_epoch()
            if all(own.stopped for own in stack):
                return
