"""From an estimator's settings and data to a job."""

import math
from typing import TYPE_CHECKING

import numpy as np
import torch

from .._options import MAX_VIEWS
from ._agreement import Agreement
from ._discount import fit_discounts
from ._job import Job, Recipe
from ._model import TrustedModel
from ._networks import Networks
from ._samples import Samples
from ._scaling import fit_scaler

if TYPE_CHECKING:
    from ._base import BaseTrusted

_FEWEST_EPOCHS = 30
_FEWEST_STEPS = 400


def plan_job(
    settings: "BaseTrusted",
    training: Samples,
    validation: Samples | None,
    *,
    learning_rate: float,
    consistency_weight: float,
    seed: int,
) -> Job:
    """Fit all that needs no gradient, and draw the first weights."""
    rng = np.random.default_rng(seed)
    if settings.early_stopping and validation is None:
        training, validation = _hold_out(training, settings.validation_fraction, rng)
    n_batches = math.ceil(len(training) / settings.batch_size)
    n_epochs = settings.max_epochs or max(_FEWEST_EPOCHS, math.ceil(_FEWEST_STEPS / n_batches))
    loss = ("activation", "fusion", "loss", "consistency", "view_loss_weight", "average_opinions")
    recipe = Recipe(
        loss={name: getattr(settings, name) for name in loss},
        kl_weight=settings.kl_weight,
        kl_warmup_epochs=settings.kl_warmup_epochs,
        dropout=settings.dropout,
        cosine_decay=settings.learning_rate_schedule == "cosine",
        weight_decay=_weight_decay(settings.weight_decay, len(training)),
        n_batches=n_batches,
        n_epochs=n_epochs,
        patience=settings.n_iter_no_change if settings.early_stopping else None,
        dropout_seed=seed + 1,
        shuffle_seed=seed + 2,
    )
    rates = _feature_dropout(settings._schema.widths, len(training)) * (settings.dropout > 0)
    model = _first_model(settings, training, seed)
    return Job(model, recipe, training, validation, learning_rate, consistency_weight, rates)


def _weight_decay(setting: float | str, n_rows: int) -> float:
    """The default is 1 / n_rows to a power of two, so that a search's folds share one recipe."""
    return 2.0 ** -round(math.log2(n_rows)) if setting == "auto" else float(setting)


def _feature_dropout(view_sizes: tuple[int, ...], n_rows: int) -> np.ndarray:
    """(D,) rates, which rise from 0 towards a half as a view grows wider than the rows are many."""
    return np.repeat([max(0.0, 1 - n_rows / size) / 2 for size in view_sizes], view_sizes)


def _first_model(settings: "BaseTrusted", training: Samples, seed: int) -> TrustedModel:
    sizes, n_classes = settings._schema.widths, len(settings.classes_)
    scaler = fit_scaler(training, sizes, settings.scaling)
    joined = [sum(sizes)] if settings.joined_view and 1 < len(sizes) < MAX_VIEWS else []
    layers = [*settings.hidden_layer_sizes, n_classes]
    rng = np.random.default_rng(seed + 3)
    networks = Networks.random([*sizes, *joined], layers, bool(settings.layer_norm), rng)
    model = TrustedModel(
        view_sizes=sizes,
        scaler=scaler,
        networks=networks,
        discounts=fit_discounts(training, scaler, sizes, n_classes, rng)
        if settings.discount
        else [],
        learned=torch.from_numpy(training.present.any(axis=0)),
        activation=settings.activation,
        fusion=settings.fusion,
        agreement=Agreement(_log_prior(training, n_classes)) if settings.agreement else None,
    )
    return model.to(training.table.device)


def _log_prior(training: Samples, n_classes: int) -> torch.Tensor:
    frequency = np.bincount(training.target, training.weight, n_classes) / training.weight.sum()
    floor = 0.5 / len(training)  # for a class that has next to no weight
    return torch.from_numpy(np.log(n_classes * frequency.clip(min=floor))).float()


def _hold_out(
    samples: Samples, fraction: float, rng: np.random.Generator
) -> tuple[Samples, Samples]:
    """Split by class. Unlike train_test_split, this takes classes with too few rows to share."""
    order = np.lexsort((rng.random(len(samples)), samples.target))
    held = np.diff(np.floor(np.arange(len(order) + 1) * fraction)) > 0
    held[np.unique(samples.target[order], return_index=True)[1]] = False
    if not held.any():
        raise ValueError(
            f"validation_fraction={fraction} holds out none of the {len(samples)} rows. "
            "Raise it, or set early_stopping=False."
        )
    return samples[np.sort(order[~held])], samples[np.sort(order[held])]
