"""Columns that are no features, columns that are absent, and the views as they were given."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from viewfuse._data.fitting import fit_schema
from viewfuse._data.rows import read_groups
from viewfuse._data.schema import Schema

N = 12
VIEWS = {"clinic": ["sex", "age"], "rna": "g*"}
SUBJECTS = 2**60 + np.arange(N) // 2


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    genes = {f"g{j}": rng.normal(size=N) for j in range(3)}
    return pd.DataFrame(
        {"who": SUBJECTS, "age": rng.integers(99, size=N), "sex": [*"fm"] * 6} | genes
    )


def joined(views):
    return np.hstack([m.toarray() if sparse.issparse(m) else m for m in views.with_nan_rows()])


def read(schema, X, **options):
    return schema.transform(X, "model", expects_names=False, **options)


@pytest.mark.parametrize(
    "options", [{}, {"views": VIEWS}, {"view_sizes": (2, 3)}, {"view_sizes": (3, 3)}]
)
def test_the_group_column_is_no_feature_and_may_be_left_out(options, frame):
    schema, views = fit_schema(frame, group_column="who", **options)
    schema, without = Schema.from_state(schema.to_state()), frame.drop(columns="who")
    assert sum(views.widths) == 6
    for X in (frame, without, frame.iloc[:, ::-1], frame.to_numpy(), without.to_numpy()):
        assert_array_equal(joined(read(schema, X)), joined(views))
        has_groups = X.shape[1] == 6
        assert_array_equal(schema.groups_in(X), SUBJECTS if has_groups else None)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_matrix_has_its_group_column_by_position(form):
    X = np.c_[np.eye(N)[:, :2], np.arange(N) // 3, np.eye(N)[:, 2:4]]
    schema, views = fit_schema(form(X), view_sizes=(3, -1), group_column=2)
    assert views.widths == (3, 1)
    assert_array_equal(joined(read(schema, form(np.eye(N)[:, :4]))), np.eye(N)[:, :4])
    assert_array_equal(schema.groups_in(form(X)), X[:, 2])


def test_the_group_column_may_be_in_a_view_or_be_one(frame):
    rna = frame.filter(regex="^g")
    for X in ({"rna": frame[["who", *rna]]}, {"who": SUBJECTS, "rna": rna}):
        schema, _ = fit_schema(X, group_column="who")
        assert schema.view_names == ["rna"]
        for other in (X, [np.asarray(view) for view in X.values()]):
            assert_array_equal(joined(read(schema, other)), rna)
        assert_array_equal(schema.groups_in(X), SUBJECTS)
        for other in (rna, {"rna": rna}, [rna.to_numpy()]):
            assert_array_equal(joined(read(schema, other)), rna)
            assert schema.groups_in(other) is None


def test_groups_and_the_group_column_must_agree(frame):
    schema, _ = fit_schema(frame, group_column="who")
    assert_array_equal(read_groups(schema, frame, -SUBJECTS, N), np.arange(N) // 2)
    with pytest.raises(ValueError, match="different groups"):
        read_groups(schema, frame, np.arange(N) % 6, N)
    with pytest.raises(ValueError, match="must pick one column, but picks 3"):
        fit_schema(frame, group_column="g*")


@pytest.mark.parametrize("name", ["id", "Patient ID", "patient.id", "SubjectID", "#SampleID"])
def test_an_id_is_no_feature_and_its_repeats_need_groups(name, frame):
    frame = frame.rename(columns={"who": name})
    for options in ({}, {"views": VIEWS}, {"views": ["*"]}, {"view_sizes": (3, 3)}):
        schema, views = fit_schema(frame, **options)
        assert_array_equal(joined(read(schema, frame.drop(columns=name))), joined(views))
        assert 0 not in schema.input_columns
        with pytest.raises(
            ValueError, match=f"6 different values in 12 rows.*group_column='{name}'"
        ):
            read_groups(schema, frame, None, N)
        assert read_groups(schema, frame, SUBJECTS, N).max() == 5
        assert read_groups(schema, frame[::2], None, N // 2) is None
    for options in ({"views": [[name, "age"]]}, {"views": [0]}, {"categorical": name}):
        schema, _ = fit_schema(frame, **options)
        assert 0 in schema.input_columns
        assert read_groups(schema, frame, None, N) is None


@pytest.mark.parametrize("name", ["lipid", "ID2", "patient_age", "ward_id"])
def test_only_a_whole_name_makes_an_id(name, frame):
    assert 0 in fit_schema(frame.rename(columns={"who": name}))[0].input_columns


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(("mode", "fill"), [("unknown", np.nan), ("zero", 0)])
def test_absent_columns_are_unknown_or_zero(mode, fill, is_sparse, frame):
    schema, views = fit_schema(frame, views=VIEWS)
    assert views.unknown is None
    less = frame[["g2", "g0", "age"]].astype(pd.SparseDtype(float, 0) if is_sparse else float)
    expected = joined(views)
    expected[:, :2], expected[:, 4] = np.nan, fill
    for X in (less, {"clinic": less, "rna": less}):
        found = read(schema, X, absent_columns=mode)
        assert_array_equal(joined(found), expected)
        assert_array_equal(found[2:5].unknown, np.isnan(expected[0]))
        given = schema.given_views(X, mode)[1]
        assert list(given) == ["g0", "g1", "g2"]
        assert_array_equal(given.to_numpy(), expected[:, 3:])
        with pytest.raises(ValueError, match=r"lacks 1 of the 2 .* absent_columns='unknown'"):
            read(schema, X)
    for X in (frame[["who"]], {"rna": frame[["age"]]}):
        with pytest.raises(ValueError, match="X lacks"):
            read(schema, X, absent_columns=mode)
    with pytest.raises(ValueError, match="absent_columns must be one of"):
        read(schema, frame, absent_columns="skip")


def test_the_views_are_given_back_in_their_own_form(frame):
    frame = frame.assign(note=["a b", None] * 6).astype({"sex": "category"}).set_axis(SUBJECTS)
    schema, _ = fit_schema(frame, views=VIEWS, text="note")
    clinic, rna, note = schema.given_views(frame.iloc[:, ::-1].drop(columns=["g0", "g1", "g2"]))
    pd.testing.assert_frame_equal(clinic, frame[["sex", "age"]])
    assert rna is None
    assert note.tolist() == ["a b", ""] * 6
    assert note.index.equals(frame.index)
    X = np.arange(20).reshape(4, 5)
    schema, _ = fit_schema(X, views=[[4, 0], "1:3"])
    assert schema.given_views(X)[0].dtype == X.dtype
    assert_array_equal(schema.given_views(sparse.csr_array(X))[0].toarray(), X[:, [4, 0]])


@pytest.mark.parametrize("as_views", [False, True], ids=["frame", "dict"])
def test_names_may_differ_in_case_spaces_and_underscores(as_views, frame):
    schema, fitted = fit_schema(frame, views=VIEWS)
    X = frame.iloc[:, ::-1].rename(columns={"age": " AGE", "g1": "G_1"})
    X = dict.fromkeys(VIEWS, X) if as_views else X
    assert_array_equal(joined(schema.transform(X, "the model")), joined(fitted))
    assert schema.absent_names(X) == {}
    pd.testing.assert_frame_equal(schema.given_views(X)[1], frame[["g0", "g1", "g2"]])


def test_a_spelling_that_fits_two_columns_matches_neither(frame):
    frame = frame.rename(columns={"g0": "g_1"})
    schema, _ = fit_schema(frame, views=VIEWS)
    assert schema.absent_names(frame.drop(columns="g1")) == {"rna": ["g1"]}
    X = frame.drop(columns="g1").rename(columns={"g_1": "G1"})
    assert schema.absent_names(X) == {"rna": ["g_1", "g1"]}
    with pytest.raises(ValueError, match="Several columns"):
        schema.transform(frame.rename(columns={"g2": "G2"}).assign(g_2=0), "the model")


def test_a_restricted_schema_reads_only_its_columns(frame):
    whole, views = fit_schema(frame, views=VIEWS | {"other": "who"})
    schema = Schema.from_state(whole.restricted([5, 2, 3]).to_state())
    assert schema.view_names == ["clinic", "rna"]
    parts = {"clinic": frame[["sex", "age"]], "rna": frame.iloc[:, 3:], "other": frame[["who"]]}
    arrays = [part.to_numpy() for part in parts.values()]
    for X in (frame, frame[["g2", "sex", "g0"]], frame.to_numpy(), parts, arrays):
        assert_array_equal(joined(read(schema, X)), joined(views)[:, [0, 1, 3, 5]])
    with pytest.raises(ValueError, match="X has 3 features"):
        read(schema, frame[["g2", "sex", "g0"]].to_numpy())
