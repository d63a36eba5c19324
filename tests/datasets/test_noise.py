import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from viewfuse.datasets import add_conflict, add_noise, drop_views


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


def numbered_views(n_rows=600, n_views=3):
    """Each cell holds its row's number."""
    return [np.repeat(np.arange(n_rows, dtype=float)[:, None], 2, axis=1) for _ in range(n_views)]


def first_columns(views):
    return np.column_stack([sparse.csr_array(view).toarray()[:, 0] for view in views])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_array])
def test_a_conflict_is_one_view_from_a_row_of_another_class(form):
    y, views = np.array(list("abc"))[np.arange(600) % 3], list(map(form, numbered_views()))
    result, swapped = add_conflict(views, y, fraction=0.5, random_state=0)
    source = first_columns(result).astype(int)
    is_foreign = source != np.arange(600)[:, None]
    assert swapped.sum() == 300
    np.testing.assert_array_equal(is_foreign.sum(axis=1), swapped)
    np.testing.assert_array_equal(y[source] != y[:, None], is_foreign)
    np.testing.assert_allclose(is_foreign.sum(axis=0), 100, atol=25)
    assert set(y[source[y == "a"]].ravel()) == {"a", "b", "c"}
    np.testing.assert_array_equal(first_columns(views), first_columns(numbered_views()))


def test_a_conflict_neither_fills_nor_brings_a_missing_view():
    y, views = np.arange(600) % 2, numbered_views(n_views=2)
    views[0][:300] = views[1][y == 1] = np.nan
    result, swapped = add_conflict(views, y, view=[0, 1], random_state=0)
    np.testing.assert_array_equal(np.isnan(result[0]), np.isnan(views[0]))
    np.testing.assert_array_equal(result[1], views[1])  # only one class has it
    np.testing.assert_array_equal(swapped, np.arange(600) >= 300)


def test_a_conflict_of_label_sets_comes_from_another_set():
    Y = np.array([[0, 1], [1, 1], [np.nan, 1]])[np.arange(600) % 3]
    (view,), _ = add_conflict(numbered_views(n_views=1), Y, random_state=0)
    assert (view[:, 0] % 3 != np.arange(600) % 3).all()
    with pytest.raises(ValueError, match="only one class"):
        add_conflict([view], np.ones(600))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_row_loses_one_of_its_views_but_not_its_last(form):
    views = numbered_views()
    views[0][:200] = views[1][:100] = np.nan
    result, dropped = drop_views(list(map(form, views)), random_state=0)
    left = first_columns(result)
    assert (~np.isnan(left)).sum(axis=1).tolist() == [1] * 200 + [2] * 400
    np.testing.assert_array_equal(np.nanmean(left, axis=1), np.arange(600))
    np.testing.assert_array_equal(dropped, np.arange(600) >= 100)
    assert np.isnan(first_columns(drop_views(views, view=-1)[0])[:, 2]).all()
    assert not np.isnan(views[2]).any()


def test_frames_keep_their_index_and_their_words():
    frame = pd.DataFrame({"age": [30, 40], "sex": ["f", "m"]}, index=["x", "y"])
    (swapped,), _ = add_conflict([frame], [0, 1])
    pd.testing.assert_frame_equal(swapped, frame[::-1].set_axis(frame.index))
    (left,), dropped = drop_views([frame], view=0, fraction=0.5, random_state=0)
    assert left.isna().all(axis=1).tolist() == dropped.tolist()
    assert left[~dropped].to_numpy().tolist() == frame[~dropped].to_numpy().tolist()
