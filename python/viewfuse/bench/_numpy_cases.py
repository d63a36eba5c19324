"""SVT, HSIC and the loss against NumPy: by the usual formulas, and by the cheapest algebra."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import expit

from .. import linalg
from ..numpy import trusted_loss_and_grad
from ._case import OURS, Case, Trial, require_close


def cases() -> Iterator[Case]:
    svt = {OURS: linalg.svt, "NumPy: SVD": _svd_svt, "NumPy: Gram matrix": _gram_svt}
    for i, shape in enumerate([(6, 196), (260, 1000), (457, 4096)]):
        yield Case("SVT", str(shape), dict(svt), partial(_svt_trial, shape), is_quick=i < 2)

    hsic = {
        OURS: linalg.hsic,
        "NumPy: covariance": _covariance_hsic,
        "NumPy: kernels": _kernel_hsic,
    }
    for i, shape in enumerate([(1685, 6), (3499, 260), (200, 2000)]):
        yield Case("HSIC", str(shape), dict(hsic), partial(_hsic_trial, shape), is_quick=i == 0)

    ours = partial(
        trusted_loss_and_grad, activation="softplus", consistency_weight=0.5, n_threads=1
    )
    loss: dict[str, Callable] = {OURS: ours, "NumPy": _loss_and_gradient}
    for size in [(256, 6, 10), (4096, 2, 101)]:
        job = "loss: NumPy arrays, one thread"
        yield Case(job, str(size), dict(loss), partial(_loss_trial, size), is_quick=True)


def _svt_trial(shape: tuple[int, int]) -> Trial:
    matrix = np.random.default_rng(0).normal(size=shape)
    threshold = np.sqrt(shape[1])  # about half of the singular values survive
    check = partial(require_close, truth=_svd_svt(matrix, threshold), tolerance=1e-10)
    return Trial(lambda svt: svt(matrix, threshold), check)


def _svd_svt(matrix: np.ndarray, threshold: float) -> np.ndarray:
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    rank = (values > threshold).sum()
    return (left[:, :rank] * (values[:rank] - threshold)) @ right[:rank]


def _gram_svt(matrix: np.ndarray, threshold: float) -> np.ndarray:
    """For a wide matrix and a positive threshold."""
    squares, vectors = np.linalg.eigh(matrix @ matrix.T)
    first = squares.searchsorted(threshold**2, side="right")
    vectors, shares = vectors[:, first:], 1 - threshold / np.sqrt(squares[first:])
    return np.linalg.multi_dot([vectors * shares, vectors.T, matrix])


def _hsic_trial(shape: tuple[int, int]) -> Trial:
    a, b = np.random.default_rng(0).normal(size=(2, *shape))
    check = partial(require_close, truth=_covariance_hsic(a, b), tolerance=1e-10)
    return Trial(lambda hsic: hsic(a, b), check)


def _covariance_hsic(a: np.ndarray, b: np.ndarray) -> float:
    covariance = (a - a.mean(axis=0)).T @ (b - b.mean(axis=0)) / len(a)
    return np.vdot(covariance, covariance)


def _kernel_hsic(a: np.ndarray, b: np.ndarray) -> float:
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    return np.vdot(a @ a.T, b @ b.T) / len(a) ** 2


def _loss_trial(shape: tuple[int, int, int]) -> Trial:
    rng = np.random.default_rng(0)
    logits, target = rng.standard_normal(shape, np.float32), rng.integers(shape[2], size=shape[0])
    truths = _loss_and_gradient(logits.astype(np.float64), target)

    def check(results: tuple) -> None:
        for result, truth in zip(results, truths, strict=True):
            require_close(result, truth, 1e-3)

    return Trial(lambda loss: loss(logits, target), check)


def _loss_and_gradient(logits: np.ndarray, target: np.ndarray) -> tuple[float, np.ndarray]:
    """TMDL-OA's mean loss with softplus and a consistency weight of 0.5, differentiated by hand."""
    rows, views, classes = logits.shape
    z = np.ascontiguousarray(logits.transpose(1, 2, 0))  # (V, K, N), so that NumPy's loops are long
    alpha = np.log1p(np.exp(-abs(z))) + np.maximum(z, 0) + 1

    fused = alpha.sum(axis=0) - (views - 1)
    strength = fused.sum(axis=0)
    p = fused / strength
    error, spread = p - (np.arange(classes)[:, None] == target), 1 - (p * p).sum(axis=0)
    loss = (error * error).sum(axis=0) + spread / (strength + 1)
    by_p = 2 * (error - p / (strength + 1))
    by_fused = (by_p - (p * by_p).sum(axis=0)) / strength - spread / (strength + 1) ** 2

    strength = alpha.sum(axis=1, keepdims=True)
    p = alpha / strength
    by_p = (views - 1) * np.log2(2 * p)
    for m, v in combinations(range(views), 2):
        mixed = np.log2(p[m] + p[v])
        by_p[m] -= mixed
        by_p[v] -= mixed
    by_p *= 0.5 / (views - 1)
    by_view = (p * by_p).sum(axis=1, keepdims=True)
    gradient = (by_fused + (by_p - by_view) / strength) * expit(z) / rows
    return (loss.sum() + by_view.sum()) / rows, gradient.transpose(2, 0, 1)
