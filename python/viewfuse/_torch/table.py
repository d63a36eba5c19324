"""Rows on a device, from which batches are taken without host synchronisation."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .._data.views import Views, side_by_side


class Table:
    """The raw views side by side. Sparse ones stay sparse, and only a batch is dense."""

    def __init__(self, views: Views, device: str) -> None:
        matrix = side_by_side(views.matrices)
        self.device = torch.device(device)
        self.width = matrix.shape[1]
        self.is_sparse = sparse.issparse(matrix)
        self.present = self.put(views.present)
        if not self.is_sparse:
            self._values = self.put(np.ascontiguousarray(matrix))
            return
        # One zero is added at the end, for the slots beyond a row's last entry to read.
        self._values = self.put(np.append(matrix.data, matrix.dtype.type(0)))
        self._columns = self.put(np.append(matrix.indices, 0).astype(np.int64))
        self._starts = self.put(matrix.indptr.astype(np.int64))
        self._slots = self.put(np.arange(np.diff(matrix.indptr).max()))

    def put(self, array: np.ndarray) -> Tensor:
        """Move an array to the table's device."""
        return torch.from_numpy(array).to(self.device)

    def take(self, rows: Tensor) -> Tensor:
        """(n,) row numbers -> a new dense (n, width) tensor, in the matrix's dtype."""
        if not self.is_sparse:
            return self._values.index_select(0, rows)
        entries = self._starts[rows, None] + self._slots
        entries = entries.masked_fill(entries >= self._starts[rows + 1, None], -1)
        dense = self._values.new_zeros(len(rows), self.width)
        return dense.scatter_add_(1, self._columns[entries], self._values[entries])
