import cProfile
import pstats
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from viewfuse.datasets import load
from viewfuse.datasets._tables import _csv, _rows


def text_of(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


SAVED = {
    "clean": text_of,
    "BOM": lambda f: "\ufeff" + text_of(f),
    "CRLF": lambda f: text_of(f).replace("\n", "\r\n"),
    "CR": lambda f: text_of(f).replace("\n", "\r"),
    "tabs": lambda f: text_of(f, sep="\t"),
    "spaces": lambda f: text_of(f, sep=" "),
    "decimal commas": lambda f: text_of(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: text_of(f, decimal=","),
    "all quoted": lambda f: text_of(f, quoting=1),
    "all quoted, with spaces": lambda f: text_of(f, quoting=1, sep=" "),
    "padded": lambda f: text_of(f).replace(",", " , "),
    "minus sign": lambda f: text_of(f).replace("-", "\u2212"),
    "blank rows": lambda f: "\n" + text_of(f).replace("\n007", "\n,,,,\n  \n007") + ",,,,\n",
    "last separator": lambda f: text_of(f).replace("\n", ",\n"),
    "title": lambda f: "Songs, spring\n\n" + text_of(f),
    "padded title": lambda f: "Songs,,,,\nRows,12,,,\n,,,,\n" + text_of(f),
    "sep line": lambda f: "sep=;\n" + text_of(f, sep=";"),
    "comments": lambda f: "# made by hand, in 2020\n#1,1,1,1,1\n#a,b,c,d,e\n" + text_of(f),
    "group names": lambda f: ",rhythm,rhythm,tone,\n" + text_of(f),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_table_as_people_save_it(saved, frame, write):
    data = load(write(SAVED[saved](frame)))
    np.testing.assert_allclose(data.views[0], frame.iloc[:, 1:4])
    assert data.feature_names == [["mean tempo", "beats", "pitch"]]
    assert (data.y.tolist(), data.label_names) == (frame.genre.tolist(), ["genre"])
    assert data.ids.tolist() == frame.id.tolist()


@pytest.mark.parametrize("row", [0, 5])
@pytest.mark.parametrize("cell", ["", "NA", "?", " n/a "])
@pytest.mark.parametrize("header", [True, False])
def test_blank_cells_are_nan(cell, row, header, frame, write):
    frame = frame.astype(object)
    frame.loc[row, "pitch"] = cell
    (view,) = load(write(text_of(frame, header=header))).views
    assert np.argwhere(np.isnan(view)).tolist() == [[row, 2]]


@pytest.mark.parametrize("row", [0, 5])
@pytest.mark.parametrize("cell", ["#DIV/0!", "about 3", "(4.5)", "1,234", "1_000", "inf"])
@pytest.mark.parametrize("header", [True, False])
def test_a_spoilt_cell_is_named(cell, row, header, frame, write):
    frame = frame.astype(object)
    frame.loc[row, "pitch"] = cell
    with pytest.raises(ValueError, match=f"Line {row + 1 + header}, column '(pitch|3)'"):
        load(write(text_of(frame, header=header)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\tb\n1,234\t5\n2,500\t6\n", "'1,234', which is not a plain number"),
        ("a;b\n1.234;5,5\n2.500;6,5\n", "'5,5', which is not.*one kind of decimal mark"),
        ("a;b\n950;5,5\n32.000;6,5\n", "Line 3, column 'a', holds '32.000'.*thousands"),
        ("a,b\nkg,cm\n1.5,2.5\n3.5,4.5\n", "Line 2 has no numbers, but holds 'kg'"),
        ("a,b,c\n1.5,2.5,3.5\n4.5,5.5,6.5\n7.5,8", "Line 4 has 2 cells"),
        ("a,b\n1.5,2.5\n1.5,2.5,3.5\n4.5,5.5\n", "Line 3 has 3 cells"),
        ("id,a\nx,1.5\ny,2.5\nTotal,4\n", "Line 4 is a 'Total' row"),
        ("a,b,label\n", "no rows"),
        ("dose\n1,39\n1,16\n0,18\n", "Line 2 has 2 cells.*sep="),
        ("0,1,2\n5,3,8\n7,4,1\n", "header or data"),
        ('a,class\n1.5,x\n2.5,"y\n3.5,x\n', "Line 3 opens a quote"),
    ],
)
def test_a_doubtful_table_is_refused(text, message, write):
    with pytest.raises(ValueError, match=message):
        load(write(text))


@pytest.mark.parametrize("header", ["", "0,1,2,3\n", "0,1,2,0\n", "400,410,420,class\n"])
def test_numeric_or_absent_header(header, write):
    X, y = np.random.default_rng(0).random((8, 3)), np.arange(8) % 2
    data = load(write(header + text_of(pd.DataFrame(X).assign(y=y), header=False)))
    np.testing.assert_allclose(data.views[0], X)
    np.testing.assert_array_equal(data.y, y)


@pytest.mark.parametrize("index_label", [None, False], ids=["pandas", "R"])
def test_row_names(index_label, frame, write):
    data = load(write(frame.iloc[:, 1:].to_csv(index_label=index_label)))
    assert (data.view_sizes, data.ids[-1]) == ((3,), "11")


def test_numpy_savetxt(tmp_path):
    X, y = np.random.default_rng(0).random((8, 3)), np.arange(8) % 2
    np.savetxt(tmp_path / "a.txt", np.column_stack([X, y]))
    data = load(tmp_path / "a.txt")
    np.testing.assert_allclose(data.views[0], X)
    assert data.y.tolist() == y.tolist()


@pytest.mark.parametrize(
    "classes", [["01", "1"], ["NA", "EU"], ["=1+1", "a\nb"], ["1.1", "1.10"], ["True", "False"]]
)
def test_classes_stay_as_written(classes, write):
    frame = pd.DataFrame({"a": [0.5, 1.5, 2.5, 3.5], "b": classes * 2})
    assert load(write(frame), labels="b", keep_na=True).y.tolist() == classes * 2


@pytest.mark.parametrize(
    "cell", ["box 10 20 30 40 50 cm", "3;7;9", "1|2|3|4", "1, 2, 3, 4", "1\t2\t3"]
)
@pytest.mark.parametrize("quoting", [0, 2])
def test_other_separators_inside_a_cell(cell, quoting, frame, write):
    table = frame[["pitch"]].assign(note=cell, label=frame.genre)
    data = load(write(text_of(table, quoting=quoting)), views=[["pitch", "note"]])
    assert data.frames["view0"].to_dict("list") == table.iloc[:, :2].to_dict("list")


def test_sep_settles_the_separator(frame, write):
    assert load(write(text_of(frame, sep="~")), sep="~").view_sizes == (3,)
    assert load(write("1,5\n2,5\n3,25\n"), sep="tab").views[0].ravel().tolist() == [1.5, 2.5, 3.25]
    with pytest.raises(ValueError, match="one character"):
        load(write(frame), sep="::")


@pytest.mark.parametrize("header", ["", "label\n", "style\n"])
def test_one_column_of_classes_with_spaces(header, frame, write):
    classes = ["New Age", "Old Age", "Pop"] * 4
    paths = write(frame[["pitch"]], "x.csv"), write(header + "\n".join(classes), "y.csv")
    assert load(*paths).y.tolist() == classes


def test_a_header_that_starts_with_a_hash(write):
    data = load(write("# from biom\n#OTU ID\ta\tb\nx\t0.5\t1.5\ny\t2.5\t3.5\n"))
    assert (data.feature_names, data.ids.tolist()) == ([["a", "b"]], ["x", "y"])


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(_csv, "_SAMPLE_LINES", 20)
    for name, size in {"BLOCK_CELLS": 2000, "FEWEST_BLOCK_ROWS": 50, "TEXT_IN_MEMORY": 1}.items():
        monkeypatch.setattr(_rows, f"_{name}", size)


def peak_and_result(path, **options):
    tracemalloc.start()
    try:
        data = load(path, **options)
        result, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return np.array([peak, result]), data


@pytest.mark.parametrize(
    ("row", "options"),
    [("1,2", {"labels": False}), ("0.5,1.25,cat", {}), ("0,5;" * 40 + "1", {})],
    ids=["narrow", "classes", "decimal commas"],
)
def test_memory_grows_by_at_most_six_times_the_numbers(row, options, write, small_blocks):
    load(write(f"{row}\n" * 9), **options)  # imports are no part of the growth
    n_rows = 20_000 // len(re.split("[;]" if ";" in row else ",", row))
    small, _ = peak_and_result(write(f"{row}\n" * n_rows), **options)
    large, data = peak_and_result(write(f"{row}\n" * 2 * n_rows), **options)
    peak, result = large[0] - small[0], 8 * 20_000
    assert len(data.views[0]) == 2 * n_rows
    assert peak <= 6 * result


def test_picking_columns_by_name_is_linear(write):
    def count_calls(width):
        names = [f"f{j}" for j in range(width)]
        path = write(",".join(names) + ",class\n" + ("1.5," * width + "k\n") * 4)
        with cProfile.Profile() as profile:
            load(path, views={"a": [name.upper() for name in names]})
        return pstats.Stats(profile).total_calls

    count_calls(5)
    assert count_calls(1200) < 4.5 * count_calls(300)


def test_a_transposed_table_takes_at_most_six_times_the_numbers(write, small_blocks):

    def measure(n_features):
        values = np.random.default_rng(0).normal(size=(n_features, 100))  # 19 characters each
        table = pd.DataFrame(values).add_prefix("s").rename("g{}".format)
        sizes, data = peak_and_result(write(table.to_csv()), transpose=True)
        np.testing.assert_allclose(data.views[0], values.T)
        return sizes

    measure(20)
    peak, _ = measure(400) - measure(200)
    assert peak <= 6 * 8 * 20_000


@pytest.mark.parametrize("units", [",,,years,", "-,-,-,-,-", "id,kg,cm,years,", ",,,,mmol"])
@pytest.mark.parametrize("options", [{}, {"labels": False}, {"views": [["a", "b"]]}])
def test_a_row_of_units_is_no_sample(units, options, write):
    rows = "".join(f"s{i},{i / 7:.2f},{i / 3:.2f},{i % 3},\n" for i in range(9))
    with pytest.raises(ValueError, match=r"Line 2 has no numbers.*row of units"):
        load(write(f"name,a,b,stage,dose\n{units}\n{rows}"), **options)


def test_a_first_sample_without_measurements_is_no_row_of_units(write):
    rows = "".join(f"s{i},{i / 7:.2f},{i / 3:.2f},{'pq'[i % 2]}\n" for i in range(9))
    data = load(write(f"id,a,b,class\nfirst,NA,,rare\n{rows}"))
    assert (data.ids[0], data.y[0], np.isnan(data.views[0][0]).all()) == ("first", "rare", True)


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y"])
def test_dates_are_text(form, frame, write):
    frame.insert(2, "day", pd.date_range("2024-01-25", periods=12).strftime(form))
    with pytest.warns(UserWarning, match="left out the columns 'day'"):
        assert load(write(frame)).view_sizes == (3,)


@pytest.mark.parametrize("cell", ["1,5", "1\n5", '"1"', "1 5", "0x1"])
@pytest.mark.parametrize("row", [0, 7])
def test_the_quick_parser_takes_no_odd_cell_for_a_number(cell, row, frame, write):
    table = frame[["mean tempo", "pitch"]].astype(object)
    table.iloc[row, 0] = cell
    with pytest.raises(ValueError, match="'mean tempo', holds"):
        load(write(table))


def test_numbers_are_those_of_pandas_in_every_block(write, small_blocks):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 33))).add_prefix("f")
    table = table.assign(late=[""] * 20 + ["p", "q"] * 10, label=["07", "7"] * 20)
    path = write(table)
    data = load(path)
    np.testing.assert_array_equal(data.views[0][:, :33], pd.read_csv(path).iloc[:, :33])
    assert data.frames["table"].late.fillna("").tolist() == table.late.tolist()
    assert data.y.tolist() == table.label.tolist()


def test_a_rival_separator_is_refused(write):
    with pytest.raises(ValueError, match=r"Either ';' or '\|'.*sep="):
        load(write("1;2|3\n4;5|6\n7;8|9\n"), views=[":"], categorical=":", labels=False)


def test_ids_with_more_digits_than_a_float_holds(frame, write):
    frame["id"] = [str(10**18 + i) for i in range(12)]
    data = load(write(frame))
    assert data.ids.tolist() == frame["id"].tolist()
    assert data.feature_names == [["mean tempo", "beats", "pitch"]]


NUMBERED_GENES = ",a,b,c\n7157,5,2,0\n672,1,2,1\n1956,5,9,2\n4609,0,3,3\n"


@pytest.mark.parametrize("corner", ["", "id", "gene", "Wavelength"])
def test_features_in_rows_may_be_named_by_numbers(corner, write):
    data = load(write(corner + NUMBERED_GENES), transpose=True, labels=False)
    assert data.ids.tolist() == ["a", "b", "c"]
    assert data.feature_names == [["7157", "672", "1956", "4609"]]
    assert data.views[0].tolist() == [[5, 1, 5, 0], [2, 2, 9, 3], [0, 1, 2, 3]]


def test_a_sample_that_could_name_the_features_is_refused(write):
    with pytest.raises(ValueError, match=r"'z', could be a sample.*id_column="):
        load(write("z" + NUMBERED_GENES), transpose=True, labels=False)
    data = load(write("z" + NUMBERED_GENES), transpose=True, labels=False, id_column="z")
    assert data.ids.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("last", ["0.5", "?"])
def test_tiny_numbers_that_are_written_out(last, write):
    cells = ["0.000000000000000000012345", "-0.00000000000000123456789", "0.0000000000", last]
    data = load(write("p,q\n" + "".join(f"{cell},1.5\n" for cell in cells)), labels=False)
    assert data.views[0][:3, 0].tolist() == [1.2345e-20, -1.23456789e-15, 0]
