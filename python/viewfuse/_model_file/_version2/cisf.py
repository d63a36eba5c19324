"""The parameters and state of a CISF estimator, from version 2 to version 3."""

from typing import Any


def has_label_sets(state: dict[str, Any]) -> bool:
    return state["multilabel"]


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    return {"parameters": content["parameters"], "state": content["state"]}
