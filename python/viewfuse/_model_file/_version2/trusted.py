"""The parameters and state of a trusted estimator, from version 2 to version 3."""

from typing import Any

import numpy as np


def has_label_sets(state: dict[str, Any]) -> bool:
    return state["model"]["n_labels"] > 1


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    """Version 2 had only networks, and kept no member's scores on held-out rows."""
    state, answers = content["state"], content["held_out"]
    true_scores, n_views = state["true_scores"], len(state["model"]["scalers"])
    added = ("most_blanks", "panel", "from_folds", "from_calibrate", "typicality")
    return {
        "parameters": content["parameters"] | {"trees": False},
        "state": state
        | dict.fromkeys(added)
        | {
            "model": _model(state["model"]),
            "takes_roots": [bool(state["takes_roots"])] * n_views,
            "true_scores": true_scores and _renamed(true_scores, index="output"),
            "top_answers": answers and _top_answers(answers),
            "was_grouped": bool(answers) and answers.get("independent") is not None,
            "sketches": [],
            "digest": state.get("training_sample"),
        },
    }


def _model(state: dict[str, Any]) -> dict[str, Any]:
    n_outputs, pool = len(state["members"][0][0]["layers"][-1]["biases"]), state["pool"]
    return {
        "scalers": [scaler | {"ranks": None} for scaler in state["scalers"]],
        "members": [{"kind": "networks", "state": {"networks": own}} for own in state["members"]],
        "checks": [
            _renamed({"least_factor": 0.0} | own, least_factor="least_familiarity")
            | {"is_robust": False}
            for own in state["discounts"]
        ],
        "activation": state["activation"],
        "rule": {
            "view_was_trained": state["view_was_trained"],
            "n_members": len(state["members"]),
            "n_labels": state["n_labels"],
            "n_classes": n_outputs // state["n_labels"],
            "fusion": state["fusion"],
            "agreement": state["agreement"],
            "pool": pool and _renamed(pool, least_support="least_agreement"),
        },
    }


def _top_answers(state: dict[str, Any]) -> dict[str, Any]:
    rows, independent = np.arange(len(state["correct"])), state.get("independent")
    return {
        "probability": state["confidence"],
        "is_correct": state["correct"],
        "is_independent": np.isin(rows, rows if independent is None else independent),
    }


def _renamed(state: dict[str, Any], **names: str) -> dict[str, Any]:
    return {names.get(key, key): value for key, value in state.items()}
