"""viewfuse info"""

from argparse import Namespace
from typing import Any

from ..._data.columns import Columns
from ..._model_file import is_model_file, load
from ...datasets._dataset import has_label, has_view
from .._answers import is_multilabel
from .._data import count_left_out, describe
from .._models import describe_model
from .._reading import input_files, names_of, read
from .._terminal import Report


def run(args: Namespace) -> Report:
    if len(args.files) == 1 and is_model_file(input_files(args)[0]):
        return _describe_saved(load(args.files[0]))
    data = read(args)
    left_out = None if data.y is None else count_left_out(has_label(data), has_view(data))
    report = describe(data, left_out)
    return report | {
        "labels": report["labels"] or {"kind": "none"},
        "features": [n for frame in data.frames.values() for n in Columns.of(frame).names or ()],
        "first_ids": None if data.ids is None else data.ids[:3].tolist(),
    }


def _describe_saved(model: Any) -> Report:
    names, held_out = names_of(model), getattr(model, "_held_out", None)
    views = zip(model.view_names_, model.view_sizes_, strict=True)
    return describe_model(model) | {
        "views": [{"name": name, "features": size} for name, size in views],
        "labels": {
            "kind": "label sets" if is_multilabel(model) else "classes",
            "count": len(model.classes_),
            "names": names["label_names"] if is_multilabel(model) else model.classes_.tolist(),
        },
        "features": [name for view in names["feature_names"] or () for name in view],
        "held_out": getattr(model, "held_out_scores_", None),
        "held_out_rows": held_out and len(held_out.correct),
    }
