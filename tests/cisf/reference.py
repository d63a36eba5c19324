"""CISF in plain NumPy, formula by formula. It is the oracle for the compiled solver, and is slow.

The symbols are those of docs/cisf-method.md. As there, samples are columns; only `Problem` and
`Solver.predict` take them as rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.linalg import norm


def svt(matrix: np.ndarray, threshold: float, cap: float = np.inf) -> np.ndarray:
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    return (left * np.clip(values - threshold, 0, cap)) @ right


def hsic(a: np.ndarray, b: np.ndarray) -> float:
    """Samples are rows."""
    n = len(a)
    centring = np.eye(n) - 1 / n
    return float(np.trace(a @ a.T @ centring @ b @ b.T @ centring) / n**2)


class View:
    """One view, centred, scaled and whitened. It must have a feature that varies."""

    def __init__(
        self, rows: np.ndarray, Y: np.ndarray, ridge: float | None, standardize: bool
    ) -> None:
        n = len(rows)
        self.mean, variance = rows.mean(axis=0), rows.var(axis=0)
        varies = variance > 1e-24 * self.mean**2
        self.scale = varies / np.sqrt(np.where(varies & standardize, variance, 1))
        self.scale /= np.sqrt(np.sum(self.scale**2 * variance))
        self.X = self.prepare(rows)

        eigenvalues, U = np.linalg.eigh(self.X @ self.X.T / n)
        kept = eigenvalues > 1e-12 * eigenvalues[-1]
        self.eigenvalues, self.U = eigenvalues[kept], U[:, kept]
        self.ridge = self.cross_validated_ridge(Y) if ridge is None else ridge
        self.L = np.sqrt(self.eigenvalues + self.ridge)
        self.Z = (self.U / self.L).T @ self.X / np.sqrt(n)
        self.T = Y @ self.Z.T / np.sqrt(n)
        self.c = np.sum(Y**2) / n - np.sum(self.T**2)

    def prepare(self, rows: np.ndarray) -> np.ndarray:
        return ((rows - self.mean) * self.scale).T

    def cross_validated_ridge(self, Y: np.ndarray) -> float:
        n, values = Y.shape[1], self.eigenvalues
        energy = np.sum((Y @ self.X.T @ self.U / n) ** 2, axis=0)

        def score(ridge: float) -> float:
            error = np.sum(Y**2) / n - np.sum(energy * (values + 2 * ridge) / (values + ridge) ** 2)
            freedom = n - 1 - np.sum(values / (values + ridge))
            if freedom < 0.1 * (n - 1):
                return np.inf
            return max(error, 0) / freedom**2

        return min((10 ** (k / 4) for k in range(-24, 5)), key=score)


class Problem:
    def __init__(
        self,
        views: Sequence[np.ndarray],
        labels: np.ndarray,
        *,
        ridge: float | None = None,
        standardize: bool = True,
        unit_length: bool = False,
    ) -> None:
        self.n, self.q = labels.shape
        self.unit_length = unit_length
        self.label_mean = labels.mean(axis=0)
        self.Y = (labels - self.label_mean).T
        variances = np.linalg.eigvalsh(self.Y @ self.Y.T / self.n)
        self.v, self.nu = variances.sum(), variances[-1]
        self.views = [View(self.rows(view), self.Y, ridge, standardize) for view in views]
        self.G = [[a.Z @ b.Z.T for b in self.views] for a in self.views]

    def rows(self, view: np.ndarray) -> np.ndarray:
        view = np.asarray(view, dtype=np.float64)
        return view / norm(view, axis=1, keepdims=True) if self.unit_length else view


@dataclass
class Solver:
    """Block coordinate descent."""

    problem: Problem
    objective: str = "joint"
    alpha: float = 0.1
    beta: float = 0.1
    gamma: float = 0.05
    eta: float = 1.0
    kappa: float = 0.1
    common: bool = True
    individual: bool = True
    label_correlation: bool = True

    def __post_init__(self) -> None:
        self.views, self.G, self.nu = self.problem.views, self.problem.G, self.problem.nu
        self.V, self.identity = len(self.views), np.eye(self.problem.q)
        self.separate = self.individual and self.objective == "separate"
        self.B = [view.T * self.common for view in self.views]
        self.D = [np.zeros_like(view.T) for view in self.views]  # W_i L_i
        self.E = [np.zeros_like(view.T) for view in self.views]  # S D_i
        self.S = self.identity
        self.update_weights()

    def run(self, max_iter: int = 50, tol: float = 1e-4) -> int:
        """Sweep until nothing moves, and return the number of sweeps."""
        scale = sum(np.vdot(view.T, view.T) for view in self.views)
        for sweeps in range(1, max_iter + 1):
            maps, mu = self.B + self.E, self.mu
            moved = self.sweep()
            moved += sum(norm(a - b) ** 2 for a, b in zip(maps, self.B + self.E, strict=True))
            if moved <= tol**2 * scale and np.abs(self.mu - mu).max() <= tol:
                return sweeps
        return max_iter

    def sweep(self) -> float:
        """Returns the squared violation of the constraints, of which this solver has none."""
        self.update_maps()
        self.update_correlation()
        self.update_weights()
        return 0.0

    def update_maps(self) -> None:
        if self.common:
            for i in range(self.V):
                self.update_common(i)
        if self.separate:
            s, basis = np.linalg.eigh(self.S.T @ self.S)
            for i in range(self.V):
                self.update_individual(i, s, basis)

    def others(self, i: int) -> list[int]:
        return [j for j in range(self.V) if j != i]

    def update_common(self, i: int) -> None:
        N = self.views[i].T - self.E[i]
        for j in self.others(i):
            P = self.B[j] @ self.G[j][i]
            N += (2 * self.alpha / self.nu * self.mu[j] * (self.B[i] @ P.T)) @ P
        tau = self.gamma * self.nu**0.5 / (2 * self.V * self.mu[i])
        self.B[i] = svt(N, tau, self.nu**0.5)

    def update_individual(self, i: int, s: np.ndarray, basis: np.ndarray) -> None:
        """`s` and `basis` are the eigenvalues and eigenvectors of S'S."""
        view = self.views[i]
        N = self.S.T @ (view.T - self.B[i])
        for j in self.others(i):
            N -= self.beta * self.mu[j] * (self.D[j] @ self.G[j][i])
        variance = view.eigenvalues + view.ridge
        shrinkage = self.eta / (self.V * self.mu[i])
        self.D[i] = basis @ (basis.T @ N * variance / (s[:, None] * variance + shrinkage))

    def update_correlation(self) -> None:
        if self.separate and self.label_correlation:
            left = right = self.kappa * self.nu * self.identity
            for mu, view, B, D in zip(self.mu, self.views, self.B, self.D, strict=True):
                left = left + mu * ((view.T - B) @ D.T)
                right = right + mu * (D @ D.T)
            self.S = np.linalg.solve(right, left.T).T
        self.E = [self.S @ D for D in self.D]

    def update_weights(self) -> None:
        parts = zip(self.views, self.B, self.E, strict=True)
        residuals = [view.c + norm(view.T - B - E) ** 2 for view, B, E in parts]
        inverse = np.maximum(residuals, 1e-12 * self.problem.v) ** -0.5
        self.mu = inverse / inverse.sum()

    def in_features(self, i: int, whitened: np.ndarray) -> np.ndarray:
        """The map on X_i that a (q, r_i) matrix stands for."""
        return (whitened / self.views[i].L) @ self.views[i].U.T

    def loss(self) -> float:
        """J, from the maps on the features and n x n kernel matrices."""
        n, Y, mu = self.problem.n, self.problem.Y, self.mu
        common = [self.in_features(i, B) for i, B in enumerate(self.B)]  # S Wc_i
        individual = [self.in_features(i, D) for i, D in enumerate(self.D)]  # Wd_i
        total = self.kappa * self.nu * norm(self.S - self.identity) ** 2
        for i, view in enumerate(self.views):
            F = common[i] + self.S @ individual[i]
            total += mu[i] * (norm(Y - F @ view.X) ** 2 / n + view.ridge * norm(F) ** 2)
            total += self.gamma * self.nu**0.5 / self.V * norm(self.B[i], "nuc")
            total += self.eta / self.V * norm(individual[i]) ** 2
        for i, j in permutations(range(self.V), 2):
            X_i, X_j = self.views[i].X, self.views[j].X
            dependence = hsic((common[i] @ X_i).T, (common[j] @ X_j).T)
            overlap = np.vdot(individual[i] @ X_i, individual[j] @ X_j) / n
            total += mu[i] * mu[j] * (self.beta * overlap - self.alpha / self.nu * dependence)
        return float(total)

    def individual_maps(self) -> list[np.ndarray]:
        """S Wd_i on each X_i. Joint ones are found from the final common maps, by least squares."""
        if self.separate or not self.individual or (self.V == 1 and self.common):
            return [self.in_features(i, E) for i, E in enumerate(self.E)]
        ridges, n = np.array([view.ridge for view in self.views]), self.problem.n
        penalties = self.eta * self.mu * np.sqrt(ridges * np.prod(ridges**self.mu))
        widths = [len(view.X) for view in self.views]
        X = np.vstack([mu * view.X for mu, view in zip(self.mu, self.views, strict=True)])
        common = np.hstack([self.in_features(i, B) for i, B in enumerate(self.B)])
        design = np.hstack([X / np.sqrt(n), np.diag(np.sqrt(np.repeat(penalties, widths)))])
        residual = np.pad((self.problem.Y - common @ X) / np.sqrt(n), [(0, 0), (0, len(X))])
        return np.split(np.linalg.lstsq(design.T, residual.T)[0].T, np.cumsum(widths)[:-1], axis=1)

    def fused(self, present: Sequence[int], views: Sequence[np.ndarray]) -> np.ndarray:
        """The weighted mean of the scores of prepared views, (q, n)."""
        counts = self.separate or len(present) == self.V
        maps = self.individual_maps()
        scores = [(self.in_features(i, self.B[i]) + counts * maps[i]) @ views[i] for i in present]
        return np.average(scores, axis=0, weights=self.mu[list(present)])

    def gain(self, present: Sequence[int]) -> float:
        scores = self.fused(present, [view.X for view in self.views])
        covariance, variance = np.vdot(scores, self.problem.Y), np.vdot(scores, scores)
        return min(10.0, float(covariance / variance)) if covariance > 0 and variance > 0 else 1.0

    def predict(
        self,
        views: Sequence[np.ndarray],
        *,
        gain: float | None = None,
        present: Sequence[int] | None = None,
    ) -> np.ndarray:
        """Scores, (n, q), from the views that are `present`. A label is on above 0.5."""
        present = range(self.V) if present is None else present
        prepared = [v.prepare(self.problem.rows(x)) for v, x in zip(self.views, views, strict=True)]
        gain = self.gain(present) if gain is None else gain
        return self.problem.label_mean + gain * self.fused(present, prepared).T


class MultiplierSolver(Solver):
    """The paper's Algorithm 1: copies a_i of the common scores, found by n x n solves."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.penalty = 4 * self.alpha + 0.1  # lambda
        self.a = [B @ view.Z for B, view in zip(self.B, self.views, strict=True)]
        self.M = [np.zeros_like(a) for a in self.a]

    def sweep(self) -> float:
        self.update_maps()
        for i in range(self.V):
            self.update_copy(i)
        self.update_correlation()
        gaps = [a - B @ view.Z for a, B, view in zip(self.a, self.B, self.views, strict=True)]
        self.M = [M + self.penalty * gap for M, gap in zip(self.M, gaps, strict=True)]
        self.update_weights()
        return sum(float(norm(gap)) ** 2 for gap in gaps)

    def update_common(self, i: int) -> None:
        view, B, curvature = self.views[i], self.B[i], 2 * self.mu[i] + self.penalty
        N = (
            2 * self.mu[i] * (view.T - self.E[i])
            + (self.penalty * self.a[i] + self.M[i]) @ view.Z.T
        )
        N += self.penalty * (B - B @ self.G[i][i])
        tau = self.gamma * self.nu**0.5 / (self.V * curvature)
        self.B[i] = svt(N / curvature, tau, self.nu**0.5)

    def update_copy(self, i: int) -> None:
        system = self.penalty * np.eye(self.problem.n)
        for j in self.others(i):
            system -= (4 * self.alpha / self.nu * self.mu[i] * self.mu[j] * self.a[j].T) @ self.a[j]
        right = self.penalty * self.B[i] @ self.views[i].Z - self.M[i]
        self.a[i] = np.linalg.solve(system, right.T).T
