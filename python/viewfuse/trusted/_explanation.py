"""What moved a calibrated model's answer, by view and by column."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse, special

from .._data.views import Views, spans
from .._features.samples import row_blocks
from .._fusion.pool import Evidence
from .._model import Model
from .._targets import Target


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
    label: np.ndarray
    log_odds: np.ndarray
    base_log_odds: np.ndarray
    _features: Any = field(repr=False)

    @property
    def features(self) -> Any:
        if self._features is None:
            raise ValueError(
                "The shares of the columns are not known for a model with view_estimators, since "
                "viewfuse cannot look inside those. The shares of the views are in .views."
            )
        return self._features


def explain(
    model: Model,
    target: Target,
    views: Views,
    input_columns: np.ndarray,
    n_inputs: int,
    output: int | None,
) -> list[np.ndarray]:
    """The shares by view and by input column, the explained outputs, and their two log odds."""
    width, rule = len(input_columns), model.rule
    to_inputs = sparse.csr_array(
        (np.ones(width), (np.arange(width), input_columns)), (width, n_inputs)
    )
    parts = []
    for block in row_blocks(
        views.n_rows, max(width, rule.n_members * rule.n_labels * rule.n_classes)
    ):
        by_column, *others = _explain_block(model, target, views[block], output)
        by_view = np.column_stack([by_column[:, span].sum(axis=1) for span in spans(views.widths)])
        parts.append([by_view, by_column @ to_inputs, *others])
    return list(map(np.concatenate, zip(*parts, strict=True)))


def _explain_block(
    model: Model, target: Target, views: Views, output: int | None
) -> tuple[np.ndarray, ...]:
    """Each encoded column's share; the output; and its log odds in the answer and in the prior."""
    pool, rows = model.rule.pool, np.arange(views.n_rows)
    assert pool is not None
    evidence, familiarity = model.predict(views, ["member_evidence", "familiarity"]).values()
    pooled = pool.apply(Evidence.by_rows(evidence, familiarity))
    logs = target.outputs(pooled.log_probability.T)
    chosen = logs.argmax(axis=1) if output is None else np.full(len(rows), output)
    label, chosen_class = target.locate(chosen)
    terms = pooled.terms[:, :, label, rows].transpose(0, 2, 1).astype(np.float64)  # (S, N, K)
    contrast, base = _contrast(
        terms.sum(axis=0), pool.log_prior[label].astype(np.float64), chosen_class
    )
    shares = (terms * contrast).sum(axis=2)

    # The contrast as a direction among a member's outputs.
    by_label = np.zeros((len(rows), target.n_labels, target.n_classes), np.float32)
    by_label[rows, label] = contrast
    direction = by_label.reshape(len(rows), -1)
    was_read = np.repeat(familiarity > 0, views.widths, axis=1)
    if views.unknown is not None:
        was_read &= ~views.unknown
    scaled = [
        own.transform(raw, rows) for own, raw in zip(model.scalers, views.matrices, strict=True)
    ]
    features = (
        np.hstack([own.toarray() if sparse.issparse(own) else own for own in scaled]) * was_read
    )
    by_column, columns = np.zeros(features.shape), spans(views.widths)
    for voice, first in enumerate(model.members):
        span = slice(columns[first.views.start].start, columns[first.views.stop - 1].stop)
        effects = np.zeros(features[:, span].shape)
        for m in np.flatnonzero(pool.voices == voice):
            own = model.all_members[m].effects(views, features[:, span], direction)
            effects += 0 if own is None else pool.scale[m] * own
        effects *= pooled.exponents[voice, label, rows][:, None]
        # Biases and the activation leave a remainder, which goes where the effects are.
        sizes = np.abs(effects) + 1e-30 * was_read[:, span]
        remainder = shares[voice] - effects.sum(axis=1)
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
