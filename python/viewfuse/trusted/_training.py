"""The loop over epochs: history, early stopping and divergence."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ._cuda_graph import GraphedStep
from ._job import Job
from ._model import TrustedModel
from ._samples import Samples
from ._step import Step

# Adam moves a weight by about the learning rate a step, so no sound fit comes near this.
_LARGEST_WEIGHT = 1e4
# How many values a stack's weights and activations may hold. A CPU gains nothing from a stack
# that outgrows its cache.
_STACK_VALUES = {"cpu": 2**22, "cuda": 2**27}


class Progress:
    """What one job's training has shown so far."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.diverged = False
        self.stopped = False
        self.n_epochs = 0
        self._history: dict[str, list[np.ndarray]] = defaultdict(list)
        self._best_epoch = 0
        self._best_brier = np.inf
        self._kept: list[Tensor] = []

    @property
    def history(self) -> dict[str, np.ndarray]:
        return {name: np.array(values) for name, values in self._history.items()}

    def end_epoch(self, means: dict[str, np.ndarray], largest_weight: float) -> None:
        self.n_epochs += 1
        if not (np.isfinite(means["loss"]) and largest_weight < _LARGEST_WEIGHT):
            self.diverged = self.stopped = True
            return
        job = self.job
        if job.validation is not None:
            means = means | _validate(job.model, job.validation)
        for name, value in means.items():
            self._history[name].append(value)
        if job.recipe.patience is None:
            return
        if means["validation_brier"] < self._best_brier:
            self._best_brier, self._best_epoch = float(means["validation_brier"]), self.n_epochs
            self._kept = self._copy_weights()
        self.stopped = self.n_epochs - self._best_epoch >= job.recipe.patience

    def finish(self) -> None:
        """Give the model weights of its own again: the best epoch's, under early stopping."""
        weights = self.job.model.networks.parameters()
        for weight, kept in zip(weights, self._kept or self._copy_weights(), strict=True):
            weight.data = kept

    def _copy_weights(self) -> list[Tensor]:
        return [weight.detach().clone() for weight in self.job.model.networks.parameters()]


def plan_stacks(jobs: Sequence[Job]) -> Iterator[list[int]]:
    """Group the positions of jobs that can train together, with equal learning rates adjacent."""
    waiting = sorted(range(len(jobs)), key=lambda index: jobs[index].learning_rate)
    while waiting:
        job = jobs[waiting[0]]
        values = sum(weight.numel() for weight in job.model.parameters())
        values += len(job.training) // job.recipe.n_batches * job.model.values_per_row
        room = max(1, _STACK_VALUES[job.training.table.device.type] // values)
        stack = [index for index in waiting if jobs[index].recipe == job.recipe][:room]
        waiting = [index for index in waiting if index not in stack]
        yield stack


def train(jobs: Sequence[Job], *, verbose: bool) -> list[Progress]:
    """Train the models of jobs with one recipe and one table, in place, as one stack."""
    recipe, device = jobs[0].recipe, jobs[0].training.table.device
    step = Step(jobs)
    run: Callable[[], None] = GraphedStep(step, device) if device.type == "cuda" else step
    last_layer = step.networks.biases[-1].detach()
    progress = [Progress(job) for job in jobs]
    # Even a disabled bar would start a thread and make a lock between processes.
    with tqdm(total=recipe.n_epochs, unit="epoch") if verbose else nullcontext() as bar:
        for epoch in range(recipe.n_epochs):
            step.start_epoch(epoch)
            for _ in range(recipe.n_batches):
                run()
            means = step.epoch_means()
            largest = last_layer.abs().flatten(1).amax(1).tolist()
            for own, own_means, own_largest in zip(progress, means, largest, strict=True):
                if not own.stopped:
                    own.end_epoch(own_means, own_largest)
            if bar is not None:
                bar.set_postfix(loss=min(own["loss"] for own in means), refresh=False)
                bar.update()
            if all(own.stopped for own in progress):
                break
    for own in progress:
        own.finish()
    return progress


@torch.no_grad()
def _validate(model: TrustedModel, samples: Samples) -> dict[str, np.ndarray]:
    """Weighted means over the samples, by the rule that prediction uses."""
    brier, wrong, counted = np.float64(0), np.float64(0), np.float64(0)
    for block in samples.blocks(model.values_per_row):
        features, present = model.scaler(block.features())
        opinion = model.opinion(features, present)
        both = torch.cat([opinion.probability[:, None], opinion.view_probability], dim=1)
        probability = both.cpu().numpy()  # (N, 1 + V, K)
        seen = np.pad(present.cpu().numpy(), [(0, 0), (1, 0)], constant_values=True)
        is_target = block.target[:, None] == np.arange(probability.shape[2])
        brier = brier + block.weight @ np.square(probability[:, 0] - is_target).sum(1)
        wrong = wrong + block.weight @ (seen & (probability.argmax(2) != block.target[:, None]))
        counted = counted + block.weight @ seen
    errors = wrong / np.where(counted > 0, counted, np.nan)
    return {
        "validation_brier": np.asarray(brier / samples.weight.sum()),
        "validation_error": errors[0],
        "validation_view_error": errors[1:],
    }
