"""Warnings about a fit that ran to its end and yet learnt too little."""

import warnings

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning

from .. import ops
from ._job import Job

_ROWS_A_CLASS = 32
_VACUOUS = 0.9
_NO_EVIDENCE = 1e-6


@torch.no_grad()
def warn_of_faults(job: Job, classes: np.ndarray, view_names: list[str]) -> None:
    """Look at the trained networks' evidence on some training rows of every class."""
    model, training = job.model, job.training
    chosen = training.first_of_each_class(_ROWS_A_CLASS)
    uncertainty, most = 0.0, np.zeros(len(classes))
    for block in chosen.blocks(model.values_per_row):
        features, present = model.scaler(block.features())
        evidence = model.evidence(features, present)
        mask = model.network_inputs(features[None], present)[1]
        opinion = ops.opinion(evidence, fusion=model.fusion, mask=mask)
        uncertainty += opinion.uncertainty.sum().item() / len(chosen)
        own = opinion.evidence.cpu().numpy()[np.arange(len(block)), block.target]
        np.maximum.at(most, block.target, own)

    dead = np.intersect1d(np.flatnonzero(most < _NO_EVIDENCE), chosen.target)
    if uncertainty > _VACUOUS:
        _warn(
            f"The uncertainty is still {uncertainty:.2f} on the training rows, so the model has "
            "learnt little. Try more epochs, another learning_rate or a lower kl_weight.",
            ConvergenceWarning,
        )
    if len(dead) > 0:
        _warn(
            f"The classes {classes[dead].tolist()} get no evidence on their own training rows. "
            "Try activation='exp' or a lower learning_rate.",
            ConvergenceWarning,
        )
    if unseen := np.compress(~training.present.any(axis=0), view_names).tolist():
        _warn(
            f"The views {unseen} are missing in every training row, so prediction ignores them.",
            UserWarning,
        )


def _warn(message: str, category: type[Warning]) -> None:
    warnings.warn(message, category, stacklevel=6)
