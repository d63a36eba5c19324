"""Run the compiled solver on a whitened problem, and take its answer back to the features."""

import numpy as np

from .. import _core
from ._model import Model
from ._problem import Problem
from ._settings import Settings


def solve(problem: Problem, settings: Settings) -> Model:
    n_views, n_labels, nystroem = len(problem.widths), len(problem.labels.mean), problem.nystroem
    widths = [basis.n_landmarks for basis in nystroem.bases] if nystroem else problem.widths
    # This is the constant model, which stands if no view or no label varies.
    model = Model(
        label_mean=problem.labels.mean.copy(),
        coefs=[np.zeros((2, n_labels, width)) for width in widths],
        intercepts=np.zeros((n_views, 2, n_labels)),
        view_weights=np.zeros(n_views),
        ridges=np.zeros(n_views),
        label_correlation=np.eye(n_labels),
        agreement=np.zeros(n_views),
        overlap=np.zeros((n_views, n_views)),
        fixed_gain=None if settings.gain == "auto" else float(settings.gain),
        objective_history=np.empty(0),
        converged=True,
        row_scaling=settings.row_scaling,
        kernel=nystroem.kernel if nystroem else None,
    )
    if not problem.views or problem.labels.top_variance <= 0:
        return model

    common, individual, correlation, weights, history, converged, agreement, overlap = _run_core(
        problem, settings
    )
    used = list(problem.views)
    model.label_correlation, model.objective_history = correlation, history
    model.converged = converged
    shares = np.ones(len(used))  # of the rows that have each view
    if problem.presence:
        shares = problem.presence.shares.diagonal()
        agreement, overlap = agreement / shares, problem.presence.overlap_where_shared(overlap)
    model.view_weights[used], model.agreement[used] = weights, agreement
    model.overlap[np.ix_(used, used)] = overlap
    for (i, view), share, *maps in zip(
        problem.views.items(), shares, common, individual, strict=True
    ):
        coefs = view.to_features(np.vstack(maps) / np.sqrt(share))
        model.intercepts[i] = -np.einsum("ad,d->a", coefs, view.mean).reshape(2, n_labels)
        if nystroem:
            coefs = nystroem.bases[i].to_landmarks(coefs)
        model.coefs[i] = np.ascontiguousarray(coefs).reshape(2, n_labels, -1)
        model.ridges[i] = view.ridge
    if problem.presence:
        # A view that decides alone should shift the scores by its offset, whatever its gain.
        own_gains = model.fusion(np.eye(n_views, dtype=bool)[used])[1]
        model.intercepts[used, 0] += problem.presence.label_offsets / own_gains[:, None]
    if problem.balances_labels:
        parts = zip(problem.views.values(), common, individual, weights / shares, strict=True)
        covariance = np.sum([w * np.sum((b + e) * v.target, axis=1) for v, b, e, w in parts], 0)
        model.label_mean = _balanced_baseline(model.label_mean, model.gain * covariance)
    return model


def _balanced_baseline(frequency: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The baseline that puts 0.5 midway between the mean scores with and without each label.

    Those lie c / p above and c / (1 - p) below the baseline, where p is the label's frequency and c
    its covariance with its score. A label that the scores say nothing about is left as it is.
    """
    variance = frequency * (1 - frequency)
    learnt = (variance > 1e-12) & (covariance > 1e-9 * variance)
    midpoint = covariance * (0.5 - frequency) / np.where(learnt, variance, 1)
    return np.where(learnt, 0.5 - midpoint, frequency)


def _run_core(problem: Problem, settings: Settings) -> tuple:
    views, multipliers = problem.views.values(), settings.solver == "alm"
    options = _core.CISFOptions(
        alpha=settings.alpha,
        beta=_exclusivity_weight(problem, settings),
        gamma=settings.gamma,
        eta=settings.eta,
        kappa=settings.kappa,
        tol=settings.tol,
        max_iter=settings.max_iter,
        common=settings.common,
        individual=settings.individual,
        label_correlation=settings.label_correlation,
        multipliers=multipliers,
    )
    return _core.solve_cisf(
        [view.target for view in views],
        [view.variance for view in views],
        [view.ridge for view in views],
        problem.cross,
        problem.samples_or_factor if multipliers else problem.samples,
        problem.labels.total_variance,
        problem.labels.top_variance,
        options,
    )


def _exclusivity_weight(problem: Problem, settings: Settings) -> float:
    n_views = len(problem.views)
    if settings.beta == "auto":
        return min(0.1, 2 * settings.eta / n_views)
    beta = float(settings.beta)
    if not settings.individual or beta * n_views < 4 * settings.eta:  # no eigenvalue exceeds 1
        return beta
    bound = 4 * settings.eta / (n_views * max(v.top_eigenvalue() for v in problem.views.values()))
    if beta >= bound:
        raise ValueError(
            f"beta={beta} is too large for eta={settings.eta}: the objective may have no minimum. "
            f"On this data beta must be below {bound:.4g}. Lower beta, or raise eta."
        )
    return beta
