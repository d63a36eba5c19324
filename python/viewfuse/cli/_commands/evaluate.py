"""viewfuse evaluate"""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.base import clone
from tqdm import tqdm

from ..._common.messages import listing
from ..._model_file import is_model_file, load
from ...datasets import Dataset
from ...datasets._dataset import count_rows, take
from ...evaluation import Split, make_splits
from ...evaluation._answers import Answers
from ...evaluation._compare import CLEAN, run_trials
from ...evaluation._splits import NO_ROWS, parted_groups
from ...evaluation._statistics import summarize
from .._data import chosen_rows, describe, labelled_rows, labels_of, take_labelled, was_fitted_on
from .._guarantees import Guarantees, given_flags
from .._output import check_outputs, write_table
from .._plots import check_plots, write_plots
from .._reading import input_files, read, read_for_model
from .._splits_file import read_splits, splits_as_columns
from .._terminal import Report, shows_progress
from .._training import as_settings, build_estimator, describe_model, fit, use_device

_FITTING_FLAGS = {
    "method": "--method",
    "preset": "--preset",
    "search": "--search",
    "settings": "--set",
    "categorical": "--categorical",
    "text": "--text",
    "runs": "--runs",
    "splits": "--splits",
    "save_splits": "--save-splits",
}


def run(args: Namespace) -> Report:
    check_outputs([args.output, args.save_splits], [*input_files(args), args.splits], args.plots)
    check_plots(args.plots)
    report = (
        _score_saved_model(args) if is_model_file(input_files(args)[0]) else _run_protocol(args)
    )
    runs = report["runs"]
    if args.output:
        write_table(args.output, [(key, np.array([run[key] for run in runs])) for key in runs[0]])
    if len(runs) == 1 and not args.json:  # the table would only repeat the scores
        del report["runs"]
    return report


def _score_saved_model(args: Namespace) -> Report:
    path, *args.files = args.files
    if not args.files:
        raise ValueError(f"Name the data files on which to score {path}, after it.")
    for name, flag in _FITTING_FLAGS.items():
        if getattr(args, name):
            raise ValueError(f"{flag} is for fitting, and {path} is fitted already.")
    model = load(path)
    use_device(model, args.device)
    guarantees = Guarantees.asked(args, model)
    whole = read_for_model(args, model, with_labels=True)
    data, report = take_labelled(whole, args.rows, "test")
    answers = Answers.of(model, data.frames, labels_of(data))
    scores = answers.score() | guarantees.score(answers)
    if was_fitted_on(model, whole, data):
        warnings.warn(
            "The model was fitted on these rows, so the scores flatter it. For a fair score, "
            "give new rows, or run evaluate without the model.",
            stacklevel=2,
        )
    return {
        **report,
        **describe_model(model),
        **guarantees.describe(),
        "view_accuracy": answers.view_accuracy(),
        "runs": [{"run": 0, **scores}],
        "scores": scores,
        "plots": args.plots and write_plots(args.plots, model, answers),
    }


def _run_protocol(args: Namespace) -> Report:
    if flags := given_flags(args):
        raise ValueError(f"{flags[0]} needs a saved model: put its file before the data.")
    data = read(args)
    estimator = build_estimator(args, data)
    usable, left_out = labelled_rows(data, np.arange(count_rows(data)))
    protocol, splits = _choose_splits(args, data, usable)
    splits = [Split(*(np.intersect1d(part, usable) for part in split)) for split in splits]
    _check_splits(splits, data, protocol)
    labelled = take(data, usable)
    among_labelled = [Split(*(usable.searchsorted(part) for part in split)) for split in splits]

    def fit_on(seeded: Any, split: Split) -> Any:
        return fit(seeded, labelled, split, watch=bool(args.plots) and split is among_labelled[0])

    trials = run_trials(
        {"model": clone(estimator).set_params(random_state=None)},
        fit_on,
        labelled.frames,
        labels_of(labelled),
        among_labelled,
        random_state=args.seed,
    )
    runs, records, view_accuracy, first = [], [], [], None
    for trial in tqdm(trials, total=len(splits), unit="run", disable=not shows_progress()):
        answers = Answers.of(trial.model, trial.tests[CLEAN], trial.y)
        first, scores = first or answers, answers.score()
        records += trial.as_records(CLEAN, scores)
        view_accuracy.append(answers.view_accuracy())
        chosen = {"chosen": as_settings(trial.model.best_params_)} if args.search else {}
        runs.append({"run": trial.run, **scores, **chosen})
    assert first is not None
    if args.save_splits:
        write_table(args.save_splits, splits_as_columns(splits, data))
    summary = summarize(records, splits).droplevel(["condition", "model"])
    return {
        **describe(labelled, left_out),
        **describe_model(estimator),
        "protocol": protocol,
        "view_accuracy": [
            {
                "view": per_run[0]["view"],
                "accuracy": float(np.mean([r["accuracy"] for r in per_run])),
            }
            for per_run in zip(*view_accuracy, strict=True)
        ],
        "runs": runs,
        "scores": summary["mean"].to_dict(),
        "standard_deviations": summary["std"].to_dict() if len(runs) > 1 else None,
        "plots": args.plots and write_plots(args.plots, first.model, first),
    }


def _choose_splits(args: Namespace, data: Dataset, usable: np.ndarray) -> tuple[str, list[Split]]:
    if args.splits:
        splits = read_splits(args.splits, data)
        if args.rows:
            raise ValueError("--splits already says which rows to use: drop --rows.")
        if (args.runs or 0) > len(splits):
            raise ValueError(f"--runs is {args.runs}, but {args.splits} holds {len(splits)}.")
        return f"the splits of {args.splits}", splits[: args.runs]
    if data.test_mask is not None and args.rows is None:
        train, test = (chosen_rows(data, part, part) for part in ("train", "test"))
        protocol = "the file's own split (--rows all draws the paper's splits from every row)"
        return protocol, [Split(train, NO_ROWS, test)] * (args.runs or 1)
    rows = np.intersect1d(chosen_rows(data, args.rows, "all"), usable)
    y, groups = labels_of(data)[rows], None if data.groups is None else data.groups[rows]
    protocol = "stratified splits of 80/20" if y.ndim == 1 else "random splits of 70/10/20"
    splits = make_splits(y, groups=groups, n_runs=args.runs, random_state=args.seed)
    protocol += "" if groups is None else ", by group"
    return protocol, [Split(*(rows[part] for part in split)) for split in splits]


def _check_splits(splits: list[Split], data: Dataset, protocol: str) -> None:
    for split in splits:
        if not (len(split.train) and len(split.test)):
            raise ValueError(f"In {protocol}, no training row or no test row has a label.")
        if data.groups is not None and (parted := parted_groups(split, data.groups)):
            raise ValueError(
                f"In {protocol}, the groups {listing(parted, 4)} lie in more than one "
                "part. Use other splits, or drop --groups."
            )
