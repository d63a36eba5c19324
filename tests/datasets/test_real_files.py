import json

import numpy as np
import pytest

from viewfuse.datasets import load


def summary(data):
    found = {"rows": data.views[0].shape[0], "widths": list(data.view_sizes)}
    if data.y.ndim == 1:
        found["classes"] = len(np.unique(data.y))
    else:
        found |= {"labels": data.y.shape[1], "positives": data.y.sum()}
    if data.test_mask is not None:
        found["test_rows"] = data.test_mask.sum()
    return found


def test_every_file_reads_as_expected(data_root):
    expected = json.loads((data_root / "files" / "expected.json").read_text())
    assert expected
    for name, entry in expected.items():
        if "error" in entry:
            with pytest.raises(ValueError, match=entry["error"]):
                load(data_root / "files" / name)
        else:
            facts = {fact: entry[fact] for fact in entry.keys() - {"source", "layout"}}
            assert summary(load(data_root / "files" / name)) == facts, name


def test_one_data_set_in_three_formats(data_root):
    names = ["emotions.arff", "emotions.csv", "emotions_label_rows.mat"]
    first, *others = (load(data_root / "files" / name) for name in names)
    for other in others:
        np.testing.assert_allclose(np.hstack(other.views), first.views[0], atol=1e-5)
        np.testing.assert_array_equal(other.y, first.y)


def test_one_file_a_view(data_root):
    data = load(data_root / "files" / "mfeat-mor.csv", data_root / "files" / "mfeat-zer.csv")
    assert summary(data) == {"rows": 2000, "widths": [6, 47], "classes": 10}


@pytest.mark.parametrize("name", ["pie", "emotions", "corel5k_test499"])
def test_npz_benchmarks(name, data_root, real_data):
    data = load(data_root / "data" / f"{name}.npz")
    np.testing.assert_equal((data.views, data.y), real_data(name))


def test_infants(data_root):
    folder = data_root / "cases" / "real" / "infants"
    files, labels = [folder / "genera.tsv", folder / "mtb.tsv"], f"{folder / 'metadata.tsv'}:diet"
    data = load(*files, labels=labels, id_column="Sample", group_column="Subject").labelled()
    assert summary(data) == {"rows": 277, "widths": [295, 120], "classes": 3}
    assert all(
        group == "".join(id.split(".")[:2]) for id, group in zip(data.ids, data.groups, strict=True)
    )


@pytest.mark.parametrize(("part", "rows"), [("tr", 245), ("te", 106)])
def test_rosmap(part, rows, data_root):
    folder = data_root / "cases" / "real" / "rosmap"
    data = load(*sorted(folder.glob(f"*_{part}.csv.gz")))
    assert summary(data) == {"rows": rows, "widths": [200] * 3, "classes": 2}


def test_coronary(data_root):
    data = load(data_root / "cases" / "real" / "coronary.csv", labels="Cath")
    assert (data.frames["coronary"].shape, data.unused) == ((303, 55), [])


def test_extrasensory(data_root):
    with pytest.warns(UserWarning, match="left out .*'label_source'|'timestamp'"):
        data = load(data_root / "cases" / "real" / "extrasensory.csv.gz")
    assert (data.y.shape, np.nansum(data.y), np.isnan(data.y).sum()) == ((2287, 51), 7855, 73162)
