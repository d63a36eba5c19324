"""The figures of --plots. Each function that draws gives pairs of a file's name and its Axes."""

import os
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

import viewfuse

from .._common.replace import replacing
from ..datasets import add_noise
from ._answers import Answers, decisions, is_multilabel, is_trusted, truth_of
from ._models import output_names
from ._study import Predictions, panel_of

Figures = Iterator[tuple[str, Any]]

_NOISE_INTENSITIES = (0.5, 2.0)


def check_plots(folder: Path | None) -> None:
    """Fail before the fit if matplotlib is absent or the folder cannot be written."""
    if folder is None:
        return
    import_module("viewfuse.plot")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ValueError(f"Cannot write plots: {nearest} is not a folder that allows writing.")


def save_figures(folder: Path, figures: Iterable[tuple[str, Any]]) -> list[str]:
    """Write each figure, and return the files' paths."""
    from matplotlib import pyplot

    folder.mkdir(parents=True, exist_ok=True)
    written = []
    for name, ax in figures:
        pyplot.close(ax.figure)  # it is only to be saved, never shown
        with replacing(path := folder / f"{name}.png") as file:
            ax.figure.savefig(file, format="png", dpi=150)
        written.append(str(path))
    return written


def draw(answers: Answers, held_out: Predictions | None, positive: Any, rows: str) -> Figures:
    """How a model trained, its opinions on `rows`, and how good the held-out answers are."""
    if not is_trusted(model := answers.model):
        yield from _cisf(model)
        return
    yield "error_by_epoch", _errors(model)
    if (panel := panel_of(model, positive)) is not None:
        yield "panel", viewfuse.plot.panel(panel)
    for name, ax in _opinions(answers):
        ax.set_title(f"On {rows} rows")
        yield name, ax
    if held_out is not None:
        yield from _held_out(model, held_out, positive)


def _errors(model: Any) -> Any:
    history = model.history_
    rows, key = ("held-out", "validation_") if "validation_error" in history else ("training", "")
    errors = history[f"{key}error"], history[f"{key}view_error"]
    ax = viewfuse.plot.error_by_epoch(*errors, view_names=model.view_names_)
    ax.set_ylabel(f"Error rate on {rows} rows")
    return ax


def _held_out(model: Any, held_out: Predictions, positive: Any) -> Figures:
    plot, is_answered = viewfuse.plot, held_out.probability.notna().any(axis=1).to_numpy()
    probability = held_out.probability.to_numpy()[is_answered]
    truth = truth_of(held_out.y[is_answered], held_out.probability.columns.to_numpy())
    answers = decisions(model, truth, probability)
    yield "reliability", plot.reliability(*answers)
    yield "risk_coverage", plot.risk_coverage(*answers)
    if not is_multilabel(model) and truth.any(axis=1).all() and truth.any(axis=0).sum() > 1:
        y, table = held_out.y, held_out.probability
        yield "roc_curve", plot.roc_curve(y, table, positive=positive)
        yield "observed_risk", plot.observed_risk(y, table, positive=positive)


def _opinions(answers: Answers) -> Figures:
    plot, model, opinion = viewfuse.plot, answers.model, answers.opinion
    noisy = {
        f"noise of {intensity:g} deviations": model.predict_opinion(X).uncertainty.ravel()
        for intensity in _NOISE_INTENSITIES
        if (X := _with_noise(model, answers.X, intensity))
    }
    yield "uncertainty_density", plot.uncertainty_density(opinion.uncertainty.ravel(), noisy)
    if len(model.view_names_) > 1:
        conflict, mask = opinion.pairwise_conflict, opinion.view_uncertainty < 1
        if is_multilabel(model):
            conflict, mask = conflict.mean(axis=1), mask.any(axis=1)
        ax = plot.pairwise_conflict(conflict, mask=mask, view_names=model.view_names_)
        yield "pairwise_conflict", ax


def _with_noise(model: Any, X: dict[str, Any], intensity: float) -> dict[str, Any] | None:
    """With noise in the measurements of every second dense view that has some."""
    frames = {name: view for name, view in X.items() if isinstance(view, pd.DataFrame)}
    numbers = {
        name: view.select_dtypes("number").drop(columns=model.non_numeric_columns_, errors="ignore")
        for name, view in frames.items()
    }
    changed = {}
    for name in [name for name, view in numbers.items() if view.shape[1]][::2]:
        (noisy,), _ = add_noise([numbers[name]], view=0, intensity=intensity, random_state=0)
        changed[name] = frames[name].copy()
        changed[name][numbers[name].columns] = noisy
    return X | changed if changed else None


def _cisf(model: Any) -> Figures:
    plot, names = viewfuse.plot, model.view_names_
    if model.n_iter_:
        yield "convergence", plot.convergence(model.objective_history_)
    joined = ["all views joined"] * (len(model.view_weights_) - len(names))
    yield "view_weights", plot.view_weights(model.view_weights_, view_names=names + joined)
    if len(model.label_correlation_) > 1:
        ax = plot.label_correlation(model.label_correlation_, label_names=output_names(model))
        yield "label_correlation", ax
