import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.cisf import reference
from viewfuse.linalg import hsic, svt

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "padded": lambda a: np.pad(a, 2)[2:-2, 2:-2],
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
}
layouts = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def graded_matrix(shape):
    """Singular values from 1 down to 1e-10."""
    left, values, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), False)
    return (left * np.logspace(0, -10, len(values))) @ right


@layouts
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (12, 12), (20, 150), (150, 20)])
def test_svt_matches_the_svd_at_every_threshold(shape, layout):
    for matrix in graded_matrix(shape), np.random.default_rng(0).normal(size=shape) / 16:
        given = layout(matrix.copy())
        for threshold in (0, 1e-9, 9e-5, 1.1e-4, 1e-2, 0.5, 2, np.inf):
            assert_allclose(svt(given, threshold), reference.svt(matrix, threshold), atol=1e-12)
        assert_array_equal(given, matrix)


@pytest.mark.parametrize("scale", [1e-300, 1e-160, 1e160, 1e300])
def test_svt_where_squares_would_not_fit(scale):
    matrix = graded_matrix((6, 10))
    assert_allclose(svt(matrix * scale, scale / 100) / scale, svt(matrix, 0.01), atol=1e-12)


def test_svt_by_hand():
    assert_allclose(svt([[3, 0], [0, -1]], 2), [[1, 0], [0, 0]], atol=1e-15)
    assert_array_equal(svt(np.zeros((2, 3)), 1), np.zeros((2, 3)))
    assert_allclose(svt(np.broadcast_to(1.0, (4, 4)), 2), np.full((4, 4), 0.5))


@layouts
@pytest.mark.parametrize(("n", "p", "q"), [(1, 2, 2), (30, 1, 4), (10, 50, 60), (600, 3, 5)])
def test_hsic_matches_the_kernel_formula(n, p, q, layout):
    rng = np.random.default_rng(0)
    a, b = rng.normal(3, 1, (n, p)), rng.normal(size=(n, q))
    assert hsic(layout(a), layout(b)) == pytest.approx(reference.hsic(a, b), rel=1e-11)
    assert hsic(b + 1e8, a - 1e8) == pytest.approx(hsic(a, b), rel=1e-6)


def test_hsic_of_two_vectors_is_their_squared_covariance():
    a = np.arange(300_000) % 2  # a kernel matrix would take 720 GB
    assert hsic(a, 3 * a) == pytest.approx(0.75**2)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (svt, ([[1.0]], -1), "threshold must be"),
        (svt, ([[1.0]], np.nan), "threshold must be"),
        (svt, ([[1.0]], "1"), "threshold must be"),
        (svt, ([[np.nan]], 1), "matrix contains NaN"),
        (svt, ([1.0, 2.0], 1), r"shape \(2,\)"),
        (svt, ([[1j]], 1), "complex128"),
        (hsic, ([1, 2], [1, 2, 3]), "have 2 and 3 rows"),
        (hsic, ([1, 2], [1, np.inf]), "b contains NaN or infinity"),
        (hsic, ([], []), "non-empty"),
    ],
)
def test_bad_input_is_named(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
