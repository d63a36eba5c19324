"""viewfuse calibrate"""

from argparse import Namespace

import numpy as np

from ..._model_file import load, save
from ...datasets._dataset import take
from ...evaluation._answers import Answers, is_trusted
from .._data import labels_of, take_labelled, was_fitted_on
from .._output import check_outputs
from .._reading import input_files, read_for_model
from .._terminal import Report


def run(args: Namespace) -> Report:
    check_outputs([args.output], [args.model, *input_files(args)])
    model = load(args.model)
    if not is_trusted(model):
        raise ValueError("calibrate needs probabilities, which CISF does not give.")
    whole = read_for_model(args, model, with_labels=True)
    data, report = take_labelled(whole, args.rows, "test")
    if was_fitted_on(model, whole, data):
        raise ValueError("The model was fitted on these rows. Calibrate it on new ones.")
    answers = Answers.of(model, data.frames, labels_of(data))
    scores = answers.score()
    if data.groups is not None:  # the proofs need independent rows
        order = np.random.default_rng(0).permutation(len(data.groups))
        data = take(data, np.sort(order[np.unique(data.groups[order], return_index=True)[1]]))
        answers = Answers.of(model, data.frames, data.y)
    save(answers.calibrate_model(), args.output)
    return report | {"scores": scores, "held_out_rows": len(answers.y), "model": str(args.output)}
