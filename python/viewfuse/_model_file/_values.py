"""Python values as JSON. What JSON lacks becomes an object with one key, which starts with $."""

import inspect
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common.checks import require
from ._archive import MAX_UNSTORED_ITEMS, Arrays, NewerFile, check_shape

_SPLITTERS = (
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "LeavePGroupsOut",
    "LeavePOut",
    "PredefinedSplit",
    "RepeatedKFold",
    "RepeatedStratifiedKFold",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
)


class CannotSave(TypeError):
    """A value that only pickle could store."""


@dataclass(frozen=True)
class NotSaved:
    """Stands for a parameter that was code. `fit` refuses it, as it does any invalid value."""

    description: str

    def __repr__(self) -> str:
        return f"<{self.description}, which the model file could not hold: set it again>"


def encode(value: Any, arrays: Arrays) -> Any:
    """Return JSON for `value`, and add its arrays to `arrays`."""
    match value:
        case np.ndarray() if value.dtype.hasobject:
            return {"$objects": [list(value.shape), encode(value.ravel().tolist(), arrays)]}
        case np.ndarray():
            name = f"arrays/{len(arrays)}.npy"
            arrays[name] = value
            return {"$array": name}
        case np.generic():
            return {"$scalar": encode(np.asarray(value), arrays)}
        case float() if not math.isfinite(value):
            return {"$float": repr(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [encode(item, arrays) for item in value]
        case tuple():
            return {"$tuple": encode(list(value), arrays)}
        case range() if len(value) > MAX_UNSTORED_ITEMS:
            return list(value)
        case range():
            return {"$range": [value.start, value.stop, value.step]}
        case slice():
            return {"$slice": encode([value.start, value.stop, value.step], arrays)}
        case dict() if all(type(key) is str and not key.startswith("$") for key in value):
            return {key: encode(item, arrays) for key, item in value.items()}
        case dict():
            return {"$dict": encode([list(pair) for pair in value.items()], arrays)}
        case np.random.RandomState() if value.get_state(False)["bit_generator"] == "MT19937":
            return {"$random_state": encode(value.get_state(legacy=False), arrays)}
        case NotSaved():
            return {"$not_saved": value.description}
    kind = type(value)
    if (kind.__module__, kind.__name__) == ("torch", "device"):
        return str(value)  # so that the file opens without PyTorch
    if kind.__module__.startswith("pandas") and kind.__name__.endswith("Index"):
        return encode(value.tolist(), arrays)  # as in views={"rna": frame.columns[5:]}
    if kind.__name__ in _SPLITTERS and kind is _splitter(kind.__name__):
        held = vars(value) | getattr(value, "cvargs", {})  # the Repeated ones keep n_splits apart
        arguments = {name: held[name] for name in inspect.signature(kind).parameters}
        return {"$splitter": [kind.__name__, encode(arguments, arrays)]}
    raise CannotSave(f"A model file cannot hold a {kind.__name__}: {value!r}.")


def _splitter(name: str) -> Any:
    from sklearn import model_selection

    return getattr(model_selection, name)


def decode(value: Any, arrays: Arrays) -> Any:
    """The inverse of `encode`. It takes each array out of `arrays`."""
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    plain = {key: decode(item, arrays) for key, item in value.items()}
    tag = next(iter(plain), "")
    return _untag(tag, plain[tag], arrays) if tag.startswith("$") else plain


def _untag(tag: str, content: Any, arrays: Arrays) -> Any:
    match tag:
        case "$array":
            return arrays.pop(content)  # used once, or a small file could make a huge model
        case "$objects":
            shape, items = content
            check_shape(shape, len(items))
            return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)
        case "$scalar":
            return content[()]
        case "$float":
            return float(content)
        case "$tuple":
            return tuple(content)
        case "$range":
            require(len(range(*content)) <= MAX_UNSTORED_ITEMS, "the length of a range")
            return range(*content)
        case "$slice":
            return slice(*content)
        case "$dict":
            return dict(content)
        case "$random_state":
            generator = np.random.RandomState(0)
            generator.set_state(content)
            return generator
        case "$splitter" if content[0] in _SPLITTERS:
            return _splitter(content[0])(**content[1])
        case "$device":  # before version 3
            return str(content)
        case "$not_saved":
            return NotSaved(content)
    raise NewerFile(f"this value of the kind {tag!r}")
