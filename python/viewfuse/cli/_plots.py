"""The figures of --plots."""

import os
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import viewfuse

from .._data.views import Views
from .._model_file import replacing
from ..datasets import add_noise
from ..evaluation._answers import Answers, is_multilabel, is_trusted
from ._terminal import printable

_NOISE_INTENSITIES = (0.5, 2.0)
_MOST_NOISY_ROWS = 2000  # noise makes a sparse view dense


def check_plots(folder: Path | None) -> None:
    """Fail before the fit if matplotlib is absent or the folder cannot be written."""
    if folder is None:
        return
    import_module("viewfuse.plot")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ValueError(f"Cannot write plots: {nearest} is not a folder that allows writing.")


def write_plots(folder: Path, model: Any, answers: Answers | None) -> list[str]:
    """Plot how a model trained and, given some, its answers on rows that it has not seen."""
    view_names = list(map(printable, model.view_names_))
    if is_trusted(model):
        figures = _trusted_figures(model, view_names, answers)
    else:
        figures = _cisf_figures(model, view_names)
    return save_figures(folder, figures)


def save_figures(folder: Path, figures: Iterable[tuple[str, Any]]) -> list[str]:
    """Write each named Axes' figure, and return the files' paths."""
    from matplotlib import pyplot

    folder.mkdir(parents=True, exist_ok=True)
    written = []
    for name, ax in figures:
        pyplot.close(ax.figure)  # it is only to be saved, never shown
        with replacing(path := folder / f"{name}.png") as file:
            ax.figure.savefig(file, format="png", dpi=150)
        written.append(str(path))
    return written


def _trusted_figures(
    model: Any, view_names: list[str], answers: Answers | None
) -> Iterator[tuple[str, Any]]:
    plot, history = viewfuse.plot, model.history_
    rows, key = ("held-out", "validation_") if "validation_error" in history else ("training", "")
    errors = history[f"{key}error"], history[f"{key}view_error"]
    ax = plot.error_by_epoch(*errors, view_names=view_names)
    ax.set_ylabel(f"Error rate on {rows} rows")
    yield "error_by_epoch", ax
    if answers is None or answers.opinion is None:
        return
    yield "reliability", plot.reliability(answers.correct, answers.confidence)
    yield "risk_coverage", plot.risk_coverage(answers.correct, answers.confidence)
    noisy = {
        f"noise of {intensity:g} deviations": _noisy_uncertainty(model, answers.views, intensity)
        for intensity in _NOISE_INTENSITIES
    }
    clean = answers.opinion.uncertainty.ravel()
    yield "uncertainty_density", plot.uncertainty_density(clean, noisy)
    if len(view_names) > 1:
        conflict, mask = answers.opinion.pairwise_conflict, answers.views.present
        conflict = conflict.mean(axis=1) if is_multilabel(model) else conflict
        ax = plot.pairwise_conflict(conflict, mask=mask, view_names=view_names)
        yield "pairwise_conflict", ax


def _noisy_uncertainty(model: Any, views: Views, intensity: float) -> np.ndarray:
    """With noise in every second view, of rows spread evenly over the data."""
    sample = views[:: -(-views.n_rows // _MOST_NOISY_ROWS)].with_nan_rows()
    hit = list(range(0, len(sample), 2))
    noisy = add_noise(sample, view=hit, intensity=intensity, random_state=0)[0]
    return model.predict_opinion(Views.of(noisy, [None] * len(noisy))).uncertainty.ravel()


def _cisf_figures(model: Any, view_names: list[str]) -> Iterator[tuple[str, Any]]:
    plot = viewfuse.plot
    if model.n_iter_:
        yield "convergence", plot.convergence(model.objective_history_)
    joined = ["all views joined"] * (len(model.view_weights_) - len(view_names))
    yield "view_weights", plot.view_weights(model.view_weights_, view_names=view_names + joined)
    if len(model.label_correlation_) > 1:
        names = model.label_names_ if is_multilabel(model) else model.classes_.tolist()
        names = names and [printable(str(name)) for name in names]
        ax = plot.label_correlation(model.label_correlation_, label_names=names)
        yield "label_correlation", ax
