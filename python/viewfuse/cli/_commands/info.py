"""viewfuse info"""

from argparse import Namespace
from typing import Any

from ... import is_model_file, load
from .._answers import is_multilabel
from .._data import count_left_out, describe
from .._models import describe_model
from .._reading import input_files, read
from .._terminal import Report


def run(args: Namespace) -> Report:
    if len(args.files) == 1 and is_model_file(input_files(args)[0]):
        return _describe_saved(load(args.files[0]))
    data = read(args)
    left_out = None if data.y is None else count_left_out(data.has_label, data.has_view)
    report = describe(data, left_out)
    return report | {
        "labels": report["labels"] or {"kind": "none"},
        "features": [name for names in data.column_names for name in names or ()],
        "first_ids": None if data.ids is None else data.ids[:3].tolist(),
    }


def _describe_saved(model: Any) -> Report:
    views = zip(model.view_names_, model.view_sizes_, strict=True)
    return describe_model(model) | {
        "views": [{"name": name, "features": size} for name, size in views],
        "labels": {
            "kind": "label sets" if is_multilabel(model) else "classes",
            "count": len(model.classes_),
            "names": model.label_names_ if is_multilabel(model) else model.classes_.tolist(),
        },
        "features": [name for names in model.view_columns_.values() for name in names or ()],
        "held_out": getattr(model, "held_out_scores_", None),
        "held_out_rows": getattr(model, "n_calibration_rows_", None),
    }
