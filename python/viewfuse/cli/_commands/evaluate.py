"""viewfuse evaluate"""

from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd

from ... import is_model_file
from ..._common.messages import warn
from ...evaluation import find_groups, score
from .._answers import (
    Answers,
    accepted_rows,
    check_trust_flags,
    decisions,
    is_multilabel,
    prediction_sets,
)
from .._data import labels_of, take_labelled, was_fitted_on
from .._models import describe_absent_columns, describe_model, open_model
from .._output import check_outputs, write_table
from .._plots import check_plots, draw, save_figures
from .._protocol import run_protocol
from .._reading import input_files, read_for_model
from .._study import Predictions, describe_cohort, describe_copies, describe_scores, positive_class
from .._terminal import Report
from .._training import repeated_ids

_FITTING_FLAGS = (
    *("method", "preset", "search", "settings", "panel", "categorical", "text"),
    *("runs", "splits", "save_splits", "baseline", "view_worth"),
)


def run(args: Namespace) -> Report:
    check_outputs([args.output, args.save_splits], [*input_files(args), args.splits], args.plots)
    check_plots(args.plots)
    if is_model_file(input_files(args)[0]):
        report = _score_saved_model(args.files.pop(0), args)
    else:
        report = run_protocol(args)
    runs = report["runs"]
    if args.output:
        write_table(args.output, [(key, np.array([run[key] for run in runs])) for key in runs[0]])
    if len(runs) == 1 and not args.json:  # the table would only repeat the scores
        del report["runs"]
    return report


def _score_saved_model(path: Path, args: Namespace) -> Report:
    if not args.files:
        raise ValueError(f"Name the data files on which to score {path}, after it.")
    for name in _FITTING_FLAGS:
        if getattr(args, name):
            flag = "--set" if name == "settings" else f"--{name.replace('_', '-')}"
            raise ValueError(f"{flag} is for fitting, and {path} is fitted already.")
    model = open_model(path, args)
    check_trust_flags(args, model)
    positive = positive_class(args, None if is_multilabel(model) else model.classes_)
    whole = read_for_model(args, model, with_labels=True)
    data, report = take_labelled(whole, args.rows, "test")
    answers = Answers(model, data.frames, labels_of(data))
    scores = score(model, answers.X, answers.y)
    if was_fitted_on(model, whole, data):
        warn(
            "The model was fitted on these rows, so the scores flatter it. For a fair score, "
            "give new rows, or run evaluate without the model."
        )
    report |= describe_copies(data) | describe_absent_columns(model, answers.X)
    report |= describe_model(model)

    accepted, kind = accepted_rows(args, answers)
    if accepted is not None:
        wrong = ~decisions(model, answers.truth, answers.scores)[0][accepted]
        scores["accepted"] = float(accepted.mean())
        scores["error_of_accepted"] = float(wrong.mean()) if len(wrong) else np.nan
    if (sets := prediction_sets(args, answers)) is not None:
        scores["set_coverage"] = answers.coverage(sets)
        scores["set_size"] = float(sets.sum(axis=1).mean())
    held_out = None
    if answers.opinion:
        probability = pd.DataFrame(answers.scores, columns=model.classes_)
        subjects = data.groups if data.groups is not None else repeated_ids(data)
        held_out = Predictions(answers.y, probability, find_groups(answers.X, subjects))
    return {
        **report,
        **kind,
        "view_accuracy": answers.view_accuracy(),
        **describe_cohort(answers),
        "runs": [{"run": 0, **scores}],
        "scores": scores,
        **describe_scores(model, held_out, positive),
        "plots": args.plots and save_figures(args.plots, draw(answers, held_out, positive, "new")),
    }
