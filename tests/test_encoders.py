"""Categories keep their codes apart, and text keeps its words whole."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from viewfuse._data.encoders import Categories, Text
from viewfuse._data.fitting import fit_schema

LONG = [1234567890123456001, 1234567890123456002, 1234567890123456003]


def dense(views):
    return np.hstack([m.toarray() if sparse.issparse(m) else m for m in views.with_nan_rows()])


def codes_of(known, new):
    return Categories.fit(np.array(known, object), "c").codes(np.array(new, object), "c").tolist()


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(LONG),
        pd.Series(LONG, dtype="uint64"),
        pd.Series([*LONG, None], dtype="Int64"),
        pd.Series([*LONG, None], dtype=object),
        pd.Series(pd.Categorical([*LONG, None])),
        pd.Series(map(str, LONG)),
        pd.Series(["0042", "042", "42"]),
        pd.Series(["100", "1E2", "1e2"]),
        pd.Series(["V10", "250.1", "250.10"]),
    ],
    ids=lambda column: f"{column.dtype}-{column[0]}",
)
def test_different_codes_never_merge(column):
    frame = pd.DataFrame({"c": column, "x": 0.5})
    schema, views = fit_schema(frame, categorical="c")
    assert_array_equal(dense(views)[:3, :3], np.eye(3))
    assert_array_equal(dense(schema.transform(frame[::-1], "")), dense(views)[::-1])


def test_long_codes_in_an_array_or_a_polars_frame_stay_apart():
    polars = pytest.importorskip("polars")
    for X in (np.array(LONG)[:, None], polars.DataFrame({"c": [*LONG, None]})):
        assert_array_equal(dense(fit_schema(X, categorical=0)[1])[:3], np.eye(3))


def test_digits_that_would_merge_as_numbers_are_a_category():
    assert fit_schema(pd.DataFrame({"c": ["042", "0042", "7"]}))[0].widths == (3,)
    assert fit_schema(pd.DataFrame({"c": ["042", "0043", "7"]}))[0].widths == (1,)


def test_one_value_has_several_spellings():
    assert codes_of([3, 4], [3.0, "3", " 3.0 ", "04", np.float32(4)]) == [0, 0, 0, 1, 1]
    assert codes_of(["07", "08"], [8, 7.0]) == [1, 0]  # as a reader of CSV files leaves them
    assert codes_of(["female", "male"], ["Male", "FEMALE"]) == [1, 0]


@pytest.mark.parametrize(
    ("known", "new"),
    [
        (["250.1", "V10"], "250.10"),
        ([str(LONG[0]), "V10"], str(LONG[1])),
        (LONG[:2], LONG[2]),
        (["042", "0042"], 42),
        (["aB", "Ab"], "ab"),
    ],
)
def test_a_value_that_fits_no_level_or_several_is_unseen(known, new):
    with pytest.warns(UserWarning, match="which fit did not see"):
        assert codes_of(known, [new]) == [-1]


def test_old_models_match_values_as_they_did():
    old = Categories(["250.1", "male"], matching="float")
    with pytest.warns(UserWarning, match="holds 'Male'"):
        assert old.codes(np.array(["250.10", "Male"], object), "c").tolist() == [0, -1]


def test_a_categorical_of_numbers_is_a_category():
    frame = pd.DataFrame({"ward": pd.Categorical([5, 1, 2, 1]), "x": [0.1, 0.2, 0.3, 0.4]})
    schema, views = fit_schema(frame)
    assert schema.levels == {0: ["1", "2", "5"]}
    assert_array_equal(dense(schema.transform(frame.astype(float), "")), dense(views))


def test_the_memory_of_many_levels_follows_the_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"zip": rng.integers(5000, size=20_000), "x": rng.normal(size=20_000)})
    tracemalloc.start()
    (matrix,) = fit_schema(frame, categorical="zip")[1].matrices
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert matrix.nnz == 40_000
    assert peak < 20 * 2**20  # dense indicators would take 750 MiB


def test_a_view_with_many_levels_is_missing_only_if_all_its_cells_are_blank():
    frame = pd.DataFrame({"zip": np.arange(600) % 200, "x": 0.5})
    schema, _ = fit_schema(frame, categorical="zip")
    new = pd.DataFrame({"zip": [1, None, 1, None], "x": [1, 1, None, None]})
    assert schema.transform(new, "").present[:, 0].tolist() == [True, True, True, False]


@pytest.mark.parametrize("dtype", [bool, float])
def test_sparse_dummies_stay_sparse(dtype):
    frame = pd.DataFrame({"x": [0.5, np.nan, 0], "c": list("abc")})
    found = fit_schema(pd.get_dummies(frame, sparse=True, dtype=dtype))[1]
    assert sparse.issparse(found.matrices[0])
    assert_array_equal(dense(found), pd.get_dummies(frame, dtype=float))


def test_a_sparse_frame_keeps_its_blanks():
    frame = pd.DataFrame({"a": [1, np.nan, 0], "b": [np.nan, 2, 3]})
    assert_array_equal(dense(fit_schema(frame.astype(pd.SparseDtype(float)))[1]), frame)


def test_a_dask_frame_keeps_its_names():
    dask = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame({"a": [1.0, 2], "b": [3.0, 4]})
    found = fit_schema(frame)[0].transform(dask.from_pandas(frame[["b", "a"]]), "")
    assert_array_equal(dense(found), frame)


@pytest.mark.parametrize("dtype", [int, float, str])
def test_dates_written_as_digits_are_named(dtype):
    days = pd.Series([20200131, 20191201, 20210615] * 4)
    with pytest.warns(UserWarning, match="'visit' holds dates"):
        fit_schema(pd.DataFrame({"visit": days.astype(dtype)}))
    fit_schema(pd.DataFrame({"reads": (days + 50).astype(dtype)}))


@pytest.mark.parametrize("words", [["हिन्दी", "किताब"], ["தமிழ்", "நூல்"], ["cafe\u0301s", "é"]])
def test_words_keep_their_vowel_signs_and_accents(words):
    text = Text.fit(np.array([" ".join(words)], object), "note")
    assert text.words == sorted(words)
    assert text.encode(np.array(words, object), "note")[0].nnz == 2


def test_old_models_cut_words_as_they_did():
    old = Text(["क", "त", "ब"], np.ones(3), keeps_marks=False)
    assert old.encode(np.array(["किताब"], object), "note")[0].nnz == 3
