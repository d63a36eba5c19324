"""CISF's sweeps as one would write them for speed in NumPy."""

import numpy as np

from tests.cisf import reference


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
    """The statistics form on whitened views, with SVT through the Gram matrix.

    Unlike the core, it logs no objective, and its whitening counts as set-up.
    """

    def update_common(self, i):
        N = self.views[i].T.copy()
        for j in self.others(i):
            P = self.B[j] @ self.G[j][i]
            N += (2 * self.alpha / self.nu * self.mu[j] * (self.B[i] @ P.T)) @ P
        tau, cap = self.gamma * self.nu**0.5 / (2 * self.V * self.mu[i]), self.nu**0.5
        self.B[i] = gram_svt(N, tau, cap) if len(N) <= N.shape[1] else gram_svt(N.T, tau, cap).T

    def update_correlation(self):
        """The joint objective has none."""
