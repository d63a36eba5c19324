"""Read the content of a version 1 file as that of version 2."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._common.checks import require_array
from .._data.names import made_distinct
from .._data.views import spans

_MOST_COLUMNS = 2**25  # so that a damaged size cannot take all memory


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had only numeric columns, and kept what the command line knew in "notes"."""
    attributes, notes, state = content["attributes"], content["notes"], content["state"]
    sizes = attributes["view_sizes_"]
    require_array(np.array(sizes), "view_sizes_", (None,), "iu", 1, _MOST_COLUMNS / len(sizes))
    columns = [name for view in notes.get("feature_names") or () for name in view]
    columns = columns or list(attributes.get("feature_names_in_", [None] * sum(sizes)))
    names = made_distinct(notes.get("view_names") or [f"view{i}" for i in range(len(sizes))])
    positions = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    views = [
        {"name": n, "positions": at, "source": n} for n, at in zip(names, positions, strict=True)
    ]
    parameters = content["parameters"]
    if content["estimator"].startswith("CISF"):
        state = _cisf_state(state, notes.get("feature_means"))
    else:
        parameters = parameters | {"calibration": None, "compact_wide_views": False}
        state = state | {
            "model": _trusted_model(state["model"], sizes),
            "takes_roots": False,
            "held_out_scores": None,
            "true_scores": None,
        }
    provenance = {"flags": notes.get("reading", {}), "fingerprint": notes.get("fingerprint", "")}
    return {
        "estimator": content["estimator"],
        "parameters": parameters,
        "schema": {"columns": columns, "views": views, "categories": [], "text": []},
        "classes": attributes["classes_"],
        "label_names": notes.get("label_names"),
        "state": state,
        "held_out": notes.get("held_out"),
        "provenance": provenance if notes else None,
    }


def _trusted_model(state: dict[str, Any], widths: Sequence[int]) -> dict[str, Any]:
    """Version 1 had one scaler for all views, and stacked the networks' later layers."""

    def network(index: int) -> dict[str, Any]:
        later = [np.ascontiguousarray(stack[index].T) for stack in state["later_weights"]]
        pairs = zip([state["first_weights"][index], *later], state["biases"], strict=True)
        return {
            "views": range(index, index + 1) if index < len(widths) else range(len(widths)),
            "layers": [{"weights": w, "biases": stack[index, 0]} for w, stack in pairs],
            "layer_norm": state["layer_norm"],
        }

    scaler = state["scaler"]
    return state | {
        "scalers": [{name: scaler[name][span] for name in scaler} for span in spans(widths)],
        "view_was_trained": state["learned_views"],
        "pool": None,
        "n_labels": 1,
        "members": [[network(index)] for index in range(len(state["first_weights"]))],
        "discounts": [
            own | {name: float(own[name]) for name in ("precision", "steepness")}
            for own in state["discounts"]
        ],
    }


def _cisf_state(state: dict[str, Any], means: list[np.ndarray] | None) -> dict[str, Any]:
    """Version 1 had the flag "unit_length", and only the command line kept the features' means."""

    def with_row_scaling(own: dict[str, Any]) -> dict[str, Any]:
        others = {key: value for key, value in own.items() if key != "unit_length"}
        return others | {"row_scaling": "unit_length" if own.get("unit_length") else None}

    n_rows = state["moments"]["count"] if state.get("moments") else 1
    return with_row_scaling(state) | {
        "model": state["model"] and with_row_scaling(state["model"]),
        "means": means and {"means": means, "counts": [np.full(len(m), n_rows) for m in means]},
    }
