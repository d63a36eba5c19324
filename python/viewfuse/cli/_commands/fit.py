"""viewfuse fit"""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from ... import save
from ..._common.messages import warn
from ...datasets import Dataset
from ...evaluation import find_groups, make_splits, score
from .._answers import Answers, is_trusted
from .._data import chosen_rows, describe, labelled_rows, labels_of
from .._models import describe_model, output_names
from .._output import check_outputs, prefixed, write_table
from .._plots import check_plots, draw, save_figures
from .._reading import input_files, read, reading_flags
from .._splits_file import row_columns
from .._study import (
    Predictions,
    as_lines,
    classes_of,
    describe_copies,
    describe_scores,
    panel_of,
    positive_class,
)
from .._terminal import Report
from .._training import build_estimator, check_subjects, fit

_HOLDOUT = 0.2


def run(args: Namespace) -> Report:
    check_outputs([args.held_out], input_files(args), args.plots, model=args.output)
    check_plots(args.plots)
    whole = read(args)
    rows, left_out = labelled_rows(whole, chosen_rows(whole, args.rows, "train"))
    data = whole.take(rows)
    check_subjects(data)
    estimator = build_estimator(args, data)
    share = _share_to_hold_out(args, estimator)
    positive = positive_class(args, classes_of(labels_of(data)))
    model = fit(estimator, data)
    model.reading_ = {"flags": reading_flags(args), "fingerprint": model.fingerprint(data.frames)}

    groups = find_groups(data.frames, data.groups)
    scores = getattr(model, "held_out_scores_", None)
    probability = getattr(model, "held_out_probabilities_", None)
    shown = Answers(model, data.frames, data.y)
    if share and (second := _fit_without_some_rows(args, model, data, groups, share)):
        twin, test = second
        held = data.take(test)
        scores = {"rows": len(test), **score(twin, held.frames, held.y)}
        if is_trusted(model):
            shown = Answers(twin, held.frames, held.y)
            probability = pd.DataFrame(shown.scores, test, twin.classes_).reindex(range(len(data)))
    save(model, args.output)

    held_out = None if probability is None else Predictions(labels_of(data), probability, groups)
    report = describe(data, left_out) | describe_copies(data) | describe_model(model)
    report |= {"held_out": scores} | describe_scores(model, held_out, positive)
    if (panel := panel_of(model, positive)) is not None:
        report["panel"] = as_lines(panel, "column")
    if args.held_out and held_out:
        columns = row_columns(whole, rows) + _held_out_columns(model, data, held_out)
        write_table(args.held_out, columns)
    if args.plots:
        figures = draw(
            shown, held_out, positive, "training" if shown.model is model else "held-out"
        )
        report["plots"] = save_figures(args.plots, figures)
    return report | {"model": str(args.output)}


def _share_to_hold_out(args: Namespace, estimator: Any) -> float:
    has_folds = is_trusted(estimator) and estimator.get_params().get("calibration", "cv")
    if has_folds and args.holdout:
        raise ValueError("A calibrated model is scored on its own folds: drop --holdout.")
    share = 0 if has_folds else _HOLDOUT if args.holdout is None else args.holdout
    if args.held_out and not is_trusted(estimator):
        raise ValueError("--held-out needs probabilities, which CISF does not give.")
    if args.held_out and not (has_folds or share):
        raise ValueError("--held-out needs a --holdout above 0, since this model has no folds.")
    return share


def _fit_without_some_rows(
    args: Namespace, model: Any, data: Dataset, groups: Any, share: float
) -> tuple[Any, np.ndarray] | None:
    """A twin, and the rows that it has not seen. Its answers there give `model` its bounds."""
    shares = {"test_share": share, "validation_share": 0}
    try:
        (split,) = make_splits(
            labels_of(data), groups=groups, n_runs=1, random_state=args.seed, **shares
        )
        twin = fit(model, data, split, watch=bool(args.plots))
        if is_trusted(model):
            held = data.take(split.test)
            model.calibrate(held.frames, held.y, groups=held.groups, answered_by=twin)
    except ValueError as error:  # too few rows, which must not cost the model that did fit
        warn(f"No rows are held out. {error}")
        return None
    return twin, split.test


def _held_out_columns(model: Any, data: Dataset, held_out: Predictions) -> list[tuple[str, Any]]:
    names, y = output_names(model), held_out.y
    return [
        *([] if data.groups is None else [("group", data.groups)]),
        *(prefixed("truth", names, y) if model.target_type_ == "labels" else [("truth", y)]),
        *prefixed("score", names, held_out.probability.to_numpy()),
    ]
