"""viewfuse predict"""

from argparse import Namespace

import numpy as np

from ..._model_file import load
from ...datasets._dataset import take
from ...evaluation._answers import Answers, is_multilabel, is_trusted
from .._data import chosen_rows, describe
from .._guarantees import Guarantees
from .._output import CsvColumns, check_outputs, prefixed, write_answers
from .._reading import input_files, read_for_model
from .._splits_file import row_columns
from .._terminal import Report, count, say
from .._training import output_names, use_device


def run(args: Namespace) -> Report:
    check_outputs([args.output], [args.model, *input_files(args)])
    model = load(args.model)
    use_device(model, args.device)
    guarantees = Guarantees.asked(args, model)
    if args.check_views and not is_trusted(model):
        raise ValueError(f"--check-views needs a trusted model, but {args.model} holds CISF.")
    data = read_for_model(args, model, with_labels=False)
    rows = chosen_rows(data, args.rows, "all")
    chosen = take(data, rows)
    answers = Answers.of(model, chosen.frames)

    report = describe(chosen)
    columns_of = _label_set_columns if is_multilabel(model) else _class_columns
    decisions, scores = columns_of(answers)
    if (threshold := guarantees.threshold) is not None:
        accepted = answers.confidence >= threshold
        decisions.append(("accepted", accepted))
        report |= guarantees.describe() | {"accepted_rows": int(accepted.sum())}
    if (sets := guarantees.sets(answers)) is not None:
        decisions.append(("set", _joined(output_names(model), sets)))
    if args.check_views:
        states = model.check_views(answers.views).to_numpy(object)
        scores += prefixed("state", model.view_names_, states)
    if not (args.output or args.json):
        _mention_gaps(report)
        if guarantees.threshold is not None and args.confidence is None:
            say(f"--max-error is {guarantees.describe()['max_error_is']}.")
    return write_answers(args, row_columns(data, rows) + decisions + scores, report, "predictions")


def _class_columns(answers: Answers) -> tuple[CsvColumns, CsvColumns]:
    classes = answers.model.classes_
    decisions = [("label", classes[answers.predicted])]
    if opinion := answers.opinion:
        decisions += [
            ("confidence", answers.scores.max(axis=1)),
            ("uncertainty", opinion.uncertainty),
            ("conflict", opinion.conflict),
        ]
    return decisions, prefixed("score", classes.tolist(), answers.scores)


def _label_set_columns(answers: Answers) -> tuple[CsvColumns, CsvColumns]:
    chosen = answers.chosen
    names = output_names(answers.model)
    decisions = [
        ("labels", _joined(names, chosen)),
        *prefixed("label", names, chosen.astype(np.int8)),
    ]
    scores = prefixed("score", names, answers.scores)
    if opinion := answers.opinion:
        scores += prefixed("uncertainty", names, opinion.uncertainty)
        scores += prefixed("conflict", names, opinion.conflict)
    return decisions, scores


def _joined(names: list[str], chosen: np.ndarray) -> np.ndarray:
    """Each row's chosen names, with a vertical bar between them."""
    return np.array(
        ["|".join(names[j] for j in np.flatnonzero(row)) for row in chosen], dtype=object
    )


def _mention_gaps(report: Report) -> None:
    """Standard output holds the CSV, so what the report would show goes to standard error."""
    for view in report["views"]:
        if view["blank_cells"] or view["missing_rows"]:
            say(
                f"The view {view['name']!r} has {count(view['blank_cells'], 'blank cell')}, and "
                f"is missing from {count(view['missing_rows'], 'row')}."
            )
