"""Warnings about a fit that ran to its end and yet learnt too little."""

from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._common.messages import warn
from ._calibration import FEWEST_VIEW_ROWS
from ._folds import independent_rows
from ._model import Model
from ._planning import Fitted
from ._pooling import LUCK
from ._samples import Samples

_ROWS_PER_CLASS = 32
_VACUOUS = 0.9
_NO_EVIDENCE = 1e-6


def warn_of_faults(
    fitted: Fitted, training: Samples, classes: np.ndarray, view_names: list[str]
) -> None:
    if training.target.ndim == 1:
        networks = [[network] for network in fitted.progress.networks]
        bare = replace(fitted.model, members=networks, discounts=[], agreement=None, pool=None)
        _warn_of_little_evidence(bare, fitted.progress.job.training, classes)
    if ignored := np.compress(~fitted.model.view_was_trained, view_names).tolist():
        rows = "every training row"
        if fitted.model.pool is not None:
            rows += f", or in all but fewer than {FEWEST_VIEW_ROWS}"
        warn(f"The views {ignored} are missing in {rows}, so prediction ignores them.")
    if scores := fitted.held_out_scores:
        gain = scores["baseline_log_loss"] - scores["log_loss"]
        if gain * independent_rows(training) * training.n_labels < LUCK:
            warn(
                "On held-out rows, the model is no better than the class frequencies, or not "
                f"clearly: its log loss is {scores['log_loss']:.3f}, and theirs "
                f"{scores['baseline_log_loss']:.3f}. The views may say little about y, or the rows "
                "may be too few to show it."
            )


def _warn_of_little_evidence(bare: Model, training: Samples, classes: np.ndarray) -> None:
    """Look at the networks' own evidence on some training rows of every class."""
    chosen = training.first_of_each_class(_ROWS_PER_CLASS)
    uncertainty, most = 0.0, np.zeros(len(classes))
    for block in chosen.blocks():
        found = bare.predict(block.gather(), ["evidence", "uncertainty"])
        uncertainty += found["uncertainty"].sum() / len(chosen)
        np.maximum.at(most, block.target, found["evidence"][np.arange(len(block)), block.target])

    dead = np.intersect1d(np.flatnonzero(most < _NO_EVIDENCE), chosen.target)
    if uncertainty > _VACUOUS:
        warn(
            f"The uncertainty is still {uncertainty:.2f} on the training rows, so the model has "
            "learnt little. Try more epochs, another learning_rate or a lower kl_weight.",
            ConvergenceWarning,
        )
    if len(dead) > 0:
        warn(
            f"The classes {classes[dead].tolist()} get no evidence on their own training rows. "
            "Try activation='exp' or a lower learning_rate.",
            ConvergenceWarning,
        )
