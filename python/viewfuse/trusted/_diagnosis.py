"""Warnings about a fit that ran to its end and yet learnt too little."""

from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._common.messages import warn
from .._features.samples import Samples
from .._fusion.folds import independent_rows
from .._fusion.pool import LUCK
from .._members.networks import Networks
from .._model import Model
from ._state import Fitted

FEWEST_VIEW_ROWS = 10
_ROWS_PER_CLASS = 32
_VACUOUS = 0.9
_NO_EVIDENCE = 1e-6


def warn_of_faults(fitted: Fitted, training: Samples, view_names: list[str]) -> None:
    """`training` has the model's views."""
    model = fitted.model
    if training.target.is_exclusive and all(
        isinstance(m, Networks) for m in model.members[: len(view_names)]
    ):
        _warn_of_little_evidence(model, training)
    if ignored := np.compress(~model.rule.view_was_trained, view_names).tolist():
        rows = "every training row"
        if model.rule.pool is not None:
            rows += f", or in all but fewer than {FEWEST_VIEW_ROWS}"
        warn(f"The views {ignored} are missing in {rows}, so prediction ignores them.")
    if scores := fitted.held_out_scores:
        gain = scores["baseline_log_loss"] - scores["log_loss"]
        if gain * independent_rows(training) * training.target.n_labels < LUCK:
            warn(
                "On held-out rows, the model is no better than the class frequencies, or not "
                f"clearly: its log loss is {scores['log_loss']:.3f}, and theirs "
                f"{scores['baseline_log_loss']:.3f}. The views may say little about y, or the rows "
                "may be too few to show it."
            )


def _warn_of_little_evidence(model: Model, training: Samples) -> None:
    """Look at the views' own networks on some training rows of every class."""
    by_class = training[np.argsort(training.codes[:, 0], kind="stable")]
    codes, n_views = by_class.codes[:, 0], len(model.scalers)
    chosen = by_class[np.arange(len(codes)) - np.searchsorted(codes, codes) < _ROWS_PER_CLASS]
    rule = replace(model.rule, n_members=n_views, members_per_view=1, agreement=None, pool=None)
    # One fold's network stands for those that are averaged with it.
    members = [replace(own, networks=own.networks[:1]) for own in model.members[:n_views]]  # type: ignore[attr-defined,type-var]
    bare = Model(model.scalers, members, [], model.activation, rule)
    uncertainty, most = 0.0, np.zeros(rule.n_classes)
    for block in chosen.blocks():
        found, truth = bare.predict(block.gather(), ["evidence", "uncertainty"]), block.codes[:, 0]
        uncertainty += found["uncertainty"].sum() / len(chosen)
        np.maximum.at(most, truth, found["evidence"][np.arange(len(block)), truth])

    if uncertainty > _VACUOUS:
        warn(
            f"The uncertainty is still {uncertainty:.2f} on the training rows, so the model has "
            "learnt little. Try more epochs, another learning_rate or a lower kl_weight.",
            ConvergenceWarning,
        )
    if len(dead := np.intersect1d(np.flatnonzero(most < _NO_EVIDENCE), codes)) > 0:
        warn(
            f"The classes {training.target.classes[dead].tolist()} get no evidence on their own "
            "training rows. Try activation='exp' or a lower learning_rate.",
            ConvergenceWarning,
        )
