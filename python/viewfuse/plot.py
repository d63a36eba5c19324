"""Plots of a study's results, of uncertainty and of training. They need the ``plot`` extra.

Each function takes arrays or tables, draws on `ax` (or on a new figure) and returns the Axes.
Names appear as typed: never as mathematics, and never hidden for a leading underscore.
"""

import re
from collections.abc import Iterable, Mapping
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn import metrics

from ._common.extras import needs_extra
from ._evidential.opinion import Opinion
from ._scores import Probabilities

with needs_extra("plot"):
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator, PercentFormatter

__all__ = [
    "contributions",
    "convergence",
    "error_by_epoch",
    "label_correlation",
    "observed_risk",
    "pairwise_conflict",
    "panel",
    "reliability",
    "risk_coverage",
    "roc_curve",
    "uncertainty_density",
    "view_weights",
    "view_worth",
]

Names = Iterable[object] | None

_AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
_MAX_TICKS = 70
_MAX_ANNOTATED = 8
_LONGEST_NAME = 48
_NO_GLYPH = re.compile("[\0-\t\v-\x1f\x7f-\x9f\ud800-\udfff]")
_DIAGONAL: dict[str, Any] = {"color": "0.4", "linestyle": "--", "linewidth": 1}
_ABOVE: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "frameon": False}
_SQUARE = (4.8, 4.6)


def roc_curve(
    y: ArrayLike, probability: ArrayLike, *, positive: Any = None, ax: Axes | None = None
) -> Axes:
    """The ROC curve of the positive class or, with more than two classes, of each against the rest.

    Parameters
    ----------
    y, probability, positive
        As in `evaluation.score_table`.
    ax : Axes, optional
    """
    given = Probabilities.read(y, probability, positive)
    ax, lines, names = _axes(ax, _SQUARE), list[Any](), []
    ax.plot([0, 1], [0, 1], **_DIAGONAL)
    for k in given.positives:
        false, true, _ = metrics.roc_curve(given.target == k, given.values[:, k])
        lines += ax.plot(false, true, clip_on=False, **_style(len(lines)))
        names.append(f"{_shown(given.classes[k])} (AUROC {metrics.auc(false, true):.2f})")
    ax.set(xlabel="1 - specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1))
    _class_legend(ax, lines, names, "lower right")
    return ax


def observed_risk(
    y: ArrayLike,
    probability: ArrayLike,
    *,
    positive: Any = None,
    n_bins: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The observed share of a class against its predicted probability, in bins of equal size.

    With two classes, bars give 95% intervals, which take the rows to be independent. With more,
    each class has a curve.

    Parameters
    ----------
    y, probability, positive
        As in `evaluation.score_table`.
    n_bins : int, optional
        By default, one for every 25 rows, and from 3 to 10.
    ax : Axes, optional
    """
    given = Probabilities.read(y, probability, positive)
    n_bins = int(np.clip(len(given.rows) // 25, 3, 10)) if n_bins is None else n_bins
    if n_bins < 1:
        raise ValueError(f"n_bins must be at least 1, got {n_bins!r}.")
    ax, lines = _axes(ax, _SQUARE), list[Any]()
    ax.plot([0, 1], [0, 1], **_DIAGONAL)
    for k in given.positives:
        risk = given.values[:, k]
        edges = np.quantile(risk, np.arange(1, n_bins) / n_bins)
        _, bins, sizes = np.unique(
            edges.searchsorted(risk), return_inverse=True, return_counts=True
        )
        predicted, cases = np.bincount(bins, risk) / sizes, np.bincount(bins, given.target == k)
        lines += ax.plot(predicted, cases / sizes, marker="o", clip_on=False, **_style(len(lines)))
        if len(given.positives) == 1:  # Jeffreys' intervals
            ends = special.betaincinv(cases + 0.5, sizes - cases + 0.5, [[0.025], [0.975]])
            ax.vlines(predicted, *ends, color=lines[0].get_color(), linewidth=1)
    ax.set(xlabel="Predicted probability", ylabel="Observed share", xlim=(0, 1), ylim=(0, 1))
    _class_legend(ax, lines, [_shown(given.classes[k]) for k in given.positives], "upper left")
    return ax


def panel(table: Any, *, top: int = 40, ax: Axes | None = None) -> Axes:
    """A bar for how often each column of a panel was chosen, coloured by view, with its direction.

    Parameters
    ----------
    table : DataFrame
        A model's `panel_`.
    top : int
        The most bars to show.
    ax : Axes, optional
    """
    _check_table(table, ["view", "frequency", "direction"], "a model's panel_")
    if top < 1:
        raise ValueError(f"top must be at least 1, got {top!r}.")
    shown = table.sort_values("frequency", ascending=False, kind="stable").head(top)
    codes, views = shown["view"].factorize()
    ax = _row_axes(ax, list(map(_shown, shown.index)))
    bars = ax.barh(range(len(shown)), shown["frequency"], 0.7, color=[f"C{i}" for i in codes])
    directions = [
        {1: "+", -1: "\N{MINUS SIGN}", 0: ""}.get(d, d) for d in shown["direction"].fillna(0)
    ]
    ax.bar_label(bars, list(map(_shown, directions)), padding=3, fontsize="small", **_AS_TYPED)
    ax.set(xlabel="Share of half-samples that chose the column", xlim=(0, 1))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.spines[["top", "right"]].set_visible(False)
    firsts = [bars[i] for i in np.unique(codes, return_index=True)[1]]
    _legend(ax, firsts, list(map(_shown, views)), ncols=3, **_ABOVE)
    return ax


def view_worth(table: Any, *, ax: Axes | None = None) -> Axes:
    """Each view's gain in AUROC with its interval, and its AUROC alone.

    Parameters
    ----------
    table : DataFrame
        From `evaluation.view_worth`.
    ax : Axes, optional
    """
    _check_table(table, ["alone", "gain", "low", "high"], "the result of evaluation.view_worth")
    ax, places = _row_axes(ax, list(map(_shown, table.index))), np.arange(len(table))
    ax.axvline(0, **_DIAGONAL)
    ax.hlines(places, table["low"], table["high"], linewidth=2)
    ax.plot(table["gain"], places, "o")
    baseline = table.index[table["gain"].isna()]
    over = "all the other views"
    if len(baseline) == 1:
        over = _shown(baseline[0])
        ax.text(0, table.index.get_loc(baseline[0]), "  baseline", va="center", color="0.4")
    ax.set_xlabel(f"Gain in AUROC over {over}, with its 95% interval", **_AS_TYPED)
    alone = ax.secondary_yaxis("right")
    alone.set_yticks(places, [f"{value:.2f}" for value in table["alone"]])
    alone.set_ylabel("AUROC alone")
    return ax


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
        lines += ax.plot(epochs, error, linewidth=1.2, marker=marker, **_style(i))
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
    _legend(ax, shapes, ["clean", *map(_shown, others)])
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
    (ideal,) = ax.plot([0, 1], [0, 1], **_DIAGONAL)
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
    labels = _names(names, len(values), "column")
    order = np.argsort(-np.abs(values), kind="stable")[:top]
    ax, colours = _row_axes(ax, [labels[j] for j in order]), np.where(values < 0, "C3", "C0")
    bars = ax.barh(range(len(order)), values[order], height=0.7, color=colours[order].tolist())
    ax.bar_label(bars, fmt="%.2f", padding=3)
    ax.axvline(0, color="0.4", linewidth=1)
    what = "Change in the log odds" if len(rows) == 1 else "Mean size of the change in the log odds"
    ax.set(xlabel=what, xmargin=0.15)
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
    ax = _row_axes(ax, _names(view_names, len(values), "view"))
    ax.bar_label(ax.barh(range(len(values)), values, height=0.7), fmt="%.3f", padding=3)
    ax.set(xlabel="Weight", xmargin=0.15)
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


def _check_table(table: Any, columns: list[str], source: str) -> None:
    if not set(getattr(table, "columns", ())) >= set(columns) or not len(table):
        raise ValueError(f"table must be {source}, with the columns {', '.join(columns)}.")


def _shown(name: object) -> str:
    """With control characters spelt out, and without the middle of a name that would not fit."""
    text, half = _NO_GLYPH.sub(lambda found: ascii(found[0])[1:-1], str(name)), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 9]}…{text[-half - 8 :]}"


def _style(i: int) -> dict[str, Any]:
    """Of the i-th line. The colours repeat after ten."""
    return {"color": f"C{i}", "linestyle": ["-", "--", ":", "-."][i // 10 % 4]}


def _names(names: Names, count: int, kind: str) -> list[str]:
    text = [f"{kind}{i}" for i in range(count)] if names is None else list(map(_shown, names))
    if len(text) != count:
        raise ValueError(f"{kind}_names has {len(text)} names, but there are {count} {kind}s.")
    return text


def _axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    return pyplot.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def _row_axes(ax: Axes | None, names: list[str]) -> Axes:
    """With a named row for each bar, from the top down."""
    width = max(6.4, 4.8 + 0.085 * max(map(len, names)))
    ax = _axes(ax, (width, max(2.4, 0.9 + 0.3 * len(names))))
    ax.set_yticks(range(len(names)), names, **_AS_TYPED)
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax


def _class_legend(ax: Axes, lines: list[Any], names: list[str], corner: str) -> None:
    """More than a dozen classes would hide their curves, and could not be told apart."""
    if len(lines) <= 12:
        _legend(ax, lines, names, loc=corner, title="Class", title_fontsize="small")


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
