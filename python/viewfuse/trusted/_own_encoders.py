"""A model without networks, which fuses the logits of a user's own encoders."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._common.threads import one_blas_thread
from .._data.views import Views
from ._calibration import LearntFusion, fit_discounts
from ._discount import RANK, Discount
from ._folds import held_out_folds
from ._model import Model
from ._pooling import Pool
from ._samples import Samples
from ._scaling import Scaler, fit_scaler


def fit_model(
    embeddings: list[np.ndarray],
    log_alpha: np.ndarray,
    target: np.ndarray,
    groups: Any,
    agreement: bool,
) -> Model:
    """From held-out rows: embeddings with NaN for a missing view, and (N, V, K) log alpha."""
    samples = Samples.from_views(Views(embeddings), target, log_alpha.shape[2], None, groups)
    samples = samples.weighted(None, np.arange(samples.n_classes))
    with one_blas_thread():
        scalers = [fit_scaler(samples, v, "capped", False) for v in range(len(embeddings))]
        folds = held_out_folds(samples, seed=0)
        discounts, distances = fit_discounts(samples, folds, scalers, seed=0, n_jobs=None)
        held_out = np.concatenate([log_alpha[samples.rows[fold]] for fold in folds])
        pool = LearntFusion.fit(samples, folds, held_out, discounts, distances, agreement).pool
    return _model(scalers, discounts, pool)


def blank_model(widths: Sequence[int], n_classes: int) -> Model:
    """Its arrays have the shapes of a fitted one's, so that a `state_dict` loads into it."""
    scalers = [Scaler(np.zeros(n), np.zeros(n), np.zeros(n, np.float32)) for n in widths]
    discounts = [Discount.none(width, n_classes) for width in widths]
    return _model(scalers, discounts, Pool.blank(1, len(widths), len(widths), n_classes))


def _model(scalers: list[Scaler], discounts: list[Discount], pool: Pool) -> Model:
    padded = [
        replace(own, axes=np.pad(own.axes, [(0, 0), (0, RANK - own.axes.shape[1])]))
        for own in discounts
    ]
    return Model(scalers, pool.view_was_trained, [], padded, "exp", "sum", pool=pool)
