"""Turn the values that a file holds as labels into classes or 0/1 indicators."""

import re
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd

LARGEST_EXACT = 2**53  # past it, floats merge whole numbers
_FEW_CLASSES = 10
# 3, +3, 3.0, 3,0 and 3.000e+00, but not the codes 03 and 3E0, nor 3,000.
_INTEGER = re.compile(r"[+-]?((0|[1-9]\d*)(\.0*|,00?)?|\d(\.\d+)?[eE]\+\d\d?)", re.ASCII)


def is_whole(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).all() and np.all(values == np.round(values)))


def is_binary(values: np.ndarray) -> bool:
    on = values == 1
    return bool(np.all(on | (values == 0)) or np.all(on | (values == -1)))


def is_one_hot(matrix: np.ndarray) -> bool:
    return bool(np.all((matrix == 1).sum(axis=1) == 1))


def looks_like_classes(distinct: np.ndarray, n_samples: int) -> bool:
    """Whether sorted values are whole, repeat, and lie close together, as class codes do."""
    if not 2 <= len(distinct) <= max(n_samples / 2, min(n_samples - 1, 3)):
        return False
    low, high = float(distinct[0]), float(distinct[-1])
    if len(distinct) > _FEW_CLASSES and low not in (-1, 0, 1):
        return False  # ages and the like
    return high - low < 3 * len(distinct) and is_whole(distinct)


def classes_from_text(cells: np.ndarray) -> np.ndarray:
    """Integers if every cell is written as one, and otherwise text."""
    if all(map(_INTEGER.fullmatch, cells)):
        values = [Decimal(cell.replace(",", ".")) for cell in cells]
        if all(abs(value) < 2**63 and value == int(value) for value in values):
            return np.array(list(map(int, values)), dtype=np.int64)
    return np.array([unicodedata.normalize("NFC", cell) for cell in cells], dtype=object)


def with_unknown(labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Put the labels in the rows that `known` marks, and NaN in the others."""
    if known.all():
        return labels
    y = np.full((len(known), *labels.shape[1:]), np.nan, object if labels.ndim == 1 else float)
    y[known] = labels
    return in_plainest_type(y)


def in_plainest_type(y: np.ndarray) -> np.ndarray:
    """Numeric labels are floats only to hold NaN, and objects only if floats would merge them."""
    known = y[pd.notna(y)]
    if y.dtype.kind not in "fO" or not len(known) or isinstance(known[0], str):
        return y
    if len(known) == y.size:
        return y.astype(np.int64 if y.ndim == 1 else np.int8)
    return y.astype(float) if np.abs(known).max() <= LARGEST_EXACT else y
