"""The parts of a report that go into a paper."""

from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._common.messages import listing, warn
from ..datasets import Dataset
from ..evaluation import find_groups, score_table
from ._answers import Answers, is_multilabel
from ._terminal import Report

VIEW_STATES = ("ok", "missing", "incomplete", "stuck", "far", "conflict")
_LOW_TYPICALITY = 0.05


class Predictions(NamedTuple):
    """Answers on rows that the answering model was not fitted on."""

    y: np.ndarray
    probability: pd.DataFrame  # a column for each of the model's `classes_`; NaN if unanswered
    groups: np.ndarray | None


def positive_class(args: Namespace, classes: np.ndarray | None) -> Any:
    """The one that --positive names, or else the second. None unless there are two classes."""
    by_name = {} if classes is None else {str(name): name for name in classes.tolist()}
    if args.positive is not None and (len(by_name) != 2 or args.positive not in by_name):
        raise ValueError(
            f"--positive must name one of exactly two classes, but the classes are "
            f"{listing(by_name) or 'label sets'}."
        )
    return by_name.get(args.positive, [*by_name.values()][1]) if len(by_name) == 2 else None


def classes_of(y: np.ndarray) -> np.ndarray | None:
    return np.unique(y) if y.ndim == 1 else None


def describe_scores(model: Any, held_out: Predictions | None, positive: Any) -> Report:
    if held_out is None or is_multilabel(model):
        return {}
    y, probability, groups = held_out
    try:
        table = score_table(y, probability, groups=groups, positive=positive)
    except ValueError as error:  # which must not cost the model, or the other scores
        warn(f"There is no table of scores. {error}")
        return {}
    return {"positive_class": positive, "score_table": as_lines(table, "score")}


def describe_copies(data: Dataset) -> Report:
    copies = find_groups(data.frames)
    return {"copies": None if copies is None else len(copies) - int(copies.max()) - 1}


def describe_cohort(answers: Answers) -> Report:
    """How far new rows are like the training rows."""
    model, report = answers.model, dict[str, Any]()
    if getattr(model, "held_out_scores_", None):
        report["view_states"] = [
            {"view": view, **{state: float((states == state).mean()) for state in VIEW_STATES}}
            for view, states in model.check_views(answers.X).items()
        ]
    if getattr(model, "has_typicality_", False):
        share = float(np.mean(model.typicality(answers.X) <= _LOW_TYPICALITY))
        report["low_typicality"] = {"share": share, "expected": _LOW_TYPICALITY}
    return report


def panel_of(model: Any, positive: Any) -> pd.DataFrame | None:
    """With two classes, a direction of +1 points to the positive one."""
    panel = getattr(model, "panel_", None)
    if panel is None or positive is None or positive == model.classes_[1]:
        return panel
    return panel.assign(direction=-panel["direction"])


def as_lines(table: pd.DataFrame, index_name: str) -> list[Report]:
    return table.rename_axis(index_name).reset_index().to_dict("records")
