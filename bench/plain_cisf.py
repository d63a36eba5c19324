"""CISF's sweeps as one would write them for speed in NumPy."""

import numpy as np

from viewfuse.reference import cisf as reference


def gram_spectrum(matrix, threshold, cap):
    """A wide matrix's left singular vectors that survive, and the share of each value that does."""
    squares, vectors = np.linalg.eigh(matrix @ matrix.T)
    first = squares.searchsorted(threshold**2, side="right")
    values = np.sqrt(squares[first:])
    return vectors[:, first:], np.minimum(values - threshold, cap) / values


def gram_svt(matrix, threshold, cap=np.inf):
    """For a wide matrix and a positive threshold."""
    vectors, shares = gram_spectrum(matrix, threshold, cap)
    return np.linalg.multi_dot([vectors * shares, vectors.T, matrix])


class NumPySolver(reference.Solver):
    """The statistics form with the core's shortcuts. Unlike the core, it logs no objective.

    SVT goes through the Gram matrix, and a B_i of low rank is coupled through its thin factor.
    """

    def __post_init__(self):
        super().__post_init__()
        self.C, self.bases = list(self.B), [None] * self.V  # B_i = basis C_i

    def update_common(self, i):
        tangent = 0
        for j in self.others(i):
            P = self.C[j] @ self.G[j][i]
            tangent += (2 * self.alpha / self.nu * self.mu[j] * (self.C[i] @ P.T)) @ P
        N = self.views[i].T - self.E[i]
        N += tangent if self.bases[i] is None else self.bases[i] @ tangent
        tau, cap = self.gamma * self.nu**0.5 / (2 * self.V * self.mu[i]), self.nu**0.5
        self.bases[i] = None
        if len(N) > N.shape[1]:
            self.B[i] = self.C[i] = gram_svt(N.T, tau, cap).T
            return
        vectors, shares = gram_spectrum(N, tau, cap)
        if 2 * len(shares) > len(N):
            self.B[i] = self.C[i] = (vectors * shares) @ vectors.T @ N
        else:
            self.bases[i], self.C[i] = vectors, (vectors * shares).T @ N
            self.B[i] = vectors @ self.C[i]
