"""Train jobs through torch, as many at once as can share a step."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from itertools import groupby

import torch

from .._members.job import Job, Progress
from .cuda_graph import graphed, turn_on
from .modes import full_precision
from .step import Step
from .table import Table

_STACK_VALUES = 2**27  # how many weights and activations a stack may hold


def train_stacks(
    jobs: Sequence[Job], name: str, count_epoch: Callable[[], object]
) -> list[Progress]:
    """It sets aside any no_grad or inference_mode that the caller is inside."""
    progress, device = list(map(Progress, jobs)), torch.device(name)
    with turn_on(device), torch.inference_mode(False), torch.enable_grad(), full_precision(device):
        for views, on_views in groupby(
            _stacks(progress), key=lambda stack: stack[0].job.training.views
        ):
            table = Table(views, name)
            for stack in on_views:
                _train_stack(stack, table, count_epoch)
            del table  # before the next one takes as much memory
    return progress


def _stacks(progress: Sequence[Progress]) -> Iterator[list[Progress]]:
    alike: dict[Hashable, list[Progress]] = {}
    for own in progress:
        job = own.job
        shapes = [
            (network.views, network.layer_sizes, network.layer_norm) for network in job.networks
        ]
        alike.setdefault(
            (job.training.views, job.recipe, job.learning_rate, *job.scalers, *shapes), []
        ).append(own)
    for group in alike.values():
        job = group[0].job
        weights = sum(layer.weights.size for network in job.networks for layer in network.layers)
        per_row = sum(job.training.views.widths) + sum(sum(n.layer_sizes) for n in job.networks)
        room = max(1, _STACK_VALUES // (weights + job.largest_batch * per_row))
        yield from (group[first : first + room] for first in range(0, len(group), room))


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
