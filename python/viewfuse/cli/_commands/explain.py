"""viewfuse explain"""

from argparse import Namespace
from typing import Any

import numpy as np

import viewfuse

from ..._common.messages import listing
from .._answers import is_trusted
from .._data import chosen_rows, describe
from .._models import describe_absent_columns, open_model, output_names
from .._output import check_outputs, prefixed, write_answers
from .._plots import check_plots, save_figures
from .._reading import input_files, read_for_model
from .._splits_file import row_columns
from .._terminal import Report

_TOP_COLUMNS = 10


def run(args: Namespace) -> Report:
    check_outputs([args.output], [args.model, *input_files(args)], args.plots)
    check_plots(args.plots)
    model = open_model(args.model, args)
    if not is_trusted(model):
        raise ValueError(f"explain needs a trusted model, but {args.model} holds CISF.")
    by_name = dict(zip(output_names(model), model.classes_.tolist(), strict=True))
    if args.label is not None and args.label not in by_name:
        raise ValueError(f"--label must be one of {listing(by_name)}, got {args.label!r}.")
    data = read_for_model(args, model, with_labels=False)
    rows = chosen_rows(data, args.rows, "all")
    chosen = data.take(rows)
    found = model.explain(chosen.frames, label=by_name.get(args.label))

    columns = row_columns(data, rows)
    columns += [(name, getattr(found, name)) for name in ("label", "log_odds", "base_log_odds")]
    shares = {"view": found.views, "column": found.features}
    report = describe(chosen) | describe_absent_columns(model, chosen.frames)
    for kind, table in shares.items():
        columns += prefixed(kind, list(table.columns), table.to_numpy(np.float32))
        report[f"{kind}_effects"] = _largest(kind, table)
    if args.plots:
        draw = viewfuse.plot.contributions
        figures = ((f"{kind}_effects", draw(table)) for kind, table in shares.items())
        report["plots"] = save_figures(args.plots, figures)
    return write_answers(args, columns, report, "explanations")


def _largest(kind: str, shares: Any) -> list[Report]:
    sizes = shares.abs().mean().sort_values(ascending=False, kind="stable")
    sizes = sizes.head(_TOP_COLUMNS) if kind == "column" else sizes
    return [{kind: name, "mean_size": float(size)} for name, size in sizes.items()]
