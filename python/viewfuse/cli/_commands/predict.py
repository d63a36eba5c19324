"""viewfuse predict"""

from argparse import Namespace

import numpy as np

from ..._model_file import load
from ...evaluation._answers import Answers, acceptance_threshold, is_multilabel
from .._data import chosen_rows, describe, take
from .._output import CsvColumns, check_outputs, write_csv
from .._reading import read_for_model
from .._splits_file import row_columns
from .._terminal import Report, count, say
from .._training import use_device


def run(args: Namespace) -> Report:
    check_outputs([args.output], [args.model, *args.files])
    model = load(args.model)
    use_device(model, args.device)
    threshold = None if args.max_error is None else acceptance_threshold(model, args.max_error)
    data = read_for_model(args, model, with_labels=False)
    rows = chosen_rows(data, args.rows, "all")
    chosen = take(data, rows)
    answers = Answers.of(model, chosen.frames)

    report = describe(chosen)
    decisions, scores = (
        _label_set_columns(answers) if is_multilabel(model) else _class_columns(answers)
    )
    if threshold is not None:
        accepted = answers.confidence >= threshold
        decisions.append(("accepted", accepted))
        report |= {"threshold": threshold, "accepted_rows": int(accepted.sum())}
    columns = row_columns(data, rows) + decisions + scores

    if args.output:
        write_csv(args.output, columns)
        return report | {"output": str(args.output)}
    if args.json:
        names = [name for name, _ in columns]
        lines = zip(*(values.tolist() for _, values in columns), strict=True)
        return report | {"predictions": [dict(zip(names, line, strict=True)) for line in lines]}
    _mention_gaps(report)
    write_csv(None, columns)
    return {}


def _class_columns(answers: Answers) -> tuple[CsvColumns, CsvColumns]:
    classes = answers.model.classes_
    decisions = [("label", classes[answers.predicted])]
    if opinion := answers.opinion:
        decisions += [
            ("confidence", answers.scores.max(axis=1)),
            ("uncertainty", opinion.uncertainty),
            ("conflict", opinion.conflict),
        ]
    return decisions, _prefixed("score", classes.tolist(), answers.scores)


def _label_set_columns(answers: Answers) -> tuple[CsvColumns, CsvColumns]:
    chosen = answers.scores > 0
    names = answers.model.label_names_ or []
    if len(set(names)) < chosen.shape[1]:
        names = [f"{j}_{names[j]}" if names else str(j) for j in range(chosen.shape[1])]
    listed = ["|".join(names[j] for j in np.flatnonzero(row)) for row in chosen]
    decisions = [("labels", np.array(listed, dtype=object))]
    decisions += _prefixed("label", names, chosen.astype(np.int8))
    return decisions, _prefixed("score", names, answers.scores)


def _prefixed(prefix: str, names: list, matrix: np.ndarray) -> CsvColumns:
    return [(f"{prefix}_{name}", column) for name, column in zip(names, matrix.T, strict=True)]


def _mention_gaps(report: Report) -> None:
    """Standard output holds the CSV, so what the report would show goes to standard error."""
    for view in report["views"]:
        if view["blank_cells"] or view["missing_rows"]:
            say(
                f"The view {view['name']!r} has {count(view['blank_cells'], 'blank cell')}, and "
                f"is missing from {count(view['missing_rows'], 'row')}."
            )
