"""A model without members, which fuses the evidence of a user's own encoders."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._common.threads import one_blas_thread
from .._data.copies import copy_groups, merge_groups
from .._data.rows import group_codes
from .._data.views import Views
from .._features.samples import Samples
from .._features.scaling import Scaler
from .._features.splits import Features
from .._fusion import calibration
from .._fusion.checks import RANK, ViewCheck, fit_check
from .._fusion.folds import Folds, without_copies
from .._fusion.pool import Pool
from .._fusion.rule import Rule
from .._fusion.stored import StoredScores
from .._model import Model
from .._targets import Classes


def fit_model(
    embeddings: list[np.ndarray],
    evidence: np.ndarray,
    classes: np.ndarray,
    groups: Any,
    agreement: bool,
) -> Model:
    """From held-out rows: embeddings with NaN for a missing view, and (N, V, K) evidence."""
    views, (_, n_views, n_classes) = Views(embeddings), evidence.shape
    codes, copies = (
        None if groups is None else group_codes(groups, len(classes)),
        copy_groups(views),
    )
    samples = Samples.of(
        views,
        Classes(np.arange(n_classes), None),
        classes[:, None],
        None,
        merge_groups(codes, copies),
    )
    samples = samples.weighted(None)
    samples, _ = without_copies(samples, copies[samples.rows])
    with one_blas_thread():
        scalers = Features.fit(samples, ["capped"] * n_views, False, None).scalers
        folds = Folds.of(samples, None if groups is None else 0)
        checks, placed = zip(
            *(fit_check(samples, folds, v, scalers[v], "capped") for v in range(n_views)),
            strict=True,
        )
        held_out = samples[folds.held_out]
        scores = StoredScores(
            Rule(samples.present.sum(axis=0) > 0, n_views, 1, n_classes),
            evidence[held_out.rows, None],
            held_out.present.astype(np.float32),
            held_out.codes,
            np.ones(len(held_out), bool),
        )
        distance = calibration.held_out_distances(placed, folds)
        scores = calibration.discount_far_views(scores, np.arange(n_views), checks, distance)
        rule = calibration.calibrated(scores, held_out, samples.prior(), agreement).rule
    return _model(scalers, checks, rule)


def blank_model(widths: Sequence[int], n_classes: int) -> Model:
    """Its arrays have the shapes of a fitted one's, so that a `state_dict` loads into it."""
    pool = Pool.blank(1, len(widths), n_classes)
    rule = Rule(pool.view_was_trained, len(widths), 1, n_classes, pool=pool)
    checks = [ViewCheck.none(width, n_classes) for width in widths]
    return _model(list(map(Scaler.identity, widths)), checks, rule)


def _model(scalers: Sequence[Scaler], checks: Sequence[ViewCheck], rule: Rule) -> Model:
    """All in float32, as the embeddings are, since some devices have no float64."""
    singles = [
        replace(s, offset=s.offset.astype(np.float32), factor=s.factor.astype(np.float32))
        for s in scalers
    ]
    padded = [
        replace(own, axes=np.pad(own.axes, [(0, 0), (0, RANK - own.axes.shape[1])]))
        for own in checks
    ]
    return Model(singles, [], padded, None, rule)
