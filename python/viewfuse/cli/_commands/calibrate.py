"""viewfuse calibrate"""

from argparse import Namespace

import numpy as np

from ..._model_file import load, save
from ...evaluation._answers import Answers, is_trusted
from .._data import labels_of, take_labelled, was_fitted_on
from .._output import check_outputs
from .._reading import input_files, read_for_model
from .._terminal import Report


def run(args: Namespace) -> Report:
    check_outputs([], [args.model, *input_files(args)], model=args.output)
    model = load(args.model)
    if not is_trusted(model):
        raise ValueError("calibrate needs probabilities, which CISF does not give.")
    whole = read_for_model(args, model, with_labels=True)
    data, report = take_labelled(whole, args.rows, "test")
    if was_fitted_on(model, whole, data):
        raise ValueError("The model was fitted on these rows. Calibrate it on new ones.")
    answers = Answers.of(model, data.frames, labels_of(data))
    scores = answers.score()
    save(answers.calibrate_model(data.groups), args.output)
    count = len(answers.y if data.groups is None else np.unique(data.groups))
    return report | {"scores": scores, "held_out_rows": count, "model": str(args.output)}
