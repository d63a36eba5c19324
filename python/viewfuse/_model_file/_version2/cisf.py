"""The parameters and state of a CISF estimator, from version 2 to version 3."""

from typing import Any

import numpy as np

from ..._data.views import spans


def has_label_sets(state: dict[str, Any]) -> bool:
    return state["multilabel"]


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    """Version 2 had only the separate objective, and scored a row of zeros like any other."""
    state, model = content["state"], content["state"]["model"]
    if model:
        never = np.zeros(len(model["coefs"]), dtype=bool)
        model = model | {"joint_gain": None, "needs_direction": never}
    return {
        "parameters": content["parameters"] | {"objective": "separate"},
        "state": state | {"model": model, "means": state["means"] or _means_in_moments(state)},
    }


def _means_in_moments(state: dict[str, Any]) -> dict[str, Any] | None:
    """Some files kept no means for blank cells, but the moments of unscaled rows have them."""
    if not (moments := state.get("moments")) or state["row_scaling"]:
        return None
    means = [moments["mean"][span] for span in spans(moments["widths"][:-1])]
    return {"means": means, "counts": [np.full(len(mean), moments["count"]) for mean in means]}
