import numpy as np
import pytest
from scipy import sparse

from viewfuse.datasets import add_noise


@pytest.fixture
def views():
    rng = np.random.default_rng(0)
    return [rng.normal(size=(4000, 3)) * [1, 100, 0], rng.integers(9, size=(4000, 2))]


def test_noise_is_in_units_of_each_deviation(views):
    before = views[0].copy()
    (first, second), noisy = add_noise(views, view=0, fraction=0.5, intensity=2, random_state=0)
    assert noisy.sum() == 2000
    np.testing.assert_allclose((first - before)[noisy].std(axis=0), [2, 200, 0], rtol=0.06)
    np.testing.assert_array_equal(first[~noisy], before[~noisy])
    np.testing.assert_array_equal(views[0], before)
    assert second is views[1]


def test_several_views_are_hit_in_the_same_rows(views):
    given = [views[0], sparse.csr_array(views[1])]
    result, noisy = add_noise(given, view=[0, -1], fraction=0.1, random_state=0)
    again, _ = add_noise(views, view=[0, 1], fraction=0.1, random_state=0)
    for clean, corrupt, repeated in zip(views, result, again, strict=True):
        np.testing.assert_array_equal((clean != corrupt).any(axis=1), noisy)
        np.testing.assert_array_equal(corrupt, repeated)


def test_missing_values_stay_missing(views):
    views[0][:5] = views[0][:, 2] = np.nan
    result, _ = add_noise(views, view=0, random_state=0)
    np.testing.assert_array_equal(np.isnan(result[0]), np.isnan(views[0]))


@pytest.mark.parametrize("bad", [{"view": 2}, {"view": "a"}, {"fraction": 2}, {"intensity": -1}])
def test_bad_options(views, bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must"):
        add_noise(views, **{"view": 0} | bad)


def test_a_matrix_is_not_a_list_of_views(views):
    with pytest.raises(ValueError, match="list of 2-D"):
        add_noise(views[0], view=0)
