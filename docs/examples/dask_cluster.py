"""Fit CISF on rows that no one process ever holds: python docs/examples/dask_cluster.py

The rows are synthetic. For a real cluster, give `Client` its scheduler's address, and read X and Y
with dask.array.from_zarr or the like. Every worker needs viewfuse installed.
"""

import dask.array as da
import numpy as np
from distributed import Client

from viewfuse import CISFClassifier
from viewfuse.metrics import ranking_average_precision

VIEW_SIZES = (40, 60)
N_LABELS = 8


def fit_and_score(n_blocks: int, block_rows: int) -> float:
    shape = (n_blocks * block_rows, sum(VIEW_SIZES))
    X = da.random.default_rng(0).normal(size=shape, chunks=(block_rows, -1))
    Y = X @ np.random.default_rng(0).normal(size=(shape[1], N_LABELS)) > 5

    # The workers reduce their blocks to one covariance matrix, and only that comes back.
    model = CISFClassifier(VIEW_SIZES).fit(X[block_rows:], Y[block_rows:])

    # Prediction is row by row, so it maps over the blocks.
    scores = X.map_blocks(
        model.decision_function, chunks=(block_rows, N_LABELS), meta=np.empty((0, 0))
    )
    return ranking_average_precision(Y[:block_rows].compute(), scores[:block_rows].compute())


if __name__ == "__main__":
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        precision = fit_and_score(n_blocks=40, block_rows=50_000)
    print(f"Average precision on the held-out block: {precision:.3f}")
