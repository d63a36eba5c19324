"""Warnings about a fit that ran to its end and yet learnt too little."""

from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._messages import warn
from ._model import Model
from ._samples import Samples

_ROWS_PER_CLASS = 32
_VACUOUS = 0.9
_NO_EVIDENCE = 1e-6


def warn_of_little_evidence(model: Model, training: Samples, classes: np.ndarray) -> None:
    """Look at the networks' own evidence on some training rows of every class."""
    bare, chosen = (
        replace(model, discounts=[], agreement=None),
        training.first_of_each_class(_ROWS_PER_CLASS),
    )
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


def warn_of_untrained_views(model: Model, view_names: list[str]) -> None:
    if unseen := np.compress(~model.view_was_trained, view_names).tolist():
        warn(f"The views {unseen} are missing in every training row, so prediction ignores them.")
