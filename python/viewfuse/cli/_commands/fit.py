"""viewfuse fit"""

from argparse import Namespace
from typing import Any

from ..._common.messages import warn
from ..._model_file import save
from ...datasets import Dataset
from ...datasets._dataset import take
from ...evaluation import make_splits
from ...evaluation._answers import Answers
from .._data import labels_of, take_labelled
from .._output import check_outputs
from .._plots import check_plots, write_plots
from .._reading import input_files, read, reading_flags
from .._terminal import Report
from .._training import build_estimator, describe_model, fit


def run(args: Namespace) -> Report:
    check_outputs([], input_files(args), args.plots, model=args.output)
    check_plots(args.plots)
    data, report = take_labelled(read(args), args.rows, "train")
    estimator = build_estimator(args, data)
    model = fit(estimator, data)
    fold_scores = getattr(model, "held_out_scores_", None)
    # The plots need opinions on held-out rows, which a model does not keep.
    share = 0.2 * (not fold_scores or bool(args.plots)) if args.holdout is None else args.holdout
    held_out, groups = _answer_held_out_rows(estimator, data, share, args)

    digest = model._read(data.frames).fingerprint()
    model.reading_ = {"flags": reading_flags(args), "fingerprint": digest}
    report |= describe_model(model) | {"held_out": fold_scores}
    if held_out and (args.holdout or not fold_scores):
        report["held_out"] = {"rows": len(held_out.y), **held_out.score()}
        if held_out.opinion:
            second = held_out.calibrate_model(groups)
            model._held_out, model._true_scores = second._held_out, second._true_scores
    save(model, args.output)
    if args.plots:
        shown = held_out.model if held_out and held_out.opinion else model
        report["plots"] = write_plots(args.plots, shown, held_out)
    return report | {"model": str(args.output)}


def _answer_held_out_rows(
    estimator: Any, data: Dataset, share: float, args: Namespace
) -> tuple[Answers | None, Any]:
    """A second model's answers, since one is surer of its own rows; and their groups."""
    if not share:
        return None, None
    shares = {"test_share": share, "validation_share": 0}
    try:
        (split,) = make_splits(
            labels_of(data), groups=data.groups, n_runs=1, random_state=args.seed, **shares
        )
        model = fit(estimator, data, split, watch=bool(args.plots))
    except ValueError as error:  # too few rows, which must not cost the model that did fit
        warn(f"No rows are held out. {error}")
        return None, None
    test = take(data, split.test)
    return Answers.of(model, test.frames, test.y), test.groups
