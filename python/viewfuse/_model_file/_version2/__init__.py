"""Read the content of a version 2 file as that of version 3."""

from typing import Any

from . import cisf, trusted


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    """Version 2 left the kind of target to each estimator's state."""
    family = cisf if content["estimator"].startswith("CISF") else trusted
    kind = "labels" if family.has_label_sets(content["state"]) else "classes"
    provenance = content["provenance"]
    return {
        "estimator": content["estimator"],
        "schema": _schema(content["schema"]),
        "target": {"kind": kind, "classes": content["classes"], "names": content["label_names"]},
        "reading": provenance and {key: provenance[key] for key in ("flags", "fingerprint")},
        **family.upgrade(content),
    }


def _schema(state: dict[str, Any]) -> dict[str, Any]:
    """Version 2 had no group column and no ids, and its own rules for categories and words."""
    sources: dict[str, Any] = {}
    for view in state["views"]:
        sources.setdefault(view["source"], view["positions"])
    return state | {
        "labels": state.get("labels"),
        "sources": [{"name": name, "positions": at} for name, at in sources.items()],
        "group": None,
        "ids": [],
        "categories": [item | {"matching": "float"} for item in state["categories"]],
        "text": [item | {"keeps_marks": False} for item in state["text"]],
    }
