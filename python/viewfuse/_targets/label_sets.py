"""Any number of labels per row, each of which is on, off or unknown."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._common.messages import listing, warn
from .._data.columns import with_blanks_kept
from .target import UNKNOWN, Target


@dataclass(frozen=True, eq=False)
class LabelSets(Target):
    kind = "labels"
    is_exclusive = False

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
        self.check_names(y, name)
        values = check_array(
            with_blanks_kept(y),
            accept_sparse="csr",
            dtype=[np.float64, np.float32, bool, np.int8, np.uint8, np.int64],
            ensure_all_finite="allow-nan",
            input_name=name,
        )
        if values.shape[1] != self.n_labels:
            raise ValueError(f"{name} has {values.shape[1]} labels, but fit had {self.n_labels}.")
        values = values.toarray() if sparse.issparse(values) else values
        check_label_values(values, name)
        return np.where(np.isnan(values), np.int8(UNKNOWN), values == 1)

    def check_names(self, y: Any, name: str) -> None:
        """Labels pair by position, so a frame must not have those of the fit in other places."""
        fitted = self.names
        if fitted and (given := list(getattr(y, "columns", fitted))) != fitted:
            problem = f"{name} has the labels {listing(given)}, but fit had {listing(fitted)}."
            if any(
                label in fitted and [label] != fitted[j : j + 1] for j, label in enumerate(given)
            ):
                raise ValueError(problem)
            warn(f"{problem} They are paired by position.")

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


def check_label_values(values: np.ndarray, name: str) -> None:
    if (is_other := (values != 0) & (values != 1) & ~np.isnan(values)).any():
        raise ValueError(
            f"A matrix {name} must hold 0 or 1 for each label, but holds {values[is_other][0]:g}. "
            "For labels of -1 and +1, pass y > 0. An unknown label is NaN."
        )
