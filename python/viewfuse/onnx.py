"""Export a fitted trusted estimator to ONNX."""

import json
import warnings
from os import PathLike
from typing import Literal

import torch
from sklearn.utils.validation import check_is_fitted

from ._common.extras import needs_extra
from ._data.schema import Schema
from ._model_file import replacing
from .trusted._base import BaseTrusted
from .trusted._model import OPINION_FIELDS
from .trusted._torch import TrustedModule

with needs_extra("onnx"):
    import onnxscript  # noqa: F401  (torch's exporter runs on it)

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
    model: BaseTrusted,
    path: str | PathLike[str],
    *,
    dtype: Literal["float32", "float64"] = "float32",
) -> None:
    """Write one ONNX file with the model's scaling, networks, discount and fusion.

    The graph's input "X" is (any batch size, n_features) of `dtype`: the views side by side,
    unscaled, with NaN throughout a missing view. Its outputs are the fields of `viewfuse.Opinion`,
    by name, as `predict_opinion` gives them. A category is given as its code: its position among
    the column's levels. The metadata holds "classes", "view_sizes", "view_names", "columns" and
    "categories" (the levels) as JSON.
    """
    if not isinstance(model, BaseTrusted):
        raise TypeError(f"Only the trusted estimators export to ONNX, got {type(model).__name__}.")
    if dtype not in ("float32", "float64"):
        raise ValueError(f"dtype must be 'float32' or 'float64', got {dtype!r}.")
    check_is_fitted(model)
    schema, graph = model._schema, TrustedModule(model._model, model._takes_roots, by_row=True)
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
    program.model.metadata_props["classes"] = json.dumps(model.classes_.tolist(), default=str)
    program.model.metadata_props["view_sizes"] = json.dumps(model.view_sizes_)
    program.model.metadata_props["view_names"] = json.dumps(model.view_names_)
    program.model.metadata_props["columns"] = json.dumps(schema.column_names)
    program.model.metadata_props["categories"] = json.dumps(schema.levels)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    with replacing(path) as file:
        file.write(program.model_proto.SerializeToString())
