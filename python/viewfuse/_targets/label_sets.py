"""Any number of labels per row, each of which is on, off or unknown."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._common.messages import listing
from .._data.columns import with_blanks_kept
from .._data.views import canonical
from .target import UNKNOWN, Target


@dataclass(frozen=True, eq=False)
class LabelSets(Target):
    kind = "labels"
    is_exclusive = False

    @classmethod
    def fit(cls, y: Any, n_labels: int) -> Self:
        return cls(np.arange(n_labels), _names_of(y))

    def check_training(self, codes: np.ndarray) -> None:
        if codes.min() == UNKNOWN and codes.all():
            raise ValueError(
                "No label of y is ever 0, and a blank means unknown, so every label would be "
                "predicted for every row. If a blank means no, fill the blanks with 0."
            )

    @property
    def n_labels(self) -> int:
        return len(self.classes)

    @property
    def n_classes(self) -> int:
        return 2

    @property
    def output_names(self) -> np.ndarray:
        return np.array(self.names, dtype=object) if self.names else self.classes

    def encode(self, y: Any, name: str = "y") -> np.ndarray:
        order, values = self.column_order(y, name), with_blanks_kept(y)
        is_plain = type(values) is np.ndarray and values.ndim == 2 and values.dtype.kind in "biuf"
        if not (is_plain and values.size):
            values = check_array(
                values,
                accept_sparse="csr",
                dtype=[np.float64, np.float32, bool, np.int8, np.uint8, np.int64],
                ensure_all_finite="allow-nan",
                input_name=name,
            )
        if values.shape[1] != self.n_labels:
            raise ValueError(f"{name} has {values.shape[1]} labels, but fit had {self.n_labels}.")
        if not sparse.issparse(values):
            return _codes_of(values, name)[:, order]
        values = canonical(values)
        parts = _codes_of(values.data, name), values.indices, values.indptr
        return sparse.csr_array(parts, shape=values.shape).toarray()[:, order]

    def column_order(self, y: Any, name: str) -> list[int] | slice:
        """The columns of y that hold the labels of the fit: by name, or in order without names."""
        numbers = list(map(str, range(self.n_labels)))
        fitted, given = self.names or numbers, _names_of(y)
        places = {label: j for j, label in enumerate(given or numbers * hasattr(y, "columns"))}
        if given != self.names and sorted(places) == sorted(fitted):
            return [places[label] for label in fitted]
        if given and self.names and given != self.names:
            raise ValueError(
                f"{name} has the labels {listing(given)}, but fit had {listing(fitted)}. Rename "
                f"them or, to pair them by position, pass {name} as an array."
            )
        return slice(None)

    def truth(self, codes: np.ndarray) -> np.ndarray:
        return np.where(codes == UNKNOWN, np.float32(np.nan), codes)

    def as_y(self, codes: np.ndarray) -> np.ndarray:
        return self.truth(codes) if (codes == UNKNOWN).any() else codes.astype(int)

    def strata(self, codes: np.ndarray) -> np.ndarray:
        return np.zeros(len(codes), np.intp)

    def outputs(self, by_class: np.ndarray) -> np.ndarray:
        return by_class[..., 1]

    def locate(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return outputs, np.ones_like(outputs)

    def decode(self, scores: np.ndarray, thresholds: np.ndarray | float) -> np.ndarray:
        return (scores >= thresholds).astype(int)


def _names_of(y: Any) -> list[str] | None:
    """A frame's column labels as text. None for other input, and for 0, 1, 2 and so on."""
    labels = list(getattr(y, "columns", ()))
    return None if labels == list(range(len(labels))) else list(map(str, labels))


def _codes_of(values: np.ndarray, name: str) -> np.ndarray:
    if (is_other := (values != 0) & (values != 1) & ~np.isnan(values)).any():
        raise ValueError(
            f"A matrix {name} must hold 0 or 1 for each label, but holds {values[is_other][0]:g}. "
            "For labels of -1 and +1, pass y > 0. An unknown label is NaN."
        )
    return np.where(np.isnan(values), np.int8(UNKNOWN), values == 1)
