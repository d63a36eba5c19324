"""Why a calibrated model answers as it does: each view's state, and what moved the answer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from .._data.views import Views, spans
from ._model import Model, Network
from ._pooling import Evidence, Pool, Pooled
from ._samples import row_blocks

_LAYER_NORM_EPSILON = 1e-5
# Of views that contradict each other, those are named whose support is within this of the least.
_AS_DOUBTFUL = 3


@dataclass(frozen=True, eq=False, kw_only=True)
class Explanation:
    """What moved each of N answers away from the class frequencies, in log odds.

    It describes the model, and not causes in the world.

    Attributes
    ----------
    views : (N, n_views) DataFrame
    features : (N, n_features_in_) DataFrame
        A view's columns add up to its share. A category or a text counts as one column.
    label : (N,)
        The class or label that is explained.
    log_odds, base_log_odds : (N,)
        Its log odds in the answer, and by its frequency alone.
    """

    views: Any
    features: Any
    label: np.ndarray
    log_odds: np.ndarray
    base_log_odds: np.ndarray


def view_states(model: Model, views: Views, n_jobs: int | None) -> np.ndarray:
    """(N, V) words."""
    assert model.pool is not None
    least_factor = np.array([own.least_factor for own in model.discounts] or [0])
    states = []
    for block in row_blocks(views.n_rows, model.pool.bias.size):
        own = views[block]
        nearness, pooled = _pool(model, model.pool, own, n_jobs)
        support = np.where(nearness > 0, pooled.support.min(axis=1).T, np.inf)
        is_worst = support <= _AS_DOUBTFUL * support.min(axis=1, keepdims=True)
        cases = {
            "missing": ~(own.present & model.view_was_trained),
            "stuck": nearness == 0,
            "far": nearness < least_factor,
            "conflict": is_worst & (support < model.pool.least_support),
        }
        states.append(np.select(list(cases.values()), list(cases), "ok"))
    return np.concatenate(states)


def explain(
    model: Model, views: Views, input_columns: np.ndarray, n_inputs: int, label: int | None
) -> Explanation:
    """With arrays in place of DataFrames, and labels as indices."""
    assert model.pool is not None
    width = len(input_columns)
    to_inputs = sparse.csr_array(
        (np.ones(width), (np.arange(width), input_columns)), (width, n_inputs)
    )
    parts = []
    for block in row_blocks(views.n_rows, max(width, model.pool.bias.size)):
        by_column, *others = _explain_block(model, model.pool, views[block], label)
        by_view = np.column_stack([by_column[:, span].sum(axis=1) for span in spans(views.widths)])
        parts.append([by_view, by_column @ to_inputs, *others])
    by_view, by_input, labels, log_odds, base = map(np.concatenate, zip(*parts, strict=True))
    return Explanation(
        views=by_view, features=by_input, label=labels, log_odds=log_odds, base_log_odds=base
    )


def _pool(
    model: Model, pool: Pool, views: Views, n_jobs: int | None = 1
) -> tuple[np.ndarray, Pooled]:
    found = model.predict(views, ["log_alpha", "nearness"], n_jobs)
    return found["nearness"], pool.apply(Evidence.by_rows(found["log_alpha"], found["nearness"]))


def _explain_block(
    model: Model, pool: Pool, views: Views, label: int | None
) -> tuple[np.ndarray, ...]:
    """Each encoded column's share; the label; and its log odds in the answer and in the prior."""
    nearness, pooled = _pool(model, pool, views)
    rows, is_label_set = np.arange(views.n_rows), model.n_labels > 1
    logs = pooled.log_probability[1] if is_label_set else pooled.log_probability[:, 0]
    chosen = logs.argmax(axis=0) if label is None else np.full(len(rows), label)
    head, target = (chosen, np.ones_like(rows)) if is_label_set else (np.zeros_like(rows), chosen)
    terms = pooled.terms[:, :, head, rows].transpose(0, 2, 1).astype(np.float64)  # (M, N, K)
    contrast, base = _contrast(terms.sum(axis=0), pool.log_prior[head].astype(np.float64), target)
    shares = (terms * contrast).sum(axis=2)

    # The contrast as a direction among a network's outputs.
    direction = np.zeros((len(rows), model.n_labels, contrast.shape[1]), np.float32)
    direction[rows, head] = contrast
    features, columns = _features(model, views, nearness > 0), spans(views.widths)
    by_column = np.zeros(features.shape)
    for m, member in enumerate(model.members):
        read = member[0].views
        span = slice(columns[read.start].start, columns[read.stop - 1].stop)
        x, weight = features[:, span], pool.scale[m] * pooled.exponents[m, head, rows]
        slopes = sum(_slopes(network, x, direction.reshape(len(rows), -1)) for network in member)
        effects = slopes * x * (weight[:, None] / len(member))
        # Biases and the activation leave a remainder, which goes where the effects are.
        was_read = np.repeat(
            nearness[:, read.start : read.stop] > 0, views.widths[read.start : read.stop], axis=1
        )
        sizes = np.abs(effects, dtype=np.float64) + 1e-30 * was_read
        remainder = shares[m] - effects.sum(axis=1, dtype=np.float64)
        by_column[:, span] += (
            effects + sizes * (remainder / sizes.sum(axis=1).clip(min=1e-30))[:, None]
        )
    return by_column, chosen, base + shares.sum(axis=0), base


def _contrast(
    lift: np.ndarray, log_prior: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(N, K) weights that sum `lift` to the rise in the target's log odds, and its prior ones.

    The target has the weight 1. The other classes share -1, in proportions between their prior
    and their posterior that make the sum exact.
    """
    is_target = target[:, None] == np.arange(lift.shape[1])
    others = np.where(is_target, -np.inf, log_prior)
    log_others = special.logsumexp(others, axis=1)
    before, after = special.softmax(others, axis=1), special.softmax(others + lift, axis=1)
    low, high = (before * lift).sum(axis=1), (after * lift).sum(axis=1)
    exact = special.logsumexp(others + lift, axis=1) - log_others
    between = np.divide(exact - low, high - low, out=np.zeros_like(low), where=high - low > 1e-9)
    return is_target - (before + between[:, None] * (after - before)), log_prior[
        is_target
    ] - log_others


def _features(model: Model, views: Views, has_say: np.ndarray) -> np.ndarray:
    scaled = [
        scaler.transform(raw) for scaler, raw in zip(model.scalers, views.matrices, strict=True)
    ]
    dense = [view.toarray() if sparse.issparse(view) else view for view in scaled]
    return np.hstack(dense) * np.repeat(has_say, views.widths, axis=1)


def _slopes(network: Network, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The (N, inputs) slopes of the outputs along `direction`.

    Each ReLU's state and each layer norm's deviation is held as this row sets it. The network is
    then affine, so slope times input is an input's exact effect (Ali and others, ICML 2022).
    """
    gates = []
    for weights, biases in network.layers[:-1]:
        sums, gain = x @ weights + biases, np.float32(1)
        if network.layer_norm:
            sums -= sums.mean(axis=1, keepdims=True)
            gain = (np.square(sums).mean(axis=1, keepdims=True) + _LAYER_NORM_EPSILON) ** -0.5
        gates.append((sums > 0) * gain)
        x = sums * gates[-1]
    slopes = direction @ network.layers[-1].weights.T
    for layer, gate in zip(network.layers[-2::-1], gates[::-1], strict=True):
        slopes *= gate
        if network.layer_norm:
            slopes -= slopes.mean(axis=1, keepdims=True)
        slopes = slopes @ layer.weights.T
    return slopes
