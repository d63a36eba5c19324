"""A view is incomplete in a row that has far more blank cells than the training rows had."""

import numpy as np

from .._data.views import Views, may_have_nan, spans
from .._features.samples import Samples, spread_out

_SAMPLE_ROWS = 4096
_MARGIN_SHARE, _MARGIN_CELLS = 0.1, 1.5


def count_blanks(views: Views, input_columns: np.ndarray) -> np.ndarray:
    """(N, V). A category counts once, so `input_columns` gives each encoded column's source."""
    counts = np.zeros((views.n_rows, len(views.matrices)))
    for view, (matrix, span) in enumerate(zip(views.matrices, spans(views.widths), strict=True)):
        if may_have_nan(matrix):
            is_first = np.diff(input_columns[span], prepend=-1) != 0
            counts[:, view] = (matrix != matrix) @ is_first.astype(np.float32)
    return counts


def most_blanks(samples: Samples, input_columns: np.ndarray) -> np.ndarray:
    """(V,): the most blank cells with which a view is still complete."""
    sample = samples[spread_out(len(samples), _SAMPLE_ROWS)]
    counts = np.vstack([count_blanks(own.gather(), input_columns) for own in sample.blocks()])
    usual = [
        np.quantile(c[has], 0.99) if has.any() else 0
        for c, has in zip(counts.T, sample.present.T, strict=True)
    ]
    sizes = np.array([len(np.unique(input_columns[span])) for span in spans(samples.views.widths)])
    return usual + np.maximum(_MARGIN_SHARE * sizes, _MARGIN_CELLS)
