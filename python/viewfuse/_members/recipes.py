"""From the settings and a split's rows to jobs: the networks' sizes, first weights and training."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from .._evidential.options import LossOptions
from .._features.samples import Samples
from .._features.splits import Features
from .job import Job, Penalties, Recipe
from .networks import Layer, Network
from .settings import Candidate, NetworkSettings

# A network on more features than this gets fewer units, so that its size stops growing.
_WIDE = 4096
_FEWEST_UNITS = 16
# Halfway up the range of the "exp" activation, so that the linear member is a softmax regression.
_LINEAR_BIAS = 5.0
MOST_LINEAR_OUTPUTS = 256  # with more, it would cost as much as all the networks
_UNITS, _FEW_OUTPUTS = 256, 8
# A calibrated fit takes at least so many steps for so many classes, and on many rows fewer epochs.
_CLASSES, _FEWEST_STEPS = (2, 4, 32, 64), (120, 200, 200, 400)
_FEWEST_EPOCHS, _MOST_EPOCHS, _ENOUGH_STEPS = 8, 20, 1000
_BATCH_ROWS, _MANY_CLASSES = 128, 32


def sized_for(settings: NetworkSettings, rows: Samples) -> NetworkSettings:
    """Many classes on few rows need many steps, but gain nothing from large ones."""
    is_small = len(rows) * _MOST_EPOCHS < _FEWEST_STEPS[-1] * _BATCH_ROWS
    counts_steps = settings.is_calibrated and settings.max_epochs is None
    return replace(
        settings, is_light=counts_steps and is_small and rows.target.n_classes > _MANY_CLASSES
    )


def network_views(
    settings: NetworkSettings, n_views: int, replaced: Sequence[int], is_joint: bool
) -> list[range]:
    """One network per view that has no other member, and then the joined one."""
    own = [range(view, view + 1) for view in range(n_views) if view not in replaced]
    return own + [range(n_views)] * (settings.joined_view and is_joint)


def networks_job(
    settings: NetworkSettings,
    candidate: Candidate,
    features: Features,
    rows: Samples,
    views: Sequence[range],
    seed: int,
) -> Job:
    batch_size = settings.batch_size
    if isinstance(batch_size, str):
        batch_size = _BATCH_ROWS // 2 if settings.is_light else _BATCH_ROWS
    n_batches = math.ceil(len(rows) / batch_size)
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
        consistency_weight=float(candidate.consistency_weight),
        view_loss_weight=float(settings.view_loss_weight),
        kl_weight=float(settings.kl_weight),
        kl_warmup_epochs=settings.kl_warmup_epochs,
        dropout=float(settings.dropout),
        cosine_decay=settings.learning_rate_schedule == "cosine",
        penalties=_penalties(settings, len(rows)),
        n_batches=n_batches,
        n_epochs=settings.max_epochs or _default_epochs(settings, rows, n_batches),
        patience=settings.n_iter_no_change if settings.early_stopping else None,
        seed=settings.seed,
        allows_bfloat16=settings.allows_bfloat16,
    )
    rows = rows.on(features.views)
    # It rises from 0 towards a half as a view grows wider than the rows are many.
    dropout = (1 - len(rows) / np.array(features.views.widths)) / 2
    dropout = dropout.clip(min=settings.least_feature_dropout).astype(np.float32)
    return Job(
        networks=_first_networks(settings, rows, views, seed),
        scalers=features.scalers,
        recipe=recipe,
        training=rows,
        learning_rate=candidate.learning_rate,
        feature_dropout=dropout * (settings.dropout > 0),
    )


def linear_job(settings: NetworkSettings, features: Features, rows: Samples) -> Job:
    """A logistic regression on all features, which often beats the networks on few or noisy rows.

    Its penalty is that of a prior under which the logits vary by about 2, however wide the input.
    """
    variance = max(sum(scaler.total_variance for scaler in features.scalers), 1e-6)
    job = networks_job(
        settings, Candidate(learning_rate=min(0.05, 4 / variance)), features, rows, [], 0
    )
    offsets = _label_offsets(rows)[0].reshape(rows.target.n_labels, -1)
    biases = _LINEAR_BIAS + (offsets - offsets.mean(axis=1, keepdims=True)).ravel()
    layer = Layer(np.zeros((sum(features.views.widths), len(biases)), np.float32), biases)
    recipe = replace(
        job.recipe,
        loss=LossOptions(activation=settings.activation, loss="log", reduction="none"),
        consistency_weight=0.0,
        view_loss_weight=0.0,
        kl_weight=0.0,
        dropout=0.0,
        cosine_decay=True,
        penalties=Penalties(0, output_weights=variance / 2 * _per_row(len(rows)), biases=0),
        patience=None,
    )
    return replace(
        job,
        networks=[Network(range(len(features.scalers)), [layer], layer_norm=False)],
        recipe=recipe,
        feature_dropout=np.zeros_like(job.feature_dropout),
    )


def _default_epochs(settings: NetworkSettings, rows: Samples, n_batches: int) -> int:
    """Calibration makes up for a shorter training, except where the classes are many."""
    if not settings.is_calibrated:
        return max(30, math.ceil(400 / n_batches))
    steps = np.interp(rows.target.n_classes, _CLASSES, _FEWEST_STEPS)
    enough = _ENOUGH_STEPS * max(1, rows.n_outputs / _FEW_OUTPUTS) // n_batches
    return max(int(np.clip(enough, _FEWEST_EPOCHS, _MOST_EPOCHS)), math.ceil(steps / n_batches))


def _first_networks(
    settings: NetworkSettings, rows: Samples, views: Sequence[range], seed: int
) -> list[Network]:
    """Their weights are distributed as those of torch.nn.Linear start."""
    rng, networks = np.random.default_rng(seed), []

    def draw(inputs: int, *shape: int) -> np.ndarray:
        return (rng.random(shape, dtype=np.float32) - 0.5) * np.float32(2 / inputs**0.5)

    for own in views:
        width = sum(rows.views.widths[own.start : own.stop])
        sizes = [width, *_hidden_sizes(settings, width, rows), rows.n_outputs]
        layers = [Layer(draw(n, n, outputs), draw(n, outputs)) for n, outputs in pairwise(sizes)]
        if not rows.target.is_exclusive:
            offsets, is_known = _label_offsets(rows)
            layers[-1] = Layer(layers[-1].weights * is_known, offsets)
        networks.append(Network(own, layers, bool(settings.layer_norm)))
    return networks


def _label_offsets(rows: Samples) -> tuple[np.ndarray, np.ndarray]:
    """Logits that give each output its frequency, and which outputs have a known label at all.

    From equal logits, a network would spend its first epochs on learning that labels are rare.
    """
    prior = rows.prior()
    is_known = (rows.codes >= 0).any(axis=0).repeat(rows.target.n_classes)
    offsets = np.log(prior / prior.min(axis=1, keepdims=True)).astype(np.float32)
    return offsets.ravel() * is_known, is_known


def _hidden_sizes(settings: NetworkSettings, width: int, rows: Samples) -> list[int]:
    if isinstance(settings.hidden_layer_sizes, str):
        is_large = rows.n_outputs > _FEW_OUTPUTS and not settings.is_light
        hidden = [_UNITS if is_large else _UNITS // 2]
    else:
        hidden = [int(size) for size in settings.hidden_layer_sizes]
    if hidden and settings.compact_wide_views and width > _WIDE:
        fewer = hidden[0] * _WIDE // width // _FEWEST_UNITS * _FEWEST_UNITS
        hidden[0] = min(hidden[0], max(fewer, _FEWEST_UNITS))
    return hidden


def _per_row(n_rows: int) -> float:
    """1 / n_rows, to a power of two so that folds share one recipe."""
    return 2.0 ** -round(math.log2(n_rows))


def _penalties(settings: NetworkSettings, n_rows: int) -> Penalties:
    decay = settings.weight_decay
    decay = settings.auto_decay_factor * _per_row(n_rows) if decay == "auto" else float(decay)
    if settings.layer_norm and len(settings.hidden_layer_sizes) > 0:
        # Only the last layer then sets the logits' size, and a penalty would leave it too unsure.
        return Penalties(hidden_weights=decay, output_weights=0, biases=0)
    return Penalties(decay, decay, decay)
