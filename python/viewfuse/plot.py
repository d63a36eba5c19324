"""Plots of training, uncertainty and calibration. They need the ``plot`` extra.

Each function takes plain arrays, draws on `ax` (or on a new figure) and returns the Axes.
Names appear as typed: never as mathematics, and never hidden for a leading underscore.
"""

from collections.abc import Iterable, Mapping
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._common.extras import needs_extra
from ._evidential.opinion import Opinion

with needs_extra("plot"):
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator, PercentFormatter

__all__ = [
    "contributions",
    "convergence",
    "error_by_epoch",
    "label_correlation",
    "pairwise_conflict",
    "reliability",
    "risk_coverage",
    "uncertainty_density",
    "view_weights",
]

Names = Iterable[object] | None

_AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
_MAX_TICKS = 70
_MAX_ANNOTATED = 8


def error_by_epoch(
    fused_error: ArrayLike,
    view_error: ArrayLike | None = None,
    *,
    view_names: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """The fused opinion's error rate during training, beside each view's.

    Parameters
    ----------
    fused_error : (n_epochs,)
    view_error : (n_epochs, V), optional
    view_names : (V,), optional
    ax : Axes, optional
    """
    fused = _array(fused_error, "fused_error", 1)
    views = np.empty((len(fused), 0)) if view_error is None else _array(view_error, "view_error", 2)
    if len(views) != len(fused):
        raise ValueError(f"view_error must be {len(fused)} epochs by views, got {views.shape}.")
    names = _names(None if view_error is None else view_names, views.shape[1], "view")
    ax = _axes(ax)
    epochs, marker = np.arange(1, len(fused) + 1), "o" if len(fused) == 1 else ""
    lines = ax.plot(epochs, fused, color="black", linewidth=2.2, marker=marker, zorder=3)
    for i, error in enumerate(views.T):
        dashes = ["-", "--", ":", "-."][i // 10 % 4]  # the colours repeat after ten
        lines += ax.plot(epochs, error, linewidth=1.2, linestyle=dashes, marker=marker)
    ax.set(xlabel="Epoch", ylabel="Error rate", ylim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(ax, lines, ["fused", *names], ncols=ceil(len(lines) / 12), loc="upper right")
    return ax


def uncertainty_density(
    clean: ArrayLike,
    noisy: ArrayLike | Mapping[Any, ArrayLike] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Histograms of uncertainty, on a log axis if it spans more than two decades.

    Parameters
    ----------
    clean : (n_samples,)
    noisy : (n_noisy,), or a dict of such arrays by name, optional
    ax : Axes, optional
    """
    others = noisy if isinstance(noisy, Mapping) else {} if noisy is None else {"noisy": noisy}
    groups = [_array(values, "uncertainty", 1) for values in (clean, *others.values())]
    every = np.concatenate(groups)
    if not np.all((every >= 0) & (every <= 1 + 1e-6)):
        raise ValueError("Uncertainty must lie between 0 and 1.")
    low, high = every.min(where=every > 0, initial=1), every.max()
    log = high > 100 * low
    edges = np.geomspace(low, high, 41) if log else np.histogram_bin_edges(every, 40)
    ax = _axes(ax)
    shapes = []
    for i, values in enumerate(groups):
        share = np.histogram(values.clip(edges[0], edges[-1]), edges)[0] / len(values)
        ax.stairs(share, edges, fill=True, alpha=0.2, color=f"C{i}")
        shapes.append(ax.stairs(share, edges, linewidth=1.5, color=f"C{i}"))
    ax.set(xlabel="Uncertainty", ylabel="Share of samples", xscale="log" if log else "linear")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(ax, shapes, ["clean", *map(str, others)])
    return ax


def reliability(
    correct: ArrayLike, confidence: ArrayLike, *, n_bins: int = 10, ax: Axes | None = None
) -> Axes:
    """Accuracy against confidence, in the bins of `metrics.expected_calibration_error`.

    Parameters
    ----------
    correct : (n_samples,) of bool
        Whether each answer is right.
    confidence : (n_samples,)
        Each answer's probability.
    n_bins : int
    ax : Axes, optional
    """
    right, confidence = _answers(correct, confidence)
    if n_bins < 1 or not np.all((confidence >= 0) & (confidence <= 1 + 1e-6)):
        raise ValueError("n_bins must be positive, and confidence must lie between 0 and 1.")
    bins = np.searchsorted(np.arange(1, n_bins) / n_bins, confidence)
    filled, bins, counts = np.unique(bins, return_inverse=True, return_counts=True)
    ax = _axes(ax)
    bars = ax.bar((filled + 0.5) / n_bins, counts / len(bins), 0.94 / n_bins, color="0.85")
    (ideal,) = ax.plot([0, 1], [0, 1], color="0.4", linestyle="--", linewidth=1)
    means = [np.bincount(bins, values) / counts for values in (confidence, right)]
    (curve,) = ax.plot(*means, marker="o", clip_on=False)
    ax.set(xlabel="Confidence", ylabel="Accuracy", xlim=(0, 1), ylim=(0, 1))
    _legend(ax, [curve, ideal, bars], ["accuracy", "calibrated", "share of samples"])
    return ax


def risk_coverage(correct: ArrayLike, confidence: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """The error rate of accepted answers, as ever less confident ones are accepted.

    Parameters
    ----------
    correct : (n_samples,) of bool
    confidence : (n_samples,)
        Any score that is higher for surer answers. Equal scores are accepted together.
    ax : Axes, optional
    """
    right, confidence = _answers(correct, confidence)
    level = np.unique(-confidence, return_inverse=True)[1]
    accepted = np.bincount(level).cumsum()
    risk = np.bincount(level, 1 - right).cumsum() / accepted
    ax = _axes(ax)
    ax.plot(accepted / len(right), risk, marker="o" if len(risk) < 20 else "", clip_on=False)
    ax.set(xlabel="Answers accepted (coverage)", ylabel="Error rate among them (risk)", xlim=(0, 1))
    ax.set_ylim(0, max(1.05 * ax.dataLim.ymax, 0.01))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def pairwise_conflict(
    conflict: ArrayLike | Opinion[np.ndarray],
    *,
    mask: ArrayLike | None = None,
    view_names: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """A heat map of the mean conflict between each two views.

    Parameters
    ----------
    conflict : Opinion, or its (n_samples, V, V) `pairwise_conflict`, or (V, V)
        An estimator's opinion brings the views' names. Its views without evidence count as missing.
    mask : (n_samples, V) of bool, optional
        True where a view is present. A pair's mean is over the samples that have both views.
    view_names : (V,), optional
    ax : Axes, optional
    """
    if isinstance(conflict, Opinion):
        mask = conflict.view_uncertainty < 1 if mask is None else mask
        view_names = getattr(conflict, "view_names", None) if view_names is None else view_names
        conflict = conflict.pairwise_conflict
    stack = _array([conflict] if np.ndim(conflict) == 2 else conflict, "conflict", 3)
    present = np.ones(stack.shape[:2], bool) if mask is None else np.asarray(mask, bool)
    if stack.shape[1] != stack.shape[2] or present.shape != stack.shape[:2]:
        raise ValueError(f"Expected (N, V, V) and (N, V), got {stack.shape} and {present.shape}.")
    both = present[:, :, None] & present[:, None, :]
    mean = np.ma.masked_array(stack, ~both).mean(axis=0).filled(np.nan)
    names = _names(view_names, len(mean), "view")
    return _heat_map(ax, mean, names, "Mean conflict (bits)", signed=False)


def contributions(
    shares: ArrayLike, *, names: Names = None, top: int = 15, ax: Axes | None = None
) -> Axes:
    """Bars for the views or columns that moved the answers most.

    One row is shown with its signs. Of several rows, the bars give the mean size.

    Parameters
    ----------
    shares : (n_samples, n), or (n,) for one row
        The `views` or `features` of a model's `explain`, or one of their rows.
    names : (n,), optional
        By default, those that a DataFrame or a Series brings.
    top : int
        The most bars to show.
    ax : Axes, optional
    """
    if top < 1:
        raise ValueError(f"top must be at least 1, got {top!r}.")
    if names is None and hasattr(shares, "axes"):
        names = shares.axes[-1]
    rows = _array(np.atleast_2d(shares), "shares", 2)
    values = rows[0] if len(rows) == 1 else np.abs(rows).mean(axis=0)
    labels, order = (
        _names(names, len(values), "column"),
        np.argsort(-np.abs(values), kind="stable")[:top],
    )
    ax = _axes(ax, (6.4, max(2.4, 0.8 + 0.3 * len(order))))
    bars = ax.barh(
        range(len(order)),
        values[order],
        height=0.7,
        color=["C3" if v < 0 else "C0" for v in values[order]],
    )
    ax.bar_label(bars, fmt="%.2f", padding=3)
    ax.axvline(0, color="0.4", linewidth=1)
    ax.set_yticks(range(len(order)), [labels[j] for j in order], **_AS_TYPED)
    what = "Change in the log odds" if len(rows) == 1 else "Mean size of the change in the log odds"
    ax.set(xlabel=what, ylim=(len(order) - 0.5, -0.5), xmargin=0.15)
    return ax


def convergence(objective: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """CISF's objective after each sweep of its solver.

    Parameters
    ----------
    objective : (n_sweeps,)
    ax : Axes, optional
    """
    values = _array(objective, "objective", 1)
    ax = _axes(ax)
    ax.plot(np.arange(1, len(values) + 1), values, marker="o" if len(values) <= 50 else "")
    ax.set(xlabel="Sweep", ylabel="Objective")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
    return ax


def view_weights(weights: ArrayLike, *, view_names: Names = None, ax: Axes | None = None) -> Axes:
    """A bar for each view's weight in CISF.

    Parameters
    ----------
    weights : (V,)
    view_names : (V,), optional
    ax : Axes, optional
    """
    values = _array(weights, "weights", 1)
    names = _names(view_names, len(values), "view")
    ax = _axes(ax, (6.4, max(2.4, 0.8 + 0.3 * len(values))))
    ax.bar_label(ax.barh(range(len(values)), values, height=0.7), fmt="%.3f", padding=3)
    ax.set_yticks(range(len(values)), names, **_AS_TYPED)
    ax.set(xlabel="Weight", ylim=(len(values) - 0.5, -0.5), xmargin=0.15)
    return ax


def label_correlation(
    correlation: ArrayLike, *, label_names: Names = None, ax: Axes | None = None
) -> Axes:
    """A heat map of CISF's label correlation, without the diagonal, which would drown the rest.

    Parameters
    ----------
    correlation : (n_labels, n_labels)
    label_names : (n_labels,), optional
        With more than 70, evenly spaced ones are shown.
    ax : Axes, optional
    """
    matrix = _array(correlation, "correlation", 2)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"correlation must be square, got shape {matrix.shape}.")
    names = _names(label_names, len(matrix), "label")
    return _heat_map(ax, matrix, names, "Label correlation", signed=True)


def _array(values: Any, name: str, ndim: int) -> np.ndarray:
    array = np.asarray(values, dtype=float)
    if array.ndim != ndim or not array.size:
        raise ValueError(f"{name} must be {ndim}-D and not empty, got shape {array.shape}.")
    return array


def _answers(correct: ArrayLike, confidence: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    right, score = _array(correct, "correct", 1), _array(confidence, "confidence", 1)
    if len(right) != len(score) or not np.isin(right, (0, 1)).all() or np.isnan(score).any():
        raise ValueError("Each answer needs True or False in correct, and a number in confidence.")
    return right, score


def _names(names: Names, count: int, kind: str) -> list[str]:
    text = [f"{kind}{i}" for i in range(count)] if names is None else list(map(str, names))
    if len(text) != count:
        raise ValueError(f"{kind}_names has {len(text)} names, but there are {count} {kind}s.")
    return text


def _axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    return pyplot.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def _legend(ax: Axes, handles: list[Any], names: list[str], **options: Any) -> None:
    # The names go in afterwards, because a legend drops those that start with an underscore.
    legend = ax.legend(handles, ["-"] * len(names), fontsize="small", **options)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **_AS_TYPED)


def _heat_map(
    ax: Axes | None, matrix: np.ndarray, names: list[str], title: str, *, signed: bool
) -> Axes:
    size = len(matrix)
    shown = np.ma.masked_array(matrix, np.eye(size, dtype=bool) | ~np.isfinite(matrix))
    top = np.abs(shown.filled(0)).max() or 1.0
    side = np.clip(0.13 * size, 4, 9) + 0.06 * min(max(map(len, names)), 60)
    ax = _axes(ax, (side + 1.4, side))
    colours = pyplot.get_cmap("RdBu_r" if signed else "Reds").with_extremes(bad="0.85")
    image = ax.imshow(
        shown, colours, vmin=-top * signed, vmax=top, interpolation="nearest", aspect="auto"
    )
    ax.figure.colorbar(image, ax=ax, label=title, shrink=0.8)

    points = 72 * min(ax.bbox.size) / ax.figure.dpi
    step = ceil(size / np.clip(points // 7, 1, _MAX_TICKS))
    style = {"fontsize": min(10, 0.85 * points * step / size), **_AS_TYPED}
    ax.set_xticks(range(0, size, step), names[::step], rotation=90, **style)
    ax.set_yticks(range(0, size, step), names[::step], **style)
    if size <= _MAX_ANNOTATED:
        for (row, column), value in np.ma.ndenumerate(shown):
            colour = "white" if abs(value) > 0.6 * top else "black"
            ax.text(column, row, f"{value:.2g}", color=colour, ha="center", va="center", size=7)
    return ax
