import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from viewfuse._data.fitting import fit_schema
from viewfuse.datasets import load, load_matching

pytestmark = pytest.mark.filterwarnings("ignore:.*holds the labels")


def reader_for(fitted):
    def read(*paths, **options):
        names = zip(fitted.view_names, fitted.column_names, strict=True)
        return load_matching(
            *paths,
            columns=dict(names) if fitted.feature_names else None,
            widths={name: frame.shape[1] for name, frame in fitted.frames.items()},
            label_sets=fitted.label_names if fitted.y.ndim == 2 else None,
            usual={"labels": fitted.label_names} if fitted.label_names else {},
            **{"with_labels": False} | options,
        )

    return read


def test_columns_are_matched_by_name(frame, write):
    fitted = load(write(frame), view_sizes=[2, 1])
    later = frame.assign(note="x", extra=1.5).iloc[:, ::-1]
    path = write(later.rename(columns={"mean tempo": " Mean_Tempo", "genre": "GENRE"}))
    data = reader_for(fitted)(path, with_labels=True)
    np.testing.assert_equal((data.views, data.y, data.ids), (fitted.views, fitted.y, fitted.ids))
    assert reader_for(fitted)(path).y is None


def test_absent_columns_are_left_to_the_estimator(frame, write):
    read = reader_for(load(write(frame)))
    data = read(write(frame.rename(columns={"beats": "bars"})))
    assert data.column_names == [["mean tempo", "pitch"]]
    with pytest.raises(ValueError, match=r"none of the model's columns.*'beats'"):
        read(write(frame.add_prefix("other ")))


def test_a_file_named_after_a_view_must_hold_it(frame, write):
    first = write(frame[["pitch", "genre"]], "a.csv")
    read = reader_for(load(first, write(frame[["mean tempo"]], "b.csv")))
    with pytest.raises(ValueError, match="none of the model's columns 'mean tempo'"):
        read(first, write(frame[["beats"]], "b.csv"))


def test_one_row_with_a_blank_label(frame, write):
    fitted = load(write(frame))
    data = reader_for(fitted)(write(frame[:1].assign(genre="")), with_labels=True)
    np.testing.assert_equal((data.views, data.y), ([fitted.views[0][:1]], None))


@pytest.mark.parametrize("header", [True, False])
def test_a_feature_that_looks_like_a_class_is_kept(header, frame, write):
    frame = frame.iloc[:, 1:].assign(pitch=[1, 2] * 6)
    fitted = load(write(frame.to_csv(index=False, header=header)), labels=-1)
    path = write(frame.iloc[:, :3].to_csv(index=False, header=header))
    assert load(path).view_sizes == (2,)
    data = reader_for(fitted)(path, with_labels=True)
    np.testing.assert_equal((data.views, data.y), (fitted.views, None))


def test_files_in_another_order_with_the_same_column_names(frame, write):
    first = write(frame[["pitch", "genre"]], "a.csv")
    second = write(frame[["pitch"]] * 2, "b.csv")
    fitted = load(first, second)
    np.testing.assert_equal(reader_for(fitted)(second, first).views, fitted.views)
    with pytest.warns(UserWarning, match="views 'a', so they count as missing"):
        data = reader_for(fitted)(second)
    np.testing.assert_equal((data.view_names, data.views), (["b"], fitted.views[1:]))


def test_one_table_or_several_serve_the_same_model(frame, write):
    first = write(frame[["id", "beats", "genre"]], "a.csv")
    second = write(frame[["id", "pitch"]], "b.csv")
    fitted = load(first, second)
    np.testing.assert_equal(reader_for(fitted)(write(frame)).views, fitted.views)
    data = reader_for(fitted)(first, write(frame[["id", "pitch"]][1:], "b.csv"), id_column="id")
    assert np.isnan(data.views[1]).ravel().tolist() == [True] + [False] * 11


def test_a_model_may_know_a_category_by_its_indicators(write):
    columns = {"weather": ["sky=01", "sky=02", "sky=03", "wind=yes"]}
    schema, _ = fit_schema({"weather": pd.DataFrame(np.eye(4), columns=columns["weather"])})

    def read(text):
        frames = load_matching(write(text), columns=columns, with_labels=False).frames
        return schema.transform(frames, "the model").matrices[0]

    found = read("Wind,Sky\nno,03\nyes,01\nyes,\nno,03\n")
    np.testing.assert_array_equal(found[:3], [[0, 0, 1, 0], [1, 0, 0, 1], [np.nan] * 3 + [1]])
    with pytest.raises(ValueError, match="'sky' holds '04'"):
        read("wind,sky\nno,04\nyes,01\n")


def test_labels_keep_the_models_order_and_stay_a_matrix(write):
    read = reader_for(load(write("a,tag_x,tag_y\n0.5,1,1\n1.5,0,1\n")))
    data = read(write("tag_y,tag_x,a\n1,0,0.5\n0,1,1.5\n"), with_labels=True)
    assert data.y.tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("n_samples", [1, 3, 30])
@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_widths_settle_the_orientation(turn, n_samples, tmp_path):
    X = np.random.default_rng(0).random((n_samples, 10))
    for content in ({"X": turn(X)}, {"X1": turn(X[:, :5]), "X2": turn(X[:, 5:])}):
        savemat(tmp_path / "a.mat", content)
        data = load_matching(tmp_path / "a.mat", widths={"a": 5, "b": 5})
        np.testing.assert_equal(data.views, np.hsplit(X, 2))
    with pytest.raises(ValueError, match="view_sizes="):
        load_matching(tmp_path / "a.mat", widths={"a": 4, "b": 5})


@pytest.fixture(params=[True, False], ids=["named columns", "bare numbers"])
def omics(request, write):
    """omics(name, i) writes the i-th of three views that have the same columns."""
    views = np.random.default_rng(0).normal(size=(3, 12, 4)).round(3)

    def to_file(name, i):
        table = pd.DataFrame(views[i]).add_prefix("g")
        return write(table.to_csv(index=False, header=request.param), f"{name}.csv")

    files = [to_file(f"{name}_train", i) for i, name in enumerate(["rna", "meth", "prot"])]
    return to_file, reader_for(load(*files, write("label\n" + "a\nb\n" * 6))), views


def test_renamed_files_are_paired_by_their_names(omics):
    to_file, read, views = omics
    files = to_file("test-PROT", 2), to_file("new_rna", 0), to_file("meth_test", 1)
    np.testing.assert_allclose(read(*files).views, views)
    with pytest.warns(UserWarning, match="'rna_train', so they count as missing"):
        data = read(files[0], files[2])
    assert data.view_names == ["meth_train", "prot_train"]
    np.testing.assert_allclose(data.views, views[1:])


def test_files_that_fit_several_views_need_names(omics):
    to_file, read, views = omics
    named = to_file("prot", 2), to_file("meth", 1)
    np.testing.assert_allclose(read(to_file("b", 0), *named).views, views)
    for files in ([to_file("b", 0), named[0], to_file("a", 1)], [to_file("b", 0), named[0]]):
        with pytest.raises(ValueError, match=r"'rna_train', 'meth_train'.*name of its file"):
            read(*files)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("row", [0, 1, 11])
def test_a_blank_row_is_answered_too(row, header, frame, write):
    table = frame[["mean tempo", "pitch", "genre"]]
    read = reader_for(load(write(table.to_csv(index=False, header=header))))
    table = table.iloc[:, :2].copy()
    table.iloc[row] = np.nan
    data = read(write(table.to_csv(index=False, header=header) + "\n"))
    np.testing.assert_array_equal(data.views[0], table)


def test_new_files_with_features_in_rows(frame, write):
    read = reader_for(load(write(frame)))
    path = write(frame.iloc[:, :4].set_index("id").T.to_csv())
    with pytest.raises(ValueError, match="transpose="):
        read(write(frame.iloc[:, 1:4].rename("s{}".format).T.to_csv(), "named.csv"))
    np.testing.assert_allclose(read(path, transpose=True).views[0], frame.iloc[:, 1:4])


def test_label_sets_in_a_cell_take_the_models_labels(write):
    read = reader_for(load(write("x,tags\n0.5,a|b\n1.5,b|a\n2.5,c\n3.5,c\n")))
    assert read(write("x,tags\n0.5,c|a\n1.5,c|a\n"), with_labels=True).y.tolist() == [[1, 0, 1]] * 2
    assert read(write("x,tags\n0.5,b\n1.5,b\n"), with_labels=True).y.tolist() == [[0, 1, 0]] * 2


def test_svmlight_need_not_mention_every_feature(write):
    read = reader_for(load(write("1 0:1 3:2\n-1 1:3\n1 2:1\n")))
    assert read(write("1 1:5 2:6\n")).views[0].toarray().tolist() == [[0, 5, 6, 0]]
