"""Targets as columns of booleans: a matrix of indicators, or one class per row."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from .._targets.label_sets import check_label_values


def require_targets(y: Any) -> None:
    if y is None:
        raise ValueError("CISF requires y to be passed, but the target y is None.")


def read_targets(y: Any, n_rows: int) -> Any:
    """Return (n_rows, n_labels) of 0, 1 and NaN, sparse if y is, or (n_rows,) classes."""
    require_targets(y)
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    is_matrix = len(shape) == 2 and shape[1] > 1
    y = check_array(
        y,
        accept_sparse="csr",
        dtype=[np.float64, np.float32, bool, np.int8, np.uint8, np.int64] if is_matrix else None,
        ensure_all_finite="allow-nan" if is_matrix else True,
        ensure_2d=False,
        input_name="y",
    )
    if y.shape[0] != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {y.shape[0]}.")
    if not is_matrix:
        y = column_or_1d(y.toarray() if sparse.issparse(y) else y, warn=True)
        check_classification_targets(y)
        return y
    check_label_values(y.data if sparse.issparse(y) else y, "y")
    return y


@dataclass(frozen=True)
class LabelCode:
    """What the columns of the scores stand for. Two classes share one column."""

    classes: np.ndarray
    multilabel: bool

    @classmethod
    def of(cls, targets: Any, classes: Any = None) -> Self:
        if targets.ndim == 2:
            return cls(np.arange(targets.shape[1]), multilabel=True)
        classes = np.unique(targets if classes is None else classes)
        if len(classes) < 2:
            raise ValueError(f"CISF needs two classes or more, but got one class: {classes}.")
        return cls(classes, multilabel=False)

    @property
    def n_columns(self) -> int:
        return 1 if len(self.classes) == 2 and not self.multilabel else len(self.classes)

    def encode(self, targets: Any) -> tuple[np.ndarray, np.ndarray]:
        """Which labels are on, and which are known: (n_rows, n_columns) booleans."""
        expected = (len(self.classes),) if self.multilabel else ()
        if targets.shape[1:] != expected:
            kind = f"{len(self.classes)} label columns" if self.multilabel else "one class per row"
            raise ValueError(f"y has shape {targets.shape}, but earlier rows had {kind}.")
        if self.multilabel:
            dense = targets.toarray() if sparse.issparse(targets) else targets
            return dense == 1, ~np.isnan(dense)
        indicators = targets[:, None] == self.classes
        if not (known := indicators.any(axis=1)).all():
            unknown = targets[~known][:1].item()
            raise ValueError(f"y holds {unknown!r}, which is not in the classes {self.classes}.")
        labels = indicators[:, -self.n_columns :]
        return labels, np.ones_like(labels)

    def class_numbers(self, labels: np.ndarray) -> np.ndarray:
        """Each row's place in `classes`, where a row has one class."""
        return labels[:, 0].astype(int) if self.n_columns == 1 else labels.argmax(axis=1)

    def decode(self, decision: np.ndarray) -> np.ndarray:
        if self.multilabel:
            return (decision > 0).astype(int)
        chosen = (decision > 0).astype(int) if decision.ndim == 1 else decision.argmax(axis=1)
        return self.classes[chosen]
