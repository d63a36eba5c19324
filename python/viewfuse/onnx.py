"""Export a fitted trusted estimator to ONNX."""

import json
import warnings
from os import PathLike
from typing import Any, Literal

from ._common.extras import needs_extra
from ._common.replace import replacing
from ._data.schema import Schema
from ._estimator import MultiViewClassifier, to_content
from ._model import OPINION_FIELDS, Model
from .trusted import TrustedClassifier, TrustedClassifierCV, TrustedMultiLabelClassifier

with needs_extra("onnx"):
    import onnxscript  # noqa: F401  (torch's exporter runs on it)
    import torch

    from ._torch.module import TrustedModule

__all__ = ["export"]


class _FromCodes(torch.nn.Module):
    """Picks each view's input columns, and turns category codes into indicators."""

    def __init__(self, schema: Schema, model: torch.nn.Module) -> None:
        super().__init__()
        self.model, self.columns = model, torch.from_numpy(schema.input_columns)
        self.codes, self.n_levels = map(torch.from_numpy, schema.indicated_codes())

    def forward(self, X: torch.Tensor) -> dict[str, torch.Tensor]:
        x = X[:, self.columns]
        is_code = (x >= 0) & (x < self.n_levels) & (x == x.floor())
        indicators = torch.where(is_code, (x == self.codes).to(x.dtype), torch.nan)
        return self.model(torch.where(self.codes < 0, x, indicators))


def export(
    model: MultiViewClassifier,
    path: str | PathLike[str],
    *,
    dtype: Literal["float32", "float64"] = "float32",
) -> None:
    """Write one ONNX file with the model's scaling, members, view checks and fusion.

    The graph's input "X" is (any batch size, n_features_in_) of `dtype`. Its columns are those of
    the training table in that table's order, or of the views in turn if `fit` was given a list or
    dict. They are unscaled, with NaN for a blank and throughout a missing view. A category is given
    as its position among the column's levels. The outputs are the fields of `viewfuse.Opinion`, by
    name, as `predict_opinion` gives them.

    The file describes itself in its metadata, as JSON. "input" lists the columns in order, each
    with its name, its view and its levels; a column without a view is not read. "classes" names
    the classes or labels.
    """
    if not isinstance(model, TrustedClassifier | TrustedClassifierCV | TrustedMultiLabelClassifier):
        raise TypeError(f"Only the trusted estimators export to ONNX, got {type(model).__name__}.")
    if dtype not in ("float32", "float64"):
        raise ValueError(f"dtype must be 'float32' or 'float64', got {dtype!r}.")
    if model.view_estimators is not None:
        raise TypeError(
            "A model with view_estimators cannot be exported to ONNX, since viewfuse cannot turn "
            "those into a graph. Use pickle or joblib."
        )
    content = to_content(model)
    schema, state = Schema.from_state(content["schema"]), content["state"]
    graph = TrustedModule(Model.from_state(state["model"]), state["takes_roots"], by_row=True)
    if text := [schema.column_names[j] for j in schema.text_columns]:
        raise ValueError(f"ONNX export does not take text, but the model reads {text}.")
    if schema.encoders or schema.input_columns.tolist() != list(range(model.n_features_in_)):
        graph = _FromCodes(schema, graph).eval()  # type: ignore[assignment]
    example = torch.zeros(3, model.n_features_in_, dtype=getattr(torch, dtype), device="cpu")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # about torch's own internals
        program = torch.onnx.export(
            graph,
            (example,),
            input_names=["X"],
            output_names=OPINION_FIELDS,
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            external_data=False,
            verbose=False,
        )
    assert program is not None
    for key, value in _description(model, schema).items():
        program.model.metadata_props[key] = json.dumps(value, default=str)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    with replacing(path) as file:
        file.write(program.model_proto.SerializeToString())


def _description(model: MultiViewClassifier, schema: Schema) -> dict[str, Any]:
    view_of = {j: view.name for view in schema.views for j in view.positions.tolist()}
    levels = schema.levels
    columns = [
        {"name": name, "view": view_of.get(j), "levels": levels.get(j)}
        for j, name in enumerate(schema.column_names)
    ]
    return {
        "input": {
            "name": "X",
            "columns": columns,
            "values": "Unscaled. A category is its position among the levels, from 0. NaN is a "
            "blank or an unseen level, and a view that is all NaN is missing. A column without a "
            "view is not read.",
        },
        "classes": model.classes_.tolist(),
        "label_names": model.label_names_,
        "thresholds": model.thresholds_.tolist() if model.target_type_ == "labels" else None,
        "view_sizes": model.view_sizes_,
        "view_names": model.view_names_,
        "columns": schema.column_names,
        "categories": levels,
    }
