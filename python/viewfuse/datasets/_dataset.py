"""What reading gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from ._limits import check_size

Matrix: TypeAlias = Any  # a NumPy array or a SciPy sparse array


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset:
    """Views and labels as read from files. It may gain fields.

    Attributes
    ----------
    views : list of (n_samples, width) float arrays
        CSR where the file is sparse. A blank cell is NaN, and a missing view a row of NaN.
    view_names : list of str
    y : (n_samples,) classes as the file has them, (n_samples, n_labels) of 0/1, or None
    label_names : list of str, or None
        A name for each column of `y`; for classes, the one key or column that they came from.
    feature_names : list of list of str, or None
        A list for each view. An indicator of a nominal feature is named ``feature=value``.
    ids : (n_samples,) of str, or None
    test_mask : (n_samples,) of bool, or None
        True in the test rows of a file that comes split.
    unused : list of str
        The keys and columns that were left out.
    """

    views: list[Matrix]
    view_names: list[str]
    y: np.ndarray | None = None
    label_names: list[str] | None = None
    feature_names: list[list[str]] | None = None
    ids: np.ndarray | None = None
    test_mask: np.ndarray | None = None
    unused: list[str] = field(default_factory=list)

    @property
    def view_sizes(self) -> tuple[int, ...]:
        """Each view's width."""
        return tuple(view.shape[1] for view in self.views)

    def __repr__(self) -> str:
        rows = self.views[0].shape[0] if self.views else 0
        widths = list(zip(self.view_names, self.view_sizes, strict=True))
        return f"Dataset(rows={rows}, views={widths}, y={getattr(self.y, 'shape', None)})"


def cut_views(data: Dataset, view_sizes: Sequence[int]) -> Dataset:
    """Cut a single view into `view_sizes`. Several views must have those widths already."""
    if data.view_sizes == tuple(view_sizes):
        return data
    if len(data.views) != 1 or data.view_sizes[0] != sum(view_sizes):
        raise ValueError(
            f"Found views of widths {data.view_sizes}, but view_sizes={tuple(view_sizes)} is "
            f"expected ({sum(view_sizes)} features in all). If the wrong keys or columns were "
            "taken, name the right ones with views= and labels=."
        )
    spans = [slice(*ends) for ends in pairwise(accumulate(view_sizes, initial=0))]
    names = data.feature_names
    return replace(
        data,
        views=[data.views[0][:, span] for span in spans],
        view_names=[f"view{i}" for i in range(len(spans))],
        feature_names=names and [names[0][span] for span in spans],
    )


def spread_rows(view: Matrix, rows: np.ndarray, n_samples: int) -> Matrix:
    """Move a view's rows to their places, with NaN in the others."""
    if np.array_equal(rows, np.arange(n_samples)):
        return view
    absent = np.setdiff1d(np.arange(n_samples), rows)
    check_size(8 * len(absent) * view.shape[1])
    blank = np.full((len(absent), view.shape[1]), np.nan, dtype=view.dtype)
    order = np.argsort(np.concatenate([rows, absent]))
    if sparse.issparse(view):
        return sparse.vstack([view, sparse.csr_array(blank)], format="csr")[order]
    return np.vstack([view, blank])[order]
