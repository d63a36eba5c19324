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
        "schema": content["schema"],
        "target": {"kind": kind, "classes": content["classes"], "names": content["label_names"]},
        "reading": provenance and {key: provenance[key] for key in ("flags", "fingerprint")},
        **family.upgrade(content),
    }
