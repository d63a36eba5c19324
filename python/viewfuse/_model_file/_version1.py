"""Read the content of a version 1 file as that of version 2."""

from typing import Any

import numpy as np

from .._names import made_distinct


def upgrade(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had only numeric columns, and kept what the command line knew in "notes"."""
    attributes, notes, state = content["attributes"], content["notes"], content["state"]
    sizes = attributes["view_sizes_"]
    columns = [name for view in notes.get("feature_names") or () for name in view]
    columns = columns or list(attributes.get("feature_names_in_", [None] * sum(sizes)))
    names = made_distinct(notes.get("view_names") or [f"view{i}" for i in range(len(sizes))])
    positions = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    views = [
        {"name": n, "positions": at, "source": n} for n, at in zip(names, positions, strict=True)
    ]
    if "feature_means" in notes:
        state = state | {"feature_means": notes["feature_means"]}
    provenance = {"flags": notes.get("reading", {}), "fingerprint": notes.get("fingerprint", "")}
    return {
        "schema": {"columns": columns, "views": views, "categories": [], "text": []},
        "classes": attributes["classes_"],
        "label_names": notes.get("label_names"),
        "state": state,
        "held_out": notes.get("held_out"),
        "provenance": provenance | {"indicated": {}} if notes else None,
    }
