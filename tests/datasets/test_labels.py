import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from viewfuse.datasets import load

nan = np.nan
SETS = [["rust"], ["rust", "scab"], ["scab"], ["mildew", "scab"], ["scab", "rust"]]
FLAGS = [[0, 1, 0], [0, 1, 1], [0, 0, 1], [1, 0, 1], [0, 1, 1]]


@pytest.fixture
def with_labels(write):
    def to_file(**columns):
        labels = pd.DataFrame(columns)
        labels.insert(0, "x", np.arange(len(labels)) + 0.5)
        return write(labels)

    return to_file


@pytest.mark.parametrize("blank", ["", "?", "[Not Available]"])
@pytest.mark.parametrize("classes", [["a", "b"], [1, 2]])
def test_a_blank_class_is_unknown(blank, classes, with_labels):
    data = load(with_labels(label=[*classes, blank, *classes]))
    assert pd.isna(data.y).tolist() == [False, False, True, False, False]
    known = data.labelled()
    assert list(map(repr, known.y.tolist())) == list(map(repr, classes * 2))
    assert known.views[0].ravel().tolist() == [0.5, 1.5, 3.5, 4.5]


def test_na_is_no_class_unless_it_is_kept(with_labels):
    path = with_labels(label=["EU", "NA", "None", "EU"])
    with pytest.warns(UserWarning, match="'NA' counts as no label.*keep_na=True"):
        assert load(path).labelled().y.tolist() == ["EU", "None", "EU"]
    assert load(path, keep_na=True).y.tolist() == ["EU", "NA", "None", "EU"]


@pytest.mark.parametrize("source", [[0, 1, 2], [0, 1, 1]])
def test_unknown_cells_among_label_columns(source, with_labels):
    y = np.array([[1, nan, 1], [0, 1, nan], [nan, nan, nan]])
    columns = dict(zip(["label:walk", "label:home", "label:talk"], y.T, strict=True))
    with pytest.warns(UserWarning, match="left out .*'label_source'"):
        data = load(with_labels(**columns, label_source=source))
    np.testing.assert_equal((data.y, data.label_names, data.view_sizes), (y, [*columns], (1,)))
    np.testing.assert_array_equal(data.labelled().y, y[:2])


def test_unknown_cells_in_other_codings(with_labels, tmp_path):
    data = load(with_labels(p=["yes", "", "No"], q=[1, -1, nan]), labels=["p", "q"])
    np.testing.assert_array_equal(data.y, [[1, 1], [nan, 0], [0, nan]])
    for y in (data.y, [1, nan, 2]):
        savemat(tmp_path / "a.mat", {"X": np.full((3, 5), 0.5), "Y": y})
        np.testing.assert_array_equal(load(tmp_path / "a.mat").y, y)


@pytest.mark.parametrize(
    "join", ["|".join, " ".join, "; ".join, ",".join, str, lambda s: str(s).replace("'", '"')]
)
def test_items_in_another_order_show_label_sets(join, with_labels):
    data = load(with_labels(labels=list(map(join, SETS))))
    assert (data.y.tolist(), data.label_names) == (FLAGS, ["mildew", "rust", "scab"])


@pytest.mark.parametrize(("join", "separator"), [("|".join, "|"), (" ".join, " "), (str, ",")])
def test_otherwise_the_classes_stay_with_a_warning(join, separator, with_labels):
    cells = list(map(join, SETS[:4]))
    path = with_labels(labels=cells)
    with pytest.warns(UserWarning, match=f"label_separator='[{separator}]'"):
        assert load(path).y.tolist() == cells
    assert load(path, label_separator="").y.tolist() == cells
    assert load(path, label_separator=separator).y.tolist() == FLAGS[:4]


def test_names_of_several_words_are_classes(with_labels):
    classes = ["Standard formula", "Breast milk", "Experimental formula"] * 2
    assert load(with_labels(label=classes)).y.tolist() == classes


def test_an_empty_cell_is_not_an_empty_set(with_labels):
    with pytest.warns(UserWarning, match=r"unknown labels.*write \[\]"):
        data = load(with_labels(labels=["a|b", "", "[]", "b|a"]))
    np.testing.assert_array_equal(data.y, [[1, 1], [nan, nan], [0, 0], [1, 1]])


def test_the_sets_that_predict_writes(with_labels):
    data = load(with_labels(labels=["a|b", "", "b"], label_a=[1, 0, 0], label_b=[1, 0, 1]))
    assert (data.y.tolist(), data.label_names) == ([[1, 1], [0, 0], [0, 1]], ["a", "b"])
    assert data.view_sizes == (1,)


def test_classes_that_differ_in_case_or_spaces(with_labels):
    with pytest.warns(UserWarning, match="'New Age' and 'newage'"):
        assert len(set(load(with_labels(label=["New Age", "newage", "pop"])).y)) == 3


def test_a_note_on_named_labels_is_no_feature_in_silence(write):
    path = write("a,label:x,label:y,label_source\n0.5,1,1,2\n1.5,0,1,4\n2.5,0,0,2\n")
    with pytest.warns(UserWarning, match="left out .*'label_source'.*views="):
        assert load(path, labels="label:*").feature_names == [["a"]]
    assert load(path, labels="label:*", views="a").unused == ["label_source"]


@pytest.mark.parametrize("other", ["CAF\u00c9", "caf\u00e9.", "cafe\u0301"])
def test_categories_that_differ_in_spelling(other, frame, write):
    table = frame.assign(venue=[other] + ["caf\u00e9"] * 5 + ["hall"] * 6)
    with pytest.warns(UserWarning, match="categories of 'venue' differ only in spelling"):
        data = load(write(table), labels="genre")
    assert data.frames["table"].venue.tolist() == table.venue.tolist()
