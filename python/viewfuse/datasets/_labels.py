"""Turn the values that a file holds as labels into classes or 0/1 indicators."""

import unicodedata

import numpy as np
import pandas as pd

_FEW_CLASSES = 10


def is_whole(values: np.ndarray) -> bool:
    return bool(np.all(np.abs(values) <= 2**53) and np.all(values == np.round(values)))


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
    return is_whole(distinct) and high - low < 3 * len(distinct)


def classes_from_text(cells: np.ndarray) -> np.ndarray:
    """Integers where every cell is a plain whole number (3, 3.0, +3, but not 03), else text."""
    codes, distinct = pd.factorize(cells)
    text = pd.Series([unicodedata.normalize("NFC", cell) for cell in distinct], dtype=object)
    numbers = pd.to_numeric(text.str.replace(r",0+$", "", regex=True), errors="coerce")
    if is_whole(numbers.to_numpy(float)) and not text.str.match(r"0\d").any():
        return numbers.to_numpy(np.int64)[codes]
    return text.to_numpy()[codes]


def same_labels(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two sets of labels differ only in their coding: names, numbers or one-hot."""

    def plain(y: np.ndarray) -> np.ndarray:
        if y.ndim == 2 and not is_one_hot(y):
            return y
        return pd.factorize(y.argmax(axis=1) if y.ndim == 2 else y)[0]

    return np.array_equal(plain(first), plain(second))


def integers_if_known(y: np.ndarray) -> np.ndarray:
    """Numeric labels are floats only to hold NaN."""
    if y.dtype.kind != "f" or not is_whole(y):
        return y
    return y.astype(np.int64 if y.ndim == 1 else np.int8)


def with_unknown(labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Put the labels in the rows that `known` marks, and NaN in the others."""
    if known.all():
        return labels
    y = np.full((len(known), *labels.shape[1:]), np.nan, dtype=np.result_type(labels, float))
    y[known] = labels
    return y
