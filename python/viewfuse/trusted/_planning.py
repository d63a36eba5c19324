"""From an estimator's settings and data to jobs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from .._options import MAX_VIEWS, LossOptions
from ._discount import fit_discount
from ._job import Job, Penalties, Recipe
from ._model import Agreement, Layer, Model, Network
from ._samples import Samples
from ._scaling import fit_scaler
from ._threads import run_each

if TYPE_CHECKING:
    from ._base import BaseTrusted

_FEWEST_EPOCHS = 30
_FEWEST_STEPS = 400
# A network on more features than this gets fewer units, so that its size stops growing.
_WIDE = 4096
_FEWEST_UNITS = 16


def plan_model(settings: "BaseTrusted", training: Samples, seed: int) -> Model:
    """Fit all that needs no gradient, and draw the first weights."""
    widths, n_classes = training.views.widths, len(settings.classes_)

    def fit_view(view: int) -> tuple:
        scaler = fit_scaler(training, view, settings.scaling, settings.compact_wide_views)
        if not settings.discount:
            return scaler, None
        rng = np.random.default_rng([seed, view])
        return scaler, fit_discount(training, view, scaler, n_classes, rng)

    scalers, discounts = zip(*run_each(fit_view, range(len(widths)), settings.n_jobs), strict=True)
    return Model(
        scalers=list(scalers),
        view_was_trained=training.present.any(axis=0),
        members=[[network] for network in first_networks(settings, widths, seed)],
        discounts=list(discounts) if settings.discount else [],
        activation=settings.activation,
        fusion=settings.fusion,
        agreement=Agreement(_log_prior(training, n_classes)) if settings.agreement else None,
    )


def plan_job(
    settings: "BaseTrusted",
    model: Model,
    training: Samples,
    validation: Samples | None,
    *,
    learning_rate: float,
    consistency_weight: float,
    seed: int,
) -> Job:
    n_batches = math.ceil(len(training) / settings.batch_size)
    n_epochs = settings.max_epochs or max(_FEWEST_EPOCHS, math.ceil(_FEWEST_STEPS / n_batches))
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
        penalties=_penalties(settings, len(training)),
        n_batches=n_batches,
        n_epochs=n_epochs,
        patience=settings.n_iter_no_change if settings.early_stopping else None,
        seed=seed,
    )
    return Job(
        networks=[network for (network,) in model.members],
        scalers=model.scalers,
        recipe=recipe,
        training=training,
        learning_rate=learning_rate,
        consistency_weight=consistency_weight,
        feature_dropout=_feature_dropout(training) * (settings.dropout > 0),
        validate=None if validation is None else partial(_validate, model, validation),
    )


def with_networks(model: Model, networks: Sequence[Network]) -> Model:
    return replace(model, members=[[network] for network in networks])


def first_networks(settings: "BaseTrusted", widths: Sequence[int], seed: int) -> list[Network]:
    """One per view and then the joined one, with the distribution that torch.nn.Linear starts from."""
    spans = [range(view, view + 1) for view in range(len(widths))]
    if settings.joined_view and 1 < len(widths) < MAX_VIEWS:
        spans.append(range(len(widths)))
    sizes = [_layer_sizes(settings, sum(widths[span.start : span.stop])) for span in spans]
    shapes = list(zip(*(pairwise(own) for own in sizes), strict=True))  # by depth, then by network
    rng = np.random.default_rng(seed + 3)

    def draw(inputs: int, *shape: int) -> np.ndarray:
        return (rng.random(shape, dtype=np.float32) - 0.5) * np.float32(2 / inputs**0.5)

    # This order of draws gives a preset the same start for a seed in every release.
    weights = [[draw(inputs, inputs, outputs) for inputs, outputs in shapes[0]]]
    biases = [[draw(inputs, outputs) for inputs, outputs in shapes[0]]]
    weights += [[draw(n, outputs, n).T.copy() for n, outputs in depth] for depth in shapes[1:]]
    biases += [[draw(inputs, outputs) for inputs, outputs in depth] for depth in shapes[1:]]
    layers = [list(map(Layer, *depth)) for depth in zip(weights, biases, strict=True)]
    return [
        Network(span, [depth[index] for depth in layers], bool(settings.layer_norm))
        for index, span in enumerate(spans)
    ]


def _layer_sizes(settings: "BaseTrusted", width: int) -> list[int]:
    hidden = [int(size) for size in settings.hidden_layer_sizes]
    if hidden and settings.compact_wide_views and width > _WIDE:
        fewer = hidden[0] * _WIDE // width // _FEWEST_UNITS * _FEWEST_UNITS
        hidden[0] = min(hidden[0], max(fewer, _FEWEST_UNITS))
    return [width, *hidden, len(settings.classes_)]


def _penalties(settings: "BaseTrusted", n_rows: int) -> Penalties:
    """The default is 1 / n_rows to a power of two, so that folds share one recipe."""
    given = settings.weight_decay
    decay = 2.0 ** -round(math.log2(n_rows)) if given == "auto" else float(given)
    if settings.layer_norm and len(settings.hidden_layer_sizes) > 0:
        # Only the last layer then sets the logits' size, and a penalty would leave it too unsure.
        return Penalties(hidden_weights=decay, output_weights=0, biases=0)
    return Penalties(decay, decay, decay)


def _feature_dropout(training: Samples) -> np.ndarray:
    """Rates that rise from 0 towards a half as a view grows wider than the rows are many."""
    return (1 - len(training) / np.array(training.views.widths)).clip(min=0).astype(np.float32) / 2


def _log_prior(training: Samples, n_classes: int) -> np.ndarray:
    frequency = np.bincount(training.target, training.weight, n_classes) / training.weight.sum()
    floor = 0.5 / len(training)  # for a class that has next to no weight
    return np.log(n_classes * frequency.clip(min=floor)).astype(np.float32)


def hold_out(samples: Samples, fraction: float, seed: int) -> tuple[Samples, Samples]:
    """Split by class. Unlike train_test_split, this takes classes with too few rows to share."""
    order = np.lexsort((np.random.default_rng(seed).random(len(samples)), samples.target))
    held = np.diff(np.floor(np.arange(len(order) + 1) * fraction)) > 0
    held[np.unique(samples.target[order], return_index=True)[1]] = False
    if not held.any():
        raise ValueError(
            f"validation_fraction={fraction} holds out none of the {len(samples)} rows. "
            "Raise it, or set early_stopping=False."
        )
    return samples[np.sort(order[~held])], samples[np.sort(order[held])]


def _validate(model: Model, samples: Samples, networks: list[Network]) -> dict[str, np.ndarray]:
    """Weighted means over the samples, by the model's own rule of prediction."""
    model = with_networks(model, networks)
    brier, wrong, counted = np.float64(0), np.float64(0), np.float64(0)
    for block in samples.blocks():
        found = model.predict(block.gather(), ["probability", "view_probability"])
        probability = np.hstack([found["probability"][:, None], found["view_probability"]])
        seen = np.pad(block.present, [(0, 0), (1, 0)], constant_values=True)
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
