"""The parameters and state of a trusted estimator, from version 2 to version 3."""

from typing import Any


def has_label_sets(state: dict[str, Any]) -> bool:
    return state["model"]["n_labels"] > 1


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    state = content["state"] | {"held_out": content["held_out"]}
    return {"parameters": content["parameters"], "state": state}
