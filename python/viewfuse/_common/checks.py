"""Checks of what a model file holds. `load` reports their errors as damage to the file."""

from collections.abc import Collection
from typing import Any

import numpy as np


def require(is_sound: Any, name: str) -> None:
    if not is_sound:
        raise ValueError(f"{name} is not valid")


def require_array(
    value: Any,
    name: str,
    shape: tuple[int | None, ...] = (),
    kinds: str = "f",
    low: float = -np.inf,
    high: float = np.inf,
) -> None:
    """An array of this shape, or a number if it is (), with no NaN and nothing out of the bounds.

    None in `shape` is any length. `kinds` lists the allowed values of `dtype.kind`.
    """
    require(not shape or isinstance(value, np.ndarray), name)
    array = np.asarray(value)
    fits = array.ndim == len(shape) and all(
        wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
    )
    if not fits or array.dtype.kind not in kinds:
        raise ValueError(f"{name} is {array.dtype} of shape {array.shape}, but {shape} is expected")
    if array.size and not low <= array.min() <= array.max() <= high:
        raise ValueError(f"{name} holds NaN, or a value that is not between {low:g} and {high:g}")


def require_finite(state: Any, name: str, but: Collection[str] = ()) -> None:
    """No NaN, infinity or array of text in nested dicts and lists, but under the keys in `but`."""
    if isinstance(state, dict):
        for key in state.keys() - but:
            require_finite(state[key], key, but)
    elif isinstance(state, list | tuple):
        for item in state:
            require_finite(item, name, but)
    elif isinstance(state, float | np.floating | np.ndarray):
        require(np.asarray(state).dtype.kind in "biuf" and np.isfinite(state).all(), name)


def require_texts(values: Any, name: str, *, distinct: bool = False, or_none: bool = False) -> None:
    """A list of strings. With `or_none`, any of them may be None."""
    allowed = (str, type(None)) if or_none else str
    require(isinstance(values, list) and all(isinstance(v, allowed) for v in values), name)
    require(not distinct or len(set(values)) == len(values), name)
