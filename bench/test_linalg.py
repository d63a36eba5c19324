"""SVT and HSIC against NumPy: as the formulas are usually written, and by the cheapest algebra."""

import numpy as np
import pytest

from bench.plain_cisf import gram_svt
from tests.cisf import reference
from viewfuse import linalg

SVT = {"viewfuse": linalg.svt, "NumPy: SVD": reference.svt, "NumPy: Gram matrix": gram_svt}


def covariance_hsic(a, b):
    covariance = (a - a.mean(axis=0)).T @ (b - b.mean(axis=0)) / len(a)
    return np.vdot(covariance, covariance)


def kernel_hsic(a, b):
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    return np.vdot(a @ a.T, b @ b.T) / len(a) ** 2


HSIC = {
    "viewfuse": linalg.hsic,
    "NumPy: covariance": covariance_hsic,
    "NumPy: kernels": kernel_hsic,
}


@pytest.mark.parametrize("contender", SVT)
@pytest.mark.parametrize("shape", [(6, 196), (260, 1000), (457, 4096)], ids=str)
def test_svt(measure, shape, contender):
    matrix = np.random.default_rng(0).normal(size=shape)
    threshold = np.sqrt(shape[1])  # about half of the singular values survive
    expected = reference.svt(matrix, threshold)
    measure(
        lambda: SVT[contender](matrix, threshold),
        group=f"SVT | {shape}",
        contender=contender,
        check=lambda found: np.testing.assert_allclose(found, expected, atol=1e-10),
    )


@pytest.mark.parametrize("contender", HSIC)
@pytest.mark.parametrize("shape", [(1685, 6), (3499, 260), (200, 2000)], ids=str)
def test_hsic(measure, shape, contender):
    a, b = np.random.default_rng(0).normal(size=(2, *shape))
    expected = covariance_hsic(a, b)
    measure(
        lambda: HSIC[contender](a, b),
        group=f"HSIC | {shape}",
        contender=contender,
        check=lambda found: np.testing.assert_allclose(found, expected, rtol=1e-10),
    )
