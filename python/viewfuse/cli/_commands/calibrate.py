"""viewfuse calibrate"""

from argparse import Namespace

from ... import save
from ...evaluation import score
from .._answers import as_spelt_in, is_trusted
from .._data import labels_of, take_labelled, was_fitted_on
from .._models import open_model
from .._output import check_outputs
from .._reading import input_files, read_for_model
from .._terminal import Report
from .._training import check_subjects


def run(args: Namespace) -> Report:
    check_outputs([], [args.model, *input_files(args)], model=args.output)
    model = open_model(args.model, args)
    if not is_trusted(model):
        raise ValueError("calibrate needs probabilities, which CISF does not give.")
    whole = read_for_model(args, model, with_labels=True)
    data, report = take_labelled(whole, args.rows, "test")
    if was_fitted_on(model, whole, data):  # an old model file cannot tell this by itself
        raise ValueError("The model was fitted on these rows. Calibrate it on new ones.")
    check_subjects(data)
    y = as_spelt_in(model.classes_, labels_of(data))
    model.calibrate(data.frames, y, groups=data.groups)
    report |= {
        "scores": score(model, data.frames, y),
        "held_out_rows": model.n_calibration_rows_,
    }
    if args.absent_columns:  # the flag is about these files, and not about later ones
        model.set_params(absent_columns="error")
    save(model, args.output)
    return report | {"model": str(args.output)}
