"""Dataclasses that cache objects of the compiled core, which do not pickle."""

from dataclasses import fields
from typing import Any


class PicklesItsFields:
    """A copy or a pickle leaves out what `cached_property` has stored."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
