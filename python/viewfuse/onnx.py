"""Export a fitted TrustedClassifier to ONNX."""

import json
import warnings
from os import PathLike
from typing import Literal

import torch
from sklearn.utils.validation import check_is_fitted

from ._extras import needs_extra
from ._model_file import replacing
from .trusted import TrustedClassifier, TrustedClassifierCV
from .trusted._model import FIELDS

with needs_extra("onnx"):
    import onnxscript  # noqa: F401  (torch's exporter runs on it)

__all__ = ["export"]


def export(
    model: TrustedClassifier | TrustedClassifierCV,
    path: str | PathLike[str],
    *,
    dtype: Literal["float32", "float64"] = "float32",
) -> None:
    """Write one ONNX file with the model's scaling, networks, discount and fusion.

    The graph's input "X" is (any batch size, n_features) of `dtype`: the views side by side,
    unscaled, with NaN throughout a missing view. Its outputs are the fields of `viewfuse.Opinion`,
    by name. The file's metadata holds "classes" and "view_sizes" as JSON.
    """
    if not isinstance(model, TrustedClassifier | TrustedClassifierCV):
        raise TypeError(f"Only a TrustedClassifier exports to ONNX, got {type(model).__name__}.")
    if dtype not in ("float32", "float64"):
        raise ValueError(f"dtype must be 'float32' or 'float64', got {dtype!r}.")
    check_is_fitted(model)
    example = torch.zeros(3, model.n_features_in_, dtype=getattr(torch, dtype), device="cpu")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # about torch's own internals
        program = torch.onnx.export(
            model._model,
            (example,),
            input_names=["X"],
            output_names=FIELDS,
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            external_data=False,
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props["classes"] = json.dumps(model.classes_.tolist(), default=str)
    program.model.metadata_props["view_sizes"] = json.dumps(model.view_sizes_)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    with replacing(path) as file:
        file.write(program.model_proto.SerializeToString())
