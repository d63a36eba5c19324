"""From an estimator's settings and data to jobs, and from the trained jobs to a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._common.threads import run_each
from .._evidential.options import MAX_VIEWS, LossOptions
from ._discount import Discount, fit_discount
from ._job import Job, Penalties, Progress, Recipe
from ._model import Agreement, Layer, Model, Network
from ._pooling import base_rates
from ._samples import Samples
from ._scaling import Scaler, fit_scaler

if TYPE_CHECKING:
    from ._base import BaseTrusted

# A network on more features than this gets fewer units, so that its size stops growing.
_WIDE = 4096
_FEWEST_UNITS = 16


class Candidate(NamedTuple):
    """The settings that a search varies."""

    learning_rate: float
    consistency_weight: float


class Fitted(NamedTuple):
    model: Model
    progress: Progress  # of the networks that `history_` describes
    held_out: tuple[np.ndarray, Samples] | None = None  # the folds' probabilities, and their rows
    held_out_scores: dict[str, float] | None = None


@dataclass(frozen=True, eq=False)
class Plan:
    """A fit without calibration: one set of networks, trained on all rows."""

    settings: "BaseTrusted"
    training: Samples
    validation: Samples | None
    seed: int
    model: Model  # with all that needs no gradient, and the first weights

    @classmethod
    def make(
        cls, settings: "BaseTrusted", training: Samples, validation: Samples | None, seed: int
    ) -> "Plan":
        model = first_model(settings, training, seed)

        def fit_view(view: int) -> Discount:
            return fit_discount(
                training, view, model.scalers[view], np.random.default_rng([seed, view])
            )

        if settings.discount:
            model = replace(
                model, discounts=run_each(fit_view, range(len(model.scalers)), settings.n_jobs)
            )
        return cls(settings, training, validation, seed, model)

    def jobs(self, candidate: Candidate) -> list[Job]:
        return [self._job(self.training, candidate, [network for (network,) in self.model.members])]

    def finish(self, progress: Sequence[Progress], *, is_final: bool = True) -> Fitted:
        """A search's candidates are not final, and nobody reads their held-out scores."""
        return Fitted(_with_networks(self.model, progress[0].networks), progress[0])

    def _default_epochs(self, n_batches: int) -> int:
        return max(30, math.ceil(400 / n_batches))

    def _job(self, rows: Samples, candidate: Candidate, networks: list[Network]) -> Job:
        settings = self.settings
        n_batches = math.ceil(len(rows) / settings.batch_size)
        loss = LossOptions(
            activation=settings.activation,
            fusion=settings.fusion,
            loss=settings.loss,
            consistency=settings.consistency,
            average_opinions=bool(settings.average_opinions),
            reduction="none",
        )
        recipe = Recipe(
            loss=loss,
            view_loss_weight=float(settings.view_loss_weight),
            kl_weight=float(settings.kl_weight),
            kl_warmup_epochs=settings.kl_warmup_epochs,
            dropout=float(settings.dropout),
            cosine_decay=settings.learning_rate_schedule == "cosine",
            penalties=_penalties(settings, len(rows)),
            n_batches=n_batches,
            n_epochs=settings.max_epochs or self._default_epochs(n_batches),
            patience=settings.n_iter_no_change if settings.early_stopping else None,
            seed=self.seed,
            # Its 8 bits suit features that are centred and bounded. The presets' are not.
            allows_bfloat16=settings.scaling in ("capped", "sqrt"),
        )
        return Job(
            networks=networks,
            scalers=self.model.scalers,
            recipe=recipe,
            training=rows,
            learning_rate=candidate.learning_rate,
            consistency_weight=candidate.consistency_weight,
            feature_dropout=_feature_dropout(rows).clip(min=settings._least_feature_dropout)
            * (settings.dropout > 0),
            validate=None
            if self.validation is None
            else partial(_validate, self.model, self.validation),
        )


def first_model(settings: "BaseTrusted", training: Samples, seed: int) -> Model:
    """With its scaling and first weights, and no discount."""

    def fit_view(view: int) -> Scaler:
        return fit_scaler(training, view, settings.scaling, settings.compact_wide_views)

    is_agreed = settings.agreement and training.target.ndim == 1
    return Model(
        scalers=run_each(fit_view, range(len(training.views.widths)), settings.n_jobs),
        view_was_trained=training.present.sum(axis=0) > 0,
        members=[[network] for network in first_networks(settings, training, seed)],
        discounts=[],
        activation=settings.activation,
        fusion=settings.fusion,
        agreement=Agreement(_log_prior(training)) if is_agreed else None,
        n_labels=training.n_labels,
    )


def _with_networks(model: Model, networks: Sequence[Network]) -> Model:
    return replace(model, members=[[network] for network in networks])


def first_networks(settings: "BaseTrusted", training: Samples, seed: int) -> list[Network]:
    """One per view and then the joined one, distributed as torch.nn.Linear starts."""
    widths, outputs = training.views.widths, training.n_labels * training.n_classes
    spans = [range(view, view + 1) for view in range(len(widths))]
    if settings.joined_view and 1 < len(widths) < MAX_VIEWS:
        spans.append(range(len(widths)))
    inputs = [sum(widths[span.start : span.stop]) for span in spans]
    sizes = [[width, *_hidden_sizes(settings, width), outputs] for width in inputs]
    shapes = list(zip(*(pairwise(own) for own in sizes), strict=True))  # by depth, then by network
    rng = np.random.default_rng(seed + 3)

    def draw(inputs: int, *shape: int) -> np.ndarray:
        return (rng.random(shape, dtype=np.float32) - 0.5) * np.float32(2 / inputs**0.5)

    # This order of draws gives a preset the same start for a seed in every release.
    weights = [[draw(inputs, inputs, outputs) for inputs, outputs in shapes[0]]]
    biases = [[draw(inputs, outputs) for inputs, outputs in shapes[0]]]
    weights += [[draw(n, outputs, n).T.copy() for n, outputs in depth] for depth in shapes[1:]]
    biases += [[draw(inputs, outputs) for inputs, outputs in depth] for depth in shapes[1:]]
    if training.target.ndim == 2:
        shift, is_known = label_offsets(training)
        weights[-1], biases[-1] = [own * is_known for own in weights[-1]], [shift] * len(spans)
    layers = [list(map(Layer, *depth)) for depth in zip(weights, biases, strict=True)]
    return [
        Network(span, [depth[index] for depth in layers], bool(settings.layer_norm))
        for index, span in enumerate(spans)
    ]


def label_offsets(training: Samples) -> tuple[np.ndarray, np.ndarray]:
    """Logits that give each label its frequency, and which outputs have a known label at all.

    From equal logits, a network would spend its first epochs on learning that labels are rare.
    """
    rates = base_rates(training.target, training.weight, 2)
    is_known = (training.target >= 0).any(axis=0).repeat(2)
    return np.log(rates / rates.min(axis=1, keepdims=True)).astype(
        np.float32
    ).ravel() * is_known, is_known


def _hidden_sizes(settings: "BaseTrusted", width: int) -> list[int]:
    hidden = [int(size) for size in settings.hidden_layer_sizes]
    if hidden and settings.compact_wide_views and width > _WIDE:
        fewer = hidden[0] * _WIDE // width // _FEWEST_UNITS * _FEWEST_UNITS
        hidden[0] = min(hidden[0], max(fewer, _FEWEST_UNITS))
    return hidden


def per_row(n_rows: int) -> float:
    """1 / n_rows, to a power of two so that folds share one recipe."""
    return 2.0 ** -round(math.log2(n_rows))


def _penalties(settings: "BaseTrusted", n_rows: int) -> Penalties:
    decay = (
        settings._auto_decay_factor * per_row(n_rows)
        if settings.weight_decay == "auto"
        else float(settings.weight_decay)
    )
    if settings.layer_norm and len(settings.hidden_layer_sizes) > 0:
        # Only the last layer then sets the logits' size, and a penalty would leave it too unsure.
        return Penalties(hidden_weights=decay, output_weights=0, biases=0)
    return Penalties(decay, decay, decay)


def _feature_dropout(training: Samples) -> np.ndarray:
    """Rates that rise from 0 towards a half as a view grows wider than the rows are many."""
    return (1 - len(training) / np.array(training.views.widths)).clip(min=0).astype(np.float32) / 2


def _log_prior(training: Samples) -> np.ndarray:
    n_classes = training.n_classes
    frequency = np.bincount(training.target, training.weight, n_classes) / training.weight.sum()
    floor = 0.5 / len(training)  # for a class that has next to no weight
    return np.log(n_classes * frequency.clip(min=floor)).astype(np.float32)


def _validate(model: Model, samples: Samples, networks: list[Network]) -> dict[str, np.ndarray]:
    """Weighted means over the samples and their known labels, without calibration."""
    model = _with_networks(model, networks)
    brier, (wrong, counted) = 0.0, np.zeros((2, 1 + len(model.scalers)))
    for block in samples.blocks():
        found = model.predict(block.gather(), ["probability", "view_probability"])
        probability = np.hstack([found["probability"][:, None], found["view_probability"]])
        target = block.target.reshape(-1, 1)
        weight = block.weight.repeat(block.n_labels) * (target[:, 0] >= 0)
        seen = np.pad(block.present, [(0, 0), (1, 0)], constant_values=True).repeat(
            block.n_labels, 0
        )
        is_target = target == np.arange(probability.shape[2])
        brier = brier + weight @ np.square(probability[:, 0] - is_target).sum(1)
        wrong = wrong + weight @ (seen & (probability.argmax(2) != target))
        counted = counted + weight @ seen
    errors = wrong / np.where(counted > 0, counted, np.nan)
    return {
        "validation_brier": np.asarray(brier / counted[0]),
        "validation_error": errors[0],
        "validation_view_error": errors[1:],
    }
