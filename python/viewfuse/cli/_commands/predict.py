"""viewfuse predict"""

from argparse import Namespace

import numpy as np

from .._answers import (
    Answers,
    accepted_rows,
    check_trust_flags,
    is_multilabel,
    is_trusted,
    prediction_sets,
)
from .._data import chosen_rows, describe
from .._models import describe_absent_columns, open_model, output_names
from .._output import CsvColumns, check_outputs, name_lists, prefixed, write_answers
from .._reading import input_files, read_for_model
from .._splits_file import row_columns
from .._terminal import Report, count, say


def run(args: Namespace) -> Report:
    check_outputs([args.output], [args.model, *input_files(args)])
    model = open_model(args.model, args)
    check_trust_flags(args, model)
    if args.check_views and not is_trusted(model):
        raise ValueError(f"--check-views needs a trusted model, but {args.model} holds CISF.")
    data = read_for_model(args, model, with_labels=False)
    rows = chosen_rows(data, args.rows, "all")
    chosen = data.take(rows)
    answers = Answers(model, chosen.frames)

    report = describe(chosen) | describe_absent_columns(model, answers.X)
    columns_of = _label_set_columns if is_multilabel(model) else _class_columns
    decisions, scores = columns_of(answers)
    if getattr(model, "has_typicality_", False):
        decisions.append(("typicality", model.typicality(answers.X)))
    accepted, kind = accepted_rows(args, answers)
    if accepted is not None:
        decisions.append(("accepted", accepted))
        report |= kind | {"accepted_rows": int(accepted.sum())}
    if (sets := prediction_sets(args, answers)) is not None:
        names = output_names(model) if is_multilabel(model) else model.classes_.tolist()
        decisions.append(("set", name_lists(names, sets)))
    if args.check_views:
        states = model.check_views(answers.X).to_numpy(object)
        scores += prefixed("state", model.view_names_, states)
    if not (args.output or args.json):
        _mention_gaps(report)
    return write_answers(args, row_columns(data, rows) + decisions + scores, report, "predictions")


def _class_columns(answers: Answers) -> tuple[CsvColumns, CsvColumns]:
    classes = answers.model.classes_
    decisions = [("label", classes[answers.scores.argmax(axis=1)])]
    if opinion := answers.opinion:
        decisions += [
            ("confidence", answers.scores.max(axis=1)),
            ("uncertainty", opinion.uncertainty),
            ("conflict", opinion.conflict),
        ]
    return decisions, prefixed("score", classes.tolist(), answers.scores)


def _label_set_columns(answers: Answers) -> tuple[CsvColumns, CsvColumns]:
    chosen, names = answers.model.predict(answers.X), output_names(answers.model)
    decisions = [
        ("labels", name_lists(names, chosen)),
        *prefixed("label", names, chosen.astype(np.int8)),
    ]
    scores = prefixed("score", names, answers.scores)
    if opinion := answers.opinion:
        scores += prefixed("uncertainty", names, opinion.uncertainty)
        scores += prefixed("conflict", names, opinion.conflict)
    return decisions, scores


def _mention_gaps(report: Report) -> None:
    """Standard output holds the CSV, so what the report would show goes to standard error."""
    for view in report.get("absent_columns", ()):
        say(f"The view {view['view']!r} lacks {view['count']} of its {view['of']} columns.")
    for view in report["views"]:
        if view["blank_cells"] or view["missing_rows"]:
            say(
                f"The view {view['name']!r} has {count(view['blank_cells'], 'blank cell')}, and "
                f"is missing from {count(view['missing_rows'], 'row')}."
            )
