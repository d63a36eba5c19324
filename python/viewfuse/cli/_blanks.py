"""CISF takes no blank cells. The command line fills them, as TrustedClassifier does itself."""

import numpy as np
from scipy import sparse

from .._views import Matrix, count_nan


def feature_means(view: Matrix) -> np.ndarray:
    """Over the cells that are not blank; 0 for a feature without any."""
    if sparse.issparse(view):
        blank = np.isnan(view.data)
        blanks = np.bincount(view.indices[blank], minlength=view.shape[1])
        totals = np.bincount(view.indices[~blank], view.data[~blank], minlength=view.shape[1])
    else:
        blank = np.isnan(view)
        blanks, totals = blank.sum(axis=0), view.sum(axis=0, where=~blank, dtype=np.float64)
    return totals / np.maximum(view.shape[0] - blanks, 1)


def fill_blanks(view: Matrix, means: np.ndarray) -> Matrix:
    """Put each feature's mean into its blank cells. A row that is all blank stays missing."""
    blanks = count_nan(view)
    stray = (blanks > 0) & (blanks < view.shape[1])
    if not stray.any():
        return view
    if not sparse.issparse(view):
        return np.where(np.isnan(view) & stray[:, None], means.astype(view.dtype), view)
    filled = view.copy()
    cells = np.isnan(view.data) & np.repeat(stray, np.diff(view.indptr))
    filled.data[cells] = means[view.indices[cells]]
    return filled
