"""Run the compiled solver on a problem, and take its answer back to the features."""

from typing import Any

import numpy as np
from scipy.linalg import eigvalsh

from .. import _core
from ..linalg import CORE
from ._model import Model, best_gain
from ._problem import Problem
from ._rows import TrainingRows
from ._settings import Settings

# A kernel's joined view has much of what the views add to each other, so less is left to fit.
_KERNEL_ETA = 4.0


def solve(problem: Problem, settings: Settings, rows: TrainingRows | None) -> Model:
    """`rows` are those of the problem. Only class_weight needs them."""
    n_views, n_labels = len(problem.widths), len(problem.label_mean)
    # This is the constant model, which stands if no view or no label varies.
    model = Model(
        label_mean=problem.label_mean.copy(),
        coefs=[np.zeros((2, n_labels, width)) for width in problem.widths],
        intercepts=np.zeros((n_views, 2, n_labels)),
        view_weights=np.zeros(n_views),
        ridges=np.zeros(n_views),
        label_correlation=np.eye(n_labels),
        agreement=np.zeros(n_views),
        overlap=np.zeros((n_views, n_views)),
        fixed_gain=None if settings.gain == "auto" else float(settings.gain),
        joint_gain=None,
        objective_history=np.empty(0),
        converged=True,
        row_scaling=settings.row_scaling,
        needs_direction=np.zeros(n_views, dtype=bool),
        kernel=problem.kernel,
    )
    if problem.views and problem.label_variances[-1] > 1e-24:
        found = run_core(problem, settings)
        _adopt_maps(model, found, problem)
        _adopt_fusion(model, found, problem, settings)
    for i, basis in enumerate(problem.bases):
        model.coefs[i] = np.stack(list(map(basis.to_landmarks, model.coefs[i])))
    if settings.class_weight and rows and not rows.target.is_exclusive:
        model.label_mean += _balancing_shift(model.scores(rows.views), rows)
    return model


def run_core(problem: Problem, settings: Settings) -> dict[str, Any]:
    """csrc/cisf/problem.h explains the result, under Solution."""
    is_joint = settings.objective == "joint"
    options = _core.CISFOptions(
        alpha=settings.alpha,
        beta=_exclusivity_weight(problem, settings),
        gamma=settings.gamma,
        eta=settings.eta * (_KERNEL_ETA if is_joint and problem.kernel else 1),
        kappa=settings.kappa,
        tol=settings.tol,
        max_iter=settings.max_iter,
        common=settings.common,
        individual=settings.individual,
        label_correlation=settings.label_correlation,
        joint=is_joint,
        multipliers=settings.solver == "alm",
    )
    views, variances = list(problem.views.values()), problem.label_variances
    return CORE.solve_cisf(
        views, problem.covariance, problem.labels, variances.sum(), variances[-1], options
    )


def _exclusivity_weight(problem: Problem, settings: Settings) -> float:
    n_views = len(problem.views)
    if settings.beta == "auto":
        return min(0.1, 2 * settings.eta / n_views)
    beta, has_term = float(settings.beta), settings.individual and settings.objective == "separate"
    if not has_term or beta * n_views < 4 * settings.eta:  # no eigenvalue exceeds 1
        return beta
    largest = max(eigvalsh(view.matrix, lower=False)[-1] for view in problem.views.values())
    if beta >= (bound := 4 * settings.eta / (n_views * largest)):
        raise ValueError(
            f"beta={beta} is too large for eta={settings.eta}: the objective may have no minimum. "
            f"On this data beta must be below {bound:.4g}. Lower beta, or raise eta."
        )
    return beta


def _adopt_maps(model: Model, found: dict[str, Any], problem: Problem) -> None:
    model.label_correlation = found["correlation"]
    model.objective_history, model.converged = found["objective"], found["converged"]
    maps = zip(found["common"], found["individual"], strict=True)
    for (i, view), pair in zip(problem.views.items(), maps, strict=True):
        coefs, columns = view.to_features(np.concatenate(pair)), view.columns
        model.coefs[i].reshape(len(coefs), -1)[:, columns.numbers] = coefs
        model.intercepts[i].flat = -np.einsum("ad,d->a", coefs, columns.mean)
        model.ridges[i] = view.ridge
        if model.row_scaling and not model.kernel:
            # The rows' mean squared length is 1 unless some were all zeros.
            model.needs_direction[i] = (columns.mean**2 + columns.variance).sum() > 1 - 1e-9


def _adopt_fusion(
    model: Model, found: dict[str, Any], problem: Problem, settings: Settings
) -> None:
    used, presence = np.array(list(problem.views)), problem.presence
    weights, agreement, overlap = found["weights"], found["agreement"], found["overlap"]
    if presence:
        agreement = agreement / presence.shares.diagonal()
        overlap = presence.overlap_where_shared(overlap)
    if found["joint"]:
        covariance, variance = found["joint"]
        if presence:  # in the other rows, the common scores stand in for the joint ones
            covariance += (1 - presence.complete_share) * (weights @ agreement)
            variance += (1 - presence.complete_share) * (weights @ overlap @ weights)
        if settings.common:
            model.joint_gain = model.fixed_gain or float(best_gain(covariance, variance))
        else:  # the individual maps must then answer for incomplete rows as well
            agreement, overlap = covariance, variance
    model.view_weights[used], model.agreement[used] = weights, agreement
    model.overlap[used[:, None], used] = overlap
    if presence:
        # A view that decides alone should shift the scores by its offset, whatever its gain.
        own_gains = model.fusion(np.eye(len(problem.widths), dtype=bool)[used])[1]
        model.intercepts[used, 0] += presence.label_offsets / own_gains[:, None]


def _balancing_shift(scores: np.ndarray, rows: TrainingRows) -> np.ndarray:
    """What puts 0.5 midway between the mean scores with and without each label.

    A label that the scores say nothing about is left as it is.
    """
    weights = np.stack([rows.labels, rows.known & ~rows.labels]) * rows.counts[:, None]
    with np.errstate(invalid="ignore"):
        on, off = (weights * scores).sum(axis=1) / weights.sum(axis=1)
    return np.where(on - off > 1e-9, 0.5 - (on + off) / 2, 0)
