"""Train jobs through torch, as many at once as can share a step."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial

from .._job import Job, Progress
from ._cuda_graph import GraphedStep
from ._step import Step
from ._table import Table, own_modes

# How many values a stack's weights and activations may hold.
_STACK_VALUES = 2**27


def train_stacks(
    progress: Sequence[Progress], device: str, count_epoch: Callable[[], object]
) -> None:
    """The jobs must train on rows of the same views."""
    with own_modes(device, grad=True):
        table = Table(progress[0].job.training.views, device)
        for stack in _plan_stacks(progress):
            _train_stack(stack, table, count_epoch)


def _plan_stacks(progress: Sequence[Progress]) -> Iterator[list[Progress]]:
    """Equal learning rates come side by side, so that they share a call of Adam."""
    alike: dict[Hashable, list[Progress]] = {}
    for own in sorted(progress, key=lambda own: own.job.learning_rate):
        alike.setdefault(_what_a_stack_shares(own.job), []).append(own)
    for group in alike.values():
        job = group[0].job
        weights = sum(layer.weights.size for own in job.networks for layer in own.layers)
        per_row = sum(job.training.views.widths) + sum(sum(own.layer_sizes) for own in job.networks)
        room = max(1, _STACK_VALUES // (weights + job.largest_batch * per_row))
        yield from (group[first : first + room] for first in range(0, len(group), room))


def _what_a_stack_shares(job: Job) -> Hashable:
    shapes = [(own.views, own.layer_sizes, own.layer_norm) for own in job.networks]
    return job.recipe, *shapes, *(scaler.is_sparse for scaler in job.scalers)


def _train_stack(stack: list[Progress], table: Table, count_epoch: Callable[[], object]) -> None:
    jobs = [own.job for own in stack]
    step = Step(jobs, table)
    run: Callable[[], None] = (
        GraphedStep(step, table.device) if table.device.type == "cuda" else step
    )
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
