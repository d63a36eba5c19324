"""Files that could be misread in silence. Each is read rightly, or refused with its cause."""

import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from viewfuse.datasets import load

N = 30
X = np.random.default_rng(0).random((N, 3)).round(3)
TABLE = pd.DataFrame(X, columns=[*"abc"]).assign(label=["p", "q"] * (N // 2))
IDS = [f"S{i}" for i in range(N)]


def body(frame=TABLE, **options):
    return frame.to_csv(index=False, header=False, lineterminator="\n", **options)


def repeated(cells):
    return np.resize(np.array(cells, dtype=object), N)


@pytest.mark.parametrize(
    "names", ["400.5 401.5 402.5", "2019 2020 2021", "4000 3996.1 3992.3", "10 20 50"]
)
@pytest.mark.parametrize("sep", ",;\t")
def test_a_header_of_numbers(names, sep, write):
    data = load(write(sep.join([*names.split(), "variety\n"]) + body(sep=sep)))
    np.testing.assert_equal((data.views, data.feature_names), ([X], [names.split()]))
    assert set(data.y) == {"p", "q"}


@pytest.mark.parametrize(
    ("first", "frame"), [("7157,672,1956,variety", TABLE), ("400,410,425", TABLE[[*"abc"]])]
)
def test_a_first_row_in_doubt_is_settled_by_header(first, frame, write):
    path = write(f"{first}\n{body(frame)}")
    with pytest.raises(ValueError, match=r"header or data.*header=True"):
        load(path)
    assert (len(load(path, header=True)), len(load(path, header=False))) == (N, N + 1)


def test_bare_measurements_are_seldom_in_doubt_and_never_a_header(write):
    rng, lengths = np.random.default_rng(0), []
    for width in [2, 3, 4, 8] * 15:
        frame = pd.DataFrame(rng.lognormal(size=(N, width)).round(2)).assign(y=TABLE.label)
        try:
            lengths.append(len(load(write(body(frame)))))
        except ValueError:
            continue
    assert (set(lengths), len(lengths) > 57) == ({N}, True)


@pytest.mark.parametrize("closing", ['12"', 'a "b" c', "none"])
@pytest.mark.parametrize("text", [None, "note"])
def test_stray_quotes_swallow_no_rows(closing, text, write):
    notes = repeated(["m", "n"])
    notes[[5, 15]] = '"big', closing
    rows = (f"{x},{note},{y}\n" for x, note, y in zip(X[:, 0], notes, TABLE.label, strict=True))
    with pytest.raises(ValueError, match="Line 7 opens a quote"):
        load(write("a,note,label\n" + "".join(rows)), text=text)


def test_a_cell_may_hold_several_lines(write):
    frame = TABLE.assign(note=repeated(["one, two\nthree, four", "a\n\nb"]))
    assert load(write(frame)).frames["table"].note.tolist() == frame.note.tolist()


@pytest.mark.parametrize("column", "ab")
@pytest.mark.parametrize(("form", "values"), [("020d", [1234, 7]), ("022.2f", [1.5, -20.25])])
def test_padded_numbers_keep_their_digits(column, form, values, write):
    data = load(write(TABLE.assign(**{column: repeated([f"{v:{form}}" for v in values])})))
    assert data.frames["table"][column].tolist() == repeated(values).tolist()


def test_ids_may_start_with_a_hash(write):
    frame = TABLE.set_axis(pd.Index([f"#{i}" for i in IDS[:3]] + IDS[3:], name="#id"))
    assert load(write(frame.to_csv())).ids.tolist() == frame.index.tolist()


def test_a_word_among_numbers_is_no_header(write):
    frame = TABLE[["label"]].assign(
        town=repeated(["x", "y", "z"]), age=[""] * 4 + ["old", *range(25)]
    )
    with pytest.raises(ValueError, match="Line 6, column 'age', holds 'old'"):
        load(write(frame))


CODES = [
    ["042", "0042"],
    ["42", "042"],
    [str(10**18 + i) for i in (1, 2)],
    ["9" * 25, "9" * 24 + "8"],
]


@pytest.fixture(params=["csv", "transposed", "parquet", "xlsx", "arff"])
def read(request, tmp_path):
    """read(frame) saves it in each format, and loads it."""
    path = tmp_path / f"table.{request.param}"

    def save_and_load(frame, **options):
        if request.param == "parquet":
            pytest.importorskip("pyarrow")
            frame.to_parquet(path)
        elif request.param == "xlsx":
            pytest.importorskip("openpyxl")
            frame.to_excel(path, index=False)
        elif request.param == "arff":
            kinds = {n: "string" if c.dtype.kind == "O" else "real" for n, c in frame.items()}
            head = "".join(f"@attribute {name} {kind}\n" for name, kind in kinds.items())
            path.write_text(f"@relation x\n{head}@data\n{body(frame)}")
        elif request.param == "transposed":
            frame.set_axis(IDS).T.to_csv(path)
        else:
            frame.to_csv(path, index=False)
        return load(path, transpose=request.param == "transposed", **options)

    return save_and_load


@pytest.mark.parametrize("codes", CODES)
@pytest.mark.parametrize("options", [{}, {"categorical": "c"}])
def test_categories_never_merge(codes, options, read):
    column = read(TABLE.assign(c=repeated(codes)), **options).frames["table"]["c"]
    assert column.tolist() == repeated(codes).tolist()


@pytest.mark.parametrize("codes", [*CODES, ["1E2", "100"], ["1.1", "1.10"]])
def test_classes_never_merge(codes, read):
    frame = TABLE.assign(label=repeated([*codes, "?"]))
    assert list(map(str, read(frame, labels="label").labelled().y[:2])) == codes


@pytest.mark.parametrize("cells", [["3", "3.0", "+4"], ["3.000e+00", "3", "4,0"]])
def test_classes_written_as_integers_are_integers(cells, write):
    y = load(write(TABLE.assign(label=repeated(cells)))).y
    assert (y.dtype, y[:3].tolist()) == (np.int64, [3, 3, 4])


def test_long_numbers_stay_exact_in_arff_and_npz(write, tmp_path):
    codes = 10**18 + np.arange(N)
    head = (
        "@relation x\n@attribute id numeric\n@attribute a real\n@attribute class numeric\n@data\n"
    )
    frame = pd.DataFrame({"id": codes, "a": X[:, 0], "y": codes[0] + codes % 2})
    np.savez(tmp_path / "a.npz", X=X, id=codes, y=frame.y)
    for data in (load(write(head + body(frame))), load(tmp_path / "a.npz")):
        assert (data.ids.tolist(), data.y.tolist()) == ([*map(str, codes)], frame.y.tolist())


@pytest.mark.parametrize("n_numbers", [1, 4, 25])
@pytest.mark.parametrize("word", ["<LOD", "Filtered"])
def test_words_among_measurements(word, n_numbers, write):
    path = write(TABLE.assign(b=[word] * (N - n_numbers) + [*X[:n_numbers, 1]]))
    with pytest.raises(ValueError, match=f"Line 2, column 'b'.*na_values='{word}'"):
        load(path)
    expected = [np.nan] * (N - n_numbers) + [*X[:n_numbers, 1]]
    np.testing.assert_array_equal(load(path, na_values=word).views[0][:, 1], expected)


def test_na_values_mark_features_and_labels(read):
    frame = TABLE.assign(
        b=[-9.0, *X[1:, 1]], c=repeated(["u", "v", "lost"]), label=repeated(["1", "2", "-9"])
    )
    data = read(frame, na_values=[-9, "lost"])
    assert data.count_blanks()[:3, 0].tolist() == [1, 0, 1]
    np.testing.assert_array_equal(data.y[:3], [1, 2, np.nan])


def test_na_values_leave_ids_alone(write):
    data = load(write(TABLE.to_csv(index_label="n")), na_values=9)
    assert (data.ids[9], data.view_sizes) == ("9", (3,))


@pytest.mark.parametrize("form", [np.array, sparse.csc_array])
def test_na_values_in_arrays(form, tmp_path):
    savemat(
        tmp_path / "a.mat", {"X": form(np.where(X > 0.9, -9, X)), "y": np.resize([1, 2, -9], N)}
    )
    data = load(tmp_path / "a.mat", na_values="-9")
    np.testing.assert_array_equal(data.count_blanks()[:, 0], (X > 0.9).sum(axis=1))
    assert set(data.labelled().y) == {1, 2}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "mac-roman"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_encodings(encoding, pack, write):
    frame = TABLE.replace("q", "café")
    path = write(pack(frame.to_csv(index=False).encode(encoding)))
    with pytest.raises(ValueError, match="encoding="):
        load(path)
    assert load(path, encoding=encoding).y.tolist() == frame.label.tolist()
    for wrong in ("no such", "rot13"):
        with pytest.raises(ValueError, match="encoding="):
            load(path, encoding=wrong)


def test_the_id_may_have_another_name_in_each_file(write):
    view = write(TABLE[[*"abc"]].assign(Group=IDS), "view.csv")
    labels = f"{write(TABLE[['label']].assign(barcode=IDS)[::-1])}:label"
    with pytest.raises(ValueError, match=r"table.csv: Nothing matches 'Group'.*add that to id_col"):
        load(view, labels=labels, id_column="Group")
    data = load(view, labels=labels, id_column=["Group", "barcode"])
    assert (data.ids.tolist(), data.y.tolist()) == (IDS, TABLE.label.tolist())


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize("corner", ["", "n", "id"])
def test_row_numbers_do_not_hide_ids_that_disagree(corner, write):
    view = write(TABLE[[*"abc"]].assign(Run=IDS).to_csv(index_label=corner), "view.csv")
    labels = write(TABLE[["label"]].assign(run=IDS[::-1]).to_csv(index_label=corner))
    with pytest.raises(ValueError, match="disagree in their ids"):
        load(view, labels=f"{labels}:label")


@pytest.mark.parametrize(
    "pair", [("1A", "X1A"), ("D-2", "D.2"), ("007", "7"), ("ab1", "AB_1"), ("12", "12.0")]
)
def test_ids_that_a_program_has_respelled(pair, write):
    view = write(TABLE[[*"abc"]].assign(id=[pair[0], *IDS[1:]]), "view.csv")
    labels = write(TABLE[["label"]].assign(id=[pair[1], *IDS[1:]]))
    with pytest.raises(ValueError, match=f"such as '{pair[0]}' and '{pair[1]}'"):
        load(view, labels, id_column="id")


@pytest.mark.parametrize(
    "notes",
    [
        {"Genes": ["G1", "", "G3"], "Description": "a protein"},
        {"Entrez_Gene_Id": [7, 2045, 9]},
        {"Chr": ["1", "X", "2"], "Start": [5, 90, 20], "Length": [300, 20, 41]},
    ],
)
@pytest.mark.parametrize("come_first", [True, False])
def test_columns_that_describe_the_features_are_no_samples(notes, come_first, write):
    frame = pd.DataFrame(X.T, pd.Index([*"abc"], name="Protein.Group"), IDS).assign(**notes)
    data = load(write(frame[[*notes, *IDS] if come_first else [*frame]].to_csv()), transpose=True)
    np.testing.assert_equal((data.views, data.ids, data.unused), ([X], IDS, [*notes]))


@pytest.mark.parametrize("corner", ["sample-id", "#SampleID"])
@pytest.mark.parametrize("columns", [["label"], ["label", "a"]])
def test_qiime_types(corner, columns, write):
    head, rest = TABLE[columns].set_axis(IDS).to_csv(sep="\t", index_label=corner).split("\n", 1)
    types = "#q2:types" + "\tcategorical" * len(columns)
    labels = f"{write(f'{head}{chr(10)}{types}{chr(10)}{rest}')}:label"
    data = load(write(TABLE[["b"]].set_axis(IDS).to_csv(), "view.csv"), labels=labels)
    assert (data.ids.tolist(), data.y.tolist()) == (IDS, TABLE.label.tolist())


def test_a_geo_series_matrix(write):
    above = '!Series_title\t"A study"\n' * 150 + "\n" + ("!Sample_title" + '\t"s"' * N + "\n") * 40
    table = pd.DataFrame(X.T, [*"abc"], IDS).to_csv(sep="\t", index_label="ID_REF", quoting=2)
    text = f"{above}!series_matrix_table_begin\n{table}!series_matrix_table_end\n"
    data = load(write(text), transpose=True)
    np.testing.assert_equal((data.views, data.ids), ([X], IDS))


@pytest.mark.parametrize("word", ["average", "mean", "Sum"])
def test_a_last_row_is_a_summary_only_if_its_numbers_say_so(word, write):
    frame = TABLE[["label", *"abc"]].copy()
    frame.loc[N] = [word, 0.1, 0.9, 0.2]
    assert load(write(frame)).y[-1] == word
    frame.loc[N] = [word, *(X.sum(axis=0) if word == "Sum" else X.mean(axis=0))]
    with pytest.raises(ValueError, match=f"Line 32 is a '{word}' row"):
        load(write(frame))


@pytest.mark.parametrize("key", ["untargeted_metabolomics", "label_free", "drug_target", "cv_mean"])
def test_a_part_of_a_name_drops_no_view(key, tmp_path):
    np.savez(tmp_path / "a.npz", rna=X, **{key: X + 1}, y=np.arange(N) % 2)
    assert load(tmp_path / "a.npz").view_names == ["rna", key]


@pytest.mark.parametrize("key", ["drug_target", "snp_index"])
def test_whole_numbers_under_such_a_name_are_asked_about(key, tmp_path):
    np.savez(tmp_path / "a.npz", rna=X, **{key: X.round()}, y=np.arange(N) % 2)
    with pytest.raises(ValueError, match=f"'{key}' may or may not be a view.*views="):
        load(tmp_path / "a.npz")


def test_merged_cells_and_errors_in_excel(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    page = (book := openpyxl.Workbook()).active
    for row in [["A title"], [*TABLE], *TABLE.to_numpy().tolist()]:
        page.append(row)
    for cells in ("A1:D1", "D3:D6", "A4:B4"):
        page.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    data = load(tmp_path / "a.xlsx")
    assert (data.y[:6].tolist(), data.views[0][1, 1]) == ([*"pppppq"], X[1, 0])
    page["D9"] = "#REF!"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="Row 9, column 'label', holds '#REF!'"):
        load(tmp_path / "a.xlsx")
    assert len(load(tmp_path / "a.xlsx", na_values="#REF!").labelled()) == N - 1


def test_lists_and_digits_in_parquet(tmp_path):
    pytest.importorskip("pyarrow")
    frame = TABLE.assign(a=list(X), b=repeated(["01234", "56789"]))
    frame.to_parquet(tmp_path / "a")
    with pytest.raises(ValueError, match="'a' holds lists"):
        load(tmp_path / "a")
    column = load(tmp_path / "a", views={"v": ["b", "c"]}).frames["v"]["b"]
    assert (column.tolist(), column.dtype) == (frame.b.tolist(), "category")


ARFF = "@relation x\n@attribute a real\n@attribute class {p,'q% r'}\n@data\n1.5,p\n"


@pytest.mark.parametrize(
    "row",
    [
        "2\t'q% r'",
        "2,\t'q% r'\t% a note",
        "2,'q% r' % it's, so",
        "2,'q% r', {1}",
        "{0\t2,1 'q% r'},{1}",
    ],
)
def test_arff_rows_as_weka_allows(row, write):
    data = load(write(ARFF + row))
    assert (data.views[0].tolist(), data.y.tolist()) == ([[1.5], [2]], ["p", "q% r"])


def test_arff_weights_are_refused(write):
    with pytest.raises(ValueError, match="Line 6 gives its row a weight"):
        load(write(ARFF + "2,p,{0.5}"))
