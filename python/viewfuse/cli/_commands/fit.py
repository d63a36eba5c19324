"""viewfuse fit"""

import warnings
from argparse import Namespace
from typing import Any

from ..._model_file import notes_of, save, set_notes
from ...datasets import Dataset
from .._answers import Answers
from .._data import chosen_rows, describe, fingerprint, labels_of, n_rows, take
from .._output import check_outputs
from .._plots import check_plots, write_plots
from .._protocols import random_split, stratified_split
from .._reading import read, reading_flags
from .._terminal import Report
from .._training import build_estimator, describe_model, fit, fit_on_split


def run(args: Namespace) -> Report:
    check_outputs([args.output], [*args.files, args.plots])
    check_plots(args.plots)
    data = read(args)
    estimator = build_estimator(args, data)
    data = take(data, chosen_rows(data, args.rows, "train"))
    model = fit(estimator, data)
    held_out = _answer_held_out_rows(estimator, data, args) if args.holdout else None

    notes = notes_of(model) | {"reading": reading_flags(args), "fingerprint": fingerprint(data)}
    if held_out and held_out.opinion:
        notes["held_out"] = {"confidence": held_out.confidence, "correct": held_out.correct}
    set_notes(model, notes)
    report = describe(data) | describe_model(model)
    report["held_out"] = held_out and {"rows": n_rows(held_out.data), **held_out.score()}
    save(model, args.output)
    if args.plots:
        shown = held_out.model if held_out and held_out.opinion else model
        report["plots"] = write_plots(args.plots, shown, data, held_out)
    return report | {"model": str(args.output)}


def _answer_held_out_rows(estimator: Any, data: Dataset, args: Namespace) -> Answers | None:
    """From a second model, since one is surer of its own training rows than of new ones."""
    y, share = labels_of(data), args.holdout
    try:
        if y.ndim == 1:
            split = stratified_split(y, test_share=share, seed=args.seed)
        else:
            split = random_split(len(y), test_share=share, seed=args.seed)
        model = fit_on_split(estimator, data, split, watch=bool(args.plots))
    except ValueError as error:  # too few rows, which must not cost the model that did fit
        warnings.warn(f"No rows are held out. {error}", stacklevel=2)
        return None
    return Answers.of(model, take(data, split.test))
