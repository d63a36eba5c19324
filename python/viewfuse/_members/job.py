"""A fit that is ready to run, and the batches and history that both trainers give it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._evidential.options import LossOptions
from .._features.samples import Samples
from .._features.scaling import Scaler
from .networks import Network

# A fresh random number for every unit would be among the dearest parts of a step. Instead, a row
# draws one of this many places in a fixed run of numbers, and reads its dropout from there on.
_DRAWS = 4096
_SPARE_NOISE = 16  # the engine reads whole cache lines
# Adam moves a weight by about the learning rate per step, so no sound fit comes near this.
_LARGEST_BIAS = 1e4


class Penalties(NamedTuple):
    """L2 penalties, as torch.optim.Adam's weight_decay."""

    hidden_weights: float
    output_weights: float
    biases: float


@dataclass(frozen=True)
class Recipe:
    """The settings that jobs must share to train as one stack on a GPU."""

    loss: LossOptions
    consistency_weight: float
    view_loss_weight: float
    kl_weight: float
    kl_warmup_epochs: int
    dropout: float
    cosine_decay: bool
    penalties: Penalties
    n_batches: int
    n_epochs: int
    patience: int | None
    seed: int
    allows_bfloat16: bool  # in the first layers' products on the CPU


class Epoch(NamedTuple):
    """The training rows, shuffled. They are dealt in turn: row i goes to batch i % n_batches."""

    rows: np.ndarray
    codes: np.ndarray
    shares: np.ndarray  # each row's weight in its batch's loss
    draws: np.ndarray
    learning_rates: np.ndarray  # (n_batches,)
    kl_weight: float


class Totals(NamedTuple):
    """Sums over some batches' rows and known labels, weighted by their shares."""

    loss: float
    errors: float
    count: float  # type: ignore[assignment]
    network_errors: np.ndarray
    network_counts: np.ndarray


@dataclass(frozen=True, eq=False)
class Job:
    """Networks to train together, through one loss."""

    networks: list[Network]  # with their first weights
    scalers: list[Scaler]
    recipe: Recipe
    training: Samples
    learning_rate: float
    feature_dropout: np.ndarray  # one rate per view
    validate: Callable[[list[Network]], dict[str, np.ndarray]] | None = None

    @property
    def largest_batch(self) -> int:
        return -(-len(self.training) // self.recipe.n_batches)

    @property
    def products_per_step(self) -> float:
        """About how many multiplications a step takes, forward and backward."""
        views = self.training.views
        forward = sum(network.products_per_row(self.scalers, views) for network in self.networks)
        return 2 * forward * self.largest_batch

    @property
    def cost(self) -> float:
        return self.products_per_step * self.recipe.n_batches * self.recipe.n_epochs

    def draw_noise(self) -> np.ndarray:
        """A row reads one number per feature, and then one per hidden unit of each network."""
        units = sum(sum(network.layer_sizes[:-1]) for network in self.networks)
        length = _DRAWS + sum(self.training.views.widths) + units + _SPARE_NOISE
        return np.random.default_rng(self.recipe.seed + 1).random(length, dtype=np.float32)

    def epochs(self) -> Iterator[Epoch]:
        recipe, training = self.recipe, self.training
        rng, n_batches = np.random.default_rng(recipe.seed + 2), recipe.n_batches
        shares = (training.weight * (n_batches / training.weight.sum())).astype(np.float32)
        rate = min(self.learning_rate, float(np.finfo(np.float32).max))
        for epoch in range(recipe.n_epochs):
            progress = (epoch * n_batches + np.arange(n_batches)) / (recipe.n_epochs * n_batches)
            rates = rate * (1 + np.cos(np.pi * progress * recipe.cosine_decay)) / 2
            order = rng.permutation(len(training))
            yield Epoch(
                rows=training.rows[order],
                codes=training.codes[order],
                shares=shares[order],
                draws=(rng.random(len(order)) * _DRAWS).astype(np.int64),
                learning_rates=rates.astype(np.float32),
                kl_weight=recipe.kl_weight * min(1, (epoch + 1) / max(1, recipe.kl_warmup_epochs)),
            )


class Progress:
    """What one job's training has shown so far. Once it has `stopped`, `networks` is the result."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.networks: list[Network] = []
        self.diverged = False
        self.stopped = False
        self.n_epochs = 0
        self._totals: list[Totals] = []
        self._validation: dict[str, list[np.ndarray | float]] = defaultdict(list)
        self._best_epoch = 0
        self._best_brier = np.inf

    @property
    def history(self) -> dict[str, np.ndarray]:
        loss, errors, count, by_network, counts = map(np.array, zip(*self._totals, strict=True))
        by_network /= np.where(counts > 0, counts, np.nan)
        by_view = np.full((len(loss), len(self.job.scalers)), np.nan)
        for network, own in reversed(list(zip(self.job.networks, by_network.T, strict=True))):
            if len(network.views) == 1:
                by_view[:, network.views.start] = own
        training = {"loss": loss / count, "error": errors / count, "view_error": by_view}
        return training | {name: np.array(values) for name, values in self._validation.items()}

    def end_epoch(
        self, totals: Totals, largest_bias: float, copy_networks: Callable[[], list[Network]]
    ) -> None:
        """`largest_bias` is that of the output layers."""
        job, recipe = self.job, self.job.recipe
        self.n_epochs += 1
        if not (math.isfinite(totals.loss) and largest_bias < _LARGEST_BIAS):
            self.diverged = self.stopped = True
            return
        self._totals.append(totals)
        self.stopped = self.n_epochs == recipe.n_epochs
        if job.validate is not None:
            self._validate(job.validate, copy_networks())
        elif self.stopped:
            self.networks = copy_networks()

    def _validate(
        self, validate: Callable[[list[Network]], dict[str, np.ndarray]], networks: list[Network]
    ) -> None:
        scores, patience = validate(networks), self.job.recipe.patience
        for name, score in scores.items():
            self._validation[name].append(score)
        if patience is None or not self.networks or scores["validation_brier"] < self._best_brier:
            self._best_brier, self._best_epoch = float(scores["validation_brier"]), self.n_epochs
            self.networks = networks
        elif self.n_epochs - self._best_epoch >= patience:
            self.stopped = True
