import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from viewfuse._data.fitting import fit_schema
from viewfuse.datasets import load

pytestmark = pytest.mark.filterwarnings("ignore:.*holds the labels, and its other columns")


@pytest.fixture
def pair(frame):
    return frame[["id", "mean tempo", "beats", "genre"]], frame[["id", "pitch", "genre"]]


def test_an_absent_id_is_a_missing_view(frame, pair, write):
    paths = write(pair[0][2:], "rhythm.csv"), write(pair[1][:-1][::-1], "tone.csv")
    data = load(*paths, id_column="ID")
    expected = frame.set_index("id").astype({"beats": float})
    expected.iloc[:2, :2] = expected.iloc[-1, 2] = np.nan
    assert sorted(data.ids) == frame.id.tolist()
    np.testing.assert_allclose(np.hstack(data.views), expected.loc[data.ids].iloc[:, :3])
    assert data.y.tolist() == expected.genre[data.ids].tolist()
    assert data.view_names == ["rhythm", "tone"]
    assert data.feature_names == [["mean tempo", "beats"], ["pitch"]]


def test_labels_in_a_file_of_their_own(frame, write):
    paths = write(frame.iloc[:, :4], "a.csv"), write(frame[["id", "genre"]][::-1], "b.csv")
    for labels in (None, "genre"):
        data = load(*paths, id_column="id", labels=labels)
        assert (data.view_sizes, data.y.tolist()) == ((3,), frame.genre.tolist())


def test_stated_labels_stop_guesses_in_other_files(frame, write):
    first = frame[["pitch", "genre"]].rename(columns={"genre": "class"})
    second = frame[["mean tempo"]].assign(voices=[1, 2] * 6)
    assert load(write(first, "a.csv"), write(second, "b.csv")).view_sizes == (1, 2)


def test_a_sparse_view_can_be_missing(frame, write, tmp_path):
    ids = np.array(["006", "005"], dtype=object)
    savemat(tmp_path / "b.mat", {"X": sparse.eye_array(2, 3).tocsc(), "id": ids})
    data = load(write(frame[:3]), tmp_path / "b.mat", id_column="id", labels="genre")
    table = data.labelled().frames["X"]
    assert (table.numbers.nnz, table.present.tolist()) == (2, [True, True, False])
    assert fit_schema(data.frames)[1].present[:, 1].tolist() == [True, True, False]
    np.testing.assert_array_equal(data.views[1].toarray(), [[0, 1, 0], [1, 0, 0], [np.nan] * 3])


def test_label_columns_in_another_order(write):
    first = write("a,label_x,label_y\n0.5,1,1\n1.5,0,1\n", "a.csv")
    second = write("b,label_y,label_x\n0.5,1,1\n1.5,1,0\n", "b.csv")
    assert load(first, second).y.tolist() == [[1, 1], [0, 1]]


@pytest.mark.parametrize(
    ("change", "id_column", "message"),
    [
        (lambda f: f[1:], None, r"\[12, 11\] rows.*id_column="),
        (lambda f: f[::-1], None, "disagree in their ids.*id_column="),
        (lambda f: f[::-1].drop(columns="id"), None, "disagree in their labels, first at row 1"),
        (lambda f: f.replace("None", "pop"), "id", "labels, first at the id '006'"),
        (lambda f: f.replace("006", "005"), "id", "repeat: '005'"),
        (lambda f: f.replace("006", ""), "id", "has no id"),
        (lambda f: f.astype({"id": int}), "id", "shares no id.*a.csv has '005', b.csv has '10'"),
        (lambda f: f.drop(columns="id"), "id", "b.csv: Nothing matches 'id'"),
    ],
)
def test_files_that_do_not_fit(change, id_column, message, pair, write):
    with pytest.raises(ValueError, match=message):
        load(write(pair[0], "a.csv"), write(change(pair[1]), "b.csv"), id_column=id_column)


def test_blank_rows_cannot_shift_one_file_against_another(write):
    first = write("a,b\n0.5,1.5\n,\n2.5,3.5\n4.5,5.5\n", "a.csv")
    second = write("c,d\n0.5,1.5\n2.5,3.5\n,\n4.5,5.5\n", "b.csv")
    with pytest.raises(ValueError, match="blank rows in different places"):
        load(first, second)


def test_a_blank_row_is_a_missing_view_if_the_lengths_need_it(write):
    first = write("a,b\n0.5,1.5\n,\n2.5,3.5\n", "a.csv")
    data = load(first, write("c\n4.5\n5.5\n6.5\n", "b.csv"))
    expected = [[0.5, 1.5, 4.5], [np.nan, np.nan, 5.5], [2.5, 3.5, 6.5]]
    np.testing.assert_array_equal(np.hstack(data.views), expected)


def test_a_split_holds_for_the_joined_rows(write, tmp_path):
    X, ids = np.random.default_rng(0).random((4, 2)), np.array([*"pqrs"])
    np.savez(tmp_path / "a.npz", X=X, id=ids, test_mask=[False, False, True, False])
    table = write("id,c\ns,0.5\nr,1.5\nq,2.5\np,3.5\n")
    data = load(table, tmp_path / "a.npz", id_column="id")
    assert data.ids[data.test_mask].tolist() == ["r"]
    with pytest.raises(ValueError, match="test rows: 't'"):
        load(write("id,c\np,0.5\nt,1.5\n"), tmp_path / "a.npz", id_column="id")
