"""CISF's sweeps as one would write them for speed in NumPy."""

import numpy as np

from viewfuse.reference import cisf as reference


def gram_svt(matrix, threshold, cap=np.inf):
    """For a wide matrix and a positive threshold."""
    squares, vectors = np.linalg.eigh(matrix @ matrix.T)
    values = np.sqrt(np.maximum(squares, threshold**2))
    return (vectors * (np.minimum(values - threshold, cap) / values)) @ vectors.T @ matrix


class NumPySolver(reference.Solver):
    """The statistics form with the core's route to SVT. Unlike the core, it logs no objective."""

    @staticmethod
    def svt(matrix, threshold, cap):
        if len(matrix) > matrix.shape[1]:
            return gram_svt(matrix.T, threshold, cap).T
        return gram_svt(matrix, threshold, cap)
