"""Samples on a device, from which batches are taken without a word to the host."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .._views import Matrix

_BLOCK_VALUES = 2**20


def row_blocks(n_rows: int, width: int) -> list[slice]:
    """Cut rows into runs that are cheap to hold densely."""
    size = max(1, _BLOCK_VALUES // width)
    return [slice(start, start + size) for start in range(0, n_rows, size)]


class Table:
    """A raw matrix, NaNs and all. A sparse one stays sparse, and only its batches are dense."""

    def __init__(self, matrix: Matrix, device: torch.device) -> None:
        self.device = device
        self.width = matrix.shape[1]
        self.is_sparse = sparse.issparse(matrix)
        self.has_nan = bool(np.isnan((matrix.data if self.is_sparse else matrix).min(initial=0)))
        if not self.is_sparse:
            self._values = torch.from_numpy(np.require(matrix, requirements=["C", "W"])).to(device)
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
