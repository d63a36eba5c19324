"""One class per row."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from .._data.columns import with_blanks_kept
from .._data.names import warn_of_spellings
from .target import Target

_MANY_CLASSES = 20
_FEWEST_ROWS_PER_CLASS = 4


@dataclass(frozen=True, eq=False)
class Classes(Target):
    kind = "classes"
    is_exclusive = True

    @classmethod
    def fit(cls, y: Any, names: list[str] | None, classes: Any = None) -> Self:
        """`classes` lists them all, for a y that may lack some."""
        if classes is None:
            _refuse_measurements(y)
        found = np.unique(_read(y, "y") if classes is None else classes)
        if len(found) < 2:
            raise ValueError(f"y has only one class, {found}, but a classifier needs at least 2.")
        if found.dtype.kind in "OU":
            warn_of_spellings(found)
        return cls(found, names)

    @property
    def n_labels(self) -> int:
        return 1

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def encode(self, y: Any, name: str = "y") -> np.ndarray:
        values = _read(y, name)
        if unknown := set(values.tolist()) - set(self.classes.tolist()):
            raise ValueError(f"{name} holds the class {unknown.pop()!r}, which fit did not see.")
        return np.searchsorted(self.classes, values)[:, None]

    def truth(self, codes: np.ndarray) -> np.ndarray:
        return (codes == np.arange(self.n_classes)).astype(np.float32)

    def as_y(self, codes: np.ndarray) -> np.ndarray:
        return self.classes[codes[:, 0]]

    def strata(self, codes: np.ndarray) -> np.ndarray:
        return codes[:, 0]

    def outputs(self, by_class: np.ndarray) -> np.ndarray:
        return by_class[:, 0]

    def locate(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros_like(outputs), outputs

    def decode(self, scores: np.ndarray, thresholds: np.ndarray | float) -> np.ndarray:
        return self.classes[scores.argmax(axis=1)]


def _read(y: Any, name: str) -> np.ndarray:
    y = y.toarray() if sparse.issparse(y) else y
    _refuse_blanks(y, name)
    values = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name=name), warn=True)
    check_classification_targets(values)
    return values


def _refuse_measurements(y: Any) -> None:
    """Such as an age in years. scikit-learn itself refuses numbers that are not whole."""
    values = np.asarray(y)
    if values.dtype.kind not in "iuf" or str(getattr(y, "dtype", "")) == "category":
        return
    distinct = np.unique(values)
    is_many = len(distinct) > max(_MANY_CLASSES, values.size / _FEWEST_ROWS_PER_CLASS)
    if is_many and (distinct == np.rint(distinct)).all():
        raise ValueError(
            f"y holds {len(distinct)} different numbers in {len(values)} rows, so it looks like a "
            "measurement, but viewfuse predicts classes. Cut it into a few ranges or, if the "
            "numbers do name classes, pass them as text: y.astype(str)."
        )


def _refuse_blanks(y: Any, name: str) -> None:
    """scikit-learn refuses NaN among numbers, but would learn a masked value or the word "nan"."""
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        raise ValueError(f"{name} has masked cells. Leave out the rows that have no class.")
    values = np.asarray(with_blanks_kept(y))
    if values.dtype == object and values.ndim and values.size == len(values):
        import pandas as pd

        if (is_blank := pd.isna(values)).any():
            raise ValueError(
                f"{name} contains NaN or None in row {is_blank.argmax()}. Every row needs a class, "
                "so leave out the rows that have none."
            )
