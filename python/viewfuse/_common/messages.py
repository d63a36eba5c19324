"""Helpers for errors and warnings."""

import sys
import warnings
from collections.abc import Iterable
from types import FrameType


def listing(names: Iterable[object], limit: int = 8) -> str:
    """Quote names for a message, leaving out the middle of a long list."""
    quoted = [repr(str(name)[:80]) for name in names]
    if len(quoted) > limit:
        quoted[limit // 2 : -limit // 2] = [f"({len(quoted) - limit} more)"]
    return ", ".join(quoted)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the nearest line that is not ours."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("viewfuse."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
