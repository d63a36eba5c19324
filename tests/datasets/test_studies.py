"""Several files, laid out as the owners of a study keep them."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from viewfuse.datasets import load

IDS = pd.Index([f"P{i:02}" for i in range(12)], name="sample")
rng = np.random.default_rng(0)
RNA = pd.DataFrame(rng.normal(size=(12, 15)).round(2), index=IDS).add_prefix("g")
PROTEIN = pd.DataFrame(rng.normal(size=(12, 3)).round(2), index=IDS).add_prefix("p")
CLINIC = pd.DataFrame({"subtype": ["lumA", "basal"] * 6}, index=IDS)


def assert_is_the_study(data):
    np.testing.assert_allclose(np.hstack(data.views), RNA.join(PROTEIN).loc[data.ids])
    assert (sorted(data.ids), data.y.tolist()) == ([*IDS], [*CLINIC.subtype[data.ids]])
    assert data.feature_names == [[*RNA], [*PROTEIN]]


@pytest.fixture
def omics(write):
    return write(RNA.to_csv(), "rna.csv"), write(PROTEIN[::-1].to_csv(), "protein.csv")


@pytest.mark.parametrize(
    "saved",
    [
        CLINIC.to_csv(index_label="", quoting=2),
        CLINIC.to_csv(index_label=""),
        CLINIC.to_csv(index_label=False),
        CLINIC.to_csv(header=False),
        CLINIC.to_csv(sep=" "),
        CLINIC.to_csv(sep=" ", header=False),
        "label\n" + CLINIC.to_csv(sep=" ", header=False),
        "Subtypes,\n" + CLINIC.to_csv(),
        "Subtypes\n" + CLINIC.to_csv(),
        "Exported by,Ann\nDate,2024-01-02\n\n" + CLINIC.to_csv(),
        "#Patient\tSubtype\n#STRING\tSTRING\n#1\t1\n" + CLINIC.to_csv(sep="\t"),
    ],
    ids=[
        "write.csv",
        "pandas",
        "write.table",
        "no header",
        "spaces",
        "spaces, no header",
        "spaces, one name",
        "title",
        "short title",
        "notes",
        "cBioPortal",
    ],
)
def test_a_file_of_labels_keeps_every_row(saved, omics, write):
    assert_is_the_study(load(*omics, write(saved), id_column=0))


@pytest.mark.parametrize(("top", "message"), [("id", "has 2 cells"), ("Study,", "header=True")])
def test_one_cell_above_ids_and_classes_that_names_neither(top, message, omics, write):
    with pytest.raises(ValueError, match=message):
        load(*omics, write(f"{top}\n" + CLINIC.to_csv(header=False)), id_column=0)


def test_a_first_sample_without_a_label_is_no_title(omics, write):
    data = load(*omics, write("P00,\n" + CLINIC[1:].to_csv(header=False)), id_column=0)
    assert data.labelled().ids.tolist() == [*IDS[1:]]


def test_tcga_blanks_among_numbers(write):
    data = load(write(CLINIC.assign(age=["[Not Available]", *range(40, 51)]).to_csv()), labels=1)
    np.testing.assert_array_equal(data.views[0].ravel(), [np.nan, *range(40, 51)])


def test_only_the_labels_of_a_table(omics, write):
    path = write(CLINIC.assign(code=[0, 1] * 6, months=np.arange(12) * 1.5).to_csv(), "clinic.csv")
    with pytest.warns(UserWarning, match="become a view: 'code', 'months'.*clinic.csv:subtype"):
        assert load(*omics, path, id_column=0, labels="subtype").view_sizes == (15, 3, 2)
    assert_is_the_study(load(*omics, id_column=0, labels=f"{path}:subtype"))
    assert_is_the_study(load(path, *omics, id_column=0, labels=f"{path}:sub*"))
    with pytest.raises(ValueError, match="Nothing matches 'stage' in 'clinic"):
        load(*omics, id_column=0, labels=f"{path}:stage")


def test_a_copy_of_the_labels_in_another_file_is_no_feature(write):
    labels = f"{write(CLINIC.to_csv(), 'clinic.csv')}:subtype"
    assert load(write(RNA.join(CLINIC).to_csv()), labels=labels).view_sizes == (15,)


def test_a_column_with_a_colon_comes_before_a_file(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("a\nx\ny\n", "label")
    assert load(write("f,label:a\n0.5,p\n1.5,q\n"), labels="label:a").y.tolist() == ["p", "q"]


def test_ids_in_any_column_stop_a_join_by_position(omics, write):
    table = CLINIC[::-1].reset_index(names="barcode").assign(study="S")
    path = write(table[["study", "barcode", "subtype"]])
    with pytest.raises(ValueError, match=r"disagree in their ids.*id_column="):
        load(omics[0], labels=f"{path}:subtype")


def test_rows_without_a_label_or_a_view(write):
    paths = write(RNA[:8].to_csv(), "a.csv"), write(PROTEIN[4:10].to_csv(), "b.csv")
    data = load(*paths, write(CLINIC[2:].to_csv()), id_column="sample")
    assert (data.ids.tolist(), pd.isna(data.y).sum()) == ([*IDS], 2)
    assert data.labelled().ids.tolist() == [*IDS[2:10]]


def test_a_blank_label_in_a_bare_column_keeps_its_row(write):
    data = load(write(PROTEIN[:4], "x.csv"), write("label\na\n\nb\na\n"))
    np.testing.assert_allclose(data.labelled().views[0], PROTEIN.iloc[[0, 2, 3]])


@pytest.mark.parametrize("name", ["subject", "Patient No", "donor_id"])
@pytest.mark.parametrize("subjects", [[1, 2, 3], ["x", "y", "z"]])
@pytest.mark.filterwarnings("ignore:.*left out")
def test_a_subject_column(name, subjects, write):
    path = write(PROTEIN.assign(**{name: subjects * 4}, label=CLINIC.subtype))
    with pytest.warns(UserWarning, match=f"'{name}'") as caught:
        assert load(path).groups is None
    assert "group_column=" in str(caught[-1].message)
    data = load(path, group_column=name)
    assert (data.groups.tolist(), data.view_sizes) == (list(map(str, subjects * 4)), (3,))


def test_groups_from_the_table_of_labels_or_from_arrays(omics, write, tmp_path):
    clinic = CLINIC.assign(family=list("aabbccddeeff"))
    labels = f"{write(clinic[::-1].to_csv())}:subtype"
    data = load(*omics, labels=labels, id_column="sample", group_column="family")
    assert data.groups.tolist() == clinic.family.tolist()
    np.savez(tmp_path / "a.npz", X=RNA, y=[0, 1] * 6, site=[7] * 6 + [9] * 6)
    assert load(tmp_path / "a.npz", group_column="site").groups.tolist() == ["7"] * 6 + ["9"] * 6


@pytest.mark.parametrize("name", ["name", "Sample Name", "sample_name"])
def test_names_that_are_numbers_are_ids(name, write):
    numbers = pd.Index(range(101, 185, 7), name=name)
    files = (
        write(table.set_axis(numbers).to_csv(), f"{i}.csv") for i, table in enumerate([RNA, CLINIC])
    )
    data = load(*files)
    assert (data.feature_names, data.ids.tolist()) == ([[*RNA]], list(map(str, numbers)))


@pytest.mark.parametrize(("title", "sep"), [("Labels", ";"), ("Class labels, final", ",")])
def test_a_title_does_not_make_a_class_of_each_row(title, sep, write):
    view = write(pd.concat([RNA, RNA + 1]).to_csv(index=False), "rna.csv")
    labels = write(f"{title}\n" + "".join(f"s{i}{sep}{'ab'[i % 2]}\n" for i in range(24)))
    with pytest.raises(ValueError, match=r"No value of .* repeats.*title.*labels="):
        load(view, labels)


@pytest.mark.parametrize("corner", ["gene", "", False])
@pytest.mark.parametrize("id_column", [None, 0, "sample"])
def test_features_in_rows(corner, id_column, write):
    rna = write(RNA.T.to_csv(sep="\t", index_label=corner), "rna.tsv")
    others = write(PROTEIN.to_csv(), "protein.csv"), write(CLINIC.to_csv())
    with pytest.raises(ValueError, match=r"in the header of 'rna.tsv'.*transpose="):
        load(rna, *others, id_column=id_column)
    for transpose in (True, rna, ["rna.tsv"]):
        assert_is_the_study(load(rna, *others, id_column=id_column, transpose=transpose))
    with pytest.raises(ValueError, match="not among the files"):
        load(rna, transpose="other.tsv")


def test_a_transposed_table_with_numbered_samples_and_a_row_of_labels(write):
    data = load(write("gene,101,205,307\na,1,2,3\nb,0.5,NA,2.5\nclass,p,q,p\n"), transpose=True)
    np.testing.assert_array_equal(data.views[0], [[1, 0.5], [2, np.nan], [3, 2.5]])
    assert (data.ids.tolist(), data.y.tolist()) == (["101", "205", "307"], ["p", "q", "p"])


def test_a_long_table_is_named(write):
    long = write(RNA.reset_index().melt("sample", var_name="feature"), "long.csv")
    with pytest.raises(ValueError, match=r"long format.*pivot"):
        load(long, write(CLINIC.to_csv()), id_column="sample")
    with pytest.warns(UserWarning, match="long format.*pivot"):
        load(long, labels=False)


def test_a_mask_in_a_second_file_is_named(tmp_path):
    savemat(tmp_path / "data.mat", {"X1": RNA.values, "X2": PROTEIN.values, "y": [0, 1] * 6})
    savemat(tmp_path / "folds.mat", {"folds_data": np.eye(12, 2), "folds_label": np.ones((12, 2))})
    with pytest.raises(ValueError, match=r"folds.mat: It holds folds, masks.*Leave it out"):
        load(tmp_path / "data.mat", tmp_path / "folds.mat")


@pytest.mark.parametrize("id_column", [None, "sample"])
def test_training_and_test_files_are_not_views(id_column, write):
    paths = write(RNA[:6].to_csv(), "1_tr.csv"), write(RNA[6:].to_csv(), "1_te.csv")
    with pytest.raises(ValueError, match="Fit on the training files, and then evaluate"):
        load(*paths, write(CLINIC.to_csv()), id_column=id_column)


def test_a_table_of_labels_and_words_gives_no_view(omics, write):
    path = write(CLINIC.assign(site=list("aab") * 4).to_csv())
    data = load(*omics, path, id_column=0, labels="subtype")
    assert_is_the_study(data)
    assert data.unused == ["site"]


def test_what_stands_around_a_transposed_table(write):
    text = PROTEIN.T.to_csv()
    for above in ("Proteins\n", "# by hand\n#1\n", ",ill" * 6 + ",well" * 6 + "\n"):
        data = load(write(above + text), transpose=True)
        np.testing.assert_equal((data.views[0], data.ids), (PROTEIN.values, IDS.to_numpy()))
    with pytest.raises(ValueError, match="'Total' row"):
        load(write(text + "Total" + ",1.5" * 12), transpose=True)
