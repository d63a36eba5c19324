"""viewfuse calibrate"""

from argparse import Namespace

from ..._model_file import load, save
from ...evaluation._answers import Answers, is_trusted
from .._data import chosen_rows, describe, labels_of, take, was_fitted_on
from .._output import check_outputs
from .._reading import read_for_model
from .._terminal import Report


def run(args: Namespace) -> Report:
    check_outputs([args.output], [args.model, *args.files])
    model = load(args.model)
    if not is_trusted(model):
        raise ValueError("calibrate needs probabilities, which CISF does not give.")
    whole = read_for_model(args, model, with_labels=True)
    data = take(whole, chosen_rows(whole, args.rows, "test"))
    if was_fitted_on(model, whole, data):
        raise ValueError("The model was fitted on these rows. Calibrate it on new ones.")
    answers = Answers.of(model, data.frames, labels_of(data))
    scores = answers.score()
    save(answers.calibrate_model(), args.output)
    return describe(data) | {"scores": scores, "model": str(args.output)}
