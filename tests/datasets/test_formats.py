import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from viewfuse.datasets import load


def assert_same(data, expected):
    for field in ("views", "y", "ids", "feature_names", "label_names"):
        np.testing.assert_equal(getattr(data, field), getattr(expected, field))


@pytest.fixture
def table(frame):
    frame.loc[3, "pitch"] = np.nan
    frame.insert(2, "live", [True, False, False] * 4)
    frame.insert(2, "key", pd.Categorical(["major", "minor", None] * 4))
    return frame.rename(columns={"genre": "label"})


@pytest.mark.parametrize("index", [False, True])
def test_parquet(index, table, write, tmp_path):
    pytest.importorskip("pyarrow")
    (table.set_index("id") if index else table).to_parquet(tmp_path / "a")
    assert_same(load(tmp_path / "a"), load(write(table)))
    with pytest.raises(ValueError, match="Parquet format, but cut"):
        load(write((tmp_path / "a").read_bytes()[:-20]))


def test_parquet_with_features_in_rows_or_lists_of_labels(frame, tmp_path):
    pytest.importorskip("pyarrow")
    frame.set_index("id").iloc[:, :3].T.to_parquet(tmp_path / "a")
    data = load(tmp_path / "a", transpose=True)
    np.testing.assert_equal((data.views[0], data.ids), (frame.values[:, 1:4], frame.id.values))
    pd.DataFrame({"x": [0.5] * 3, "labels": [["b", "a, c"], [], None]}).to_parquet(tmp_path / "b")
    with pytest.warns(UserWarning, match="unknown labels"):
        data = load(tmp_path / "b")
    np.testing.assert_equal(
        (data.label_names, data.y), (["a, c", "b"], [[1, 1], [0, 0], [np.nan] * 2])
    )


def test_excel(table, write, tmp_path):
    pytest.importorskip("openpyxl")
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        table.to_excel(book, sheet_name="all", index=False, startrow=2, startcol=1)
        book.sheets["all"]["B1"] = "Songs of the spring"
        table[["id", "pitch"]][::-1].to_excel(book, sheet_name="tone", index=False)
        table[["id", "label"]].to_excel(book, sheet_name="genres", index=False)
    with pytest.warns(UserWarning, match="sheet 'all', and not 'tone', 'genres'.*book.xlsx:all"):
        assert_same(load(path), load(write(table)))
    data = load(f"{path}:tone", labels=f"{path}:genres:label", id_column="id")
    assert (data.view_names, data.y.tolist()) == (["tone"], table.label.tolist()[::-1])
    with pytest.raises(ValueError, match="Nothing matches 'other'"):
        load(f"{path}:other")


def test_a_missing_extra_is_named(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ModuleNotFoundError, match="'parquet' extra"):
        load(write(b"PAR1\x15\x04"))


@pytest.mark.parametrize(
    ("text", "X", "y"),
    [
        ("0 1:0.5 2:-1\n1 1:2 2:1.5\n", [[0.5, -1], [2, 1.5]], [0, 1]),
        ("# by hand\n+1 qid:3 0:2 # one\n-1 qid:3 2:1\n", [[2, 0, 0], [0, 0, 1]], [1, -1]),
        ("0,10 1:1\n 2:3\n2 1:4\n", [[1, 0], [0, 3], [4, 0]], [[1, 0, 1], [0, 0, 0], [0, 1, 0]]),
    ],
)
def test_svmlight(text, X, y, write):
    data = load(write(text))
    assert (data.views[0].toarray().tolist(), data.y.tolist()) == (X, y)


@pytest.fixture
def cells():
    """cells(names, width, form) gives an AnnData whose X counts up from each name's number."""
    anndata = pytest.importorskip("anndata")

    def make(numbers, width, form=np.asarray):
        def names(prefix, values):
            return pd.Index([f"{prefix}{value}" for value in values], dtype=object)

        X = np.add.outer(numbers, np.arange(width) / 10).astype(np.float32)
        obs = pd.DataFrame(
            {"type": pd.Categorical.from_codes(np.remainder(numbers, 2), names("t", "01"))},
            names("c", numbers),
        )
        made = anndata.AnnData(form(X), obs, pd.DataFrame(index=names("g", range(width))))
        made.obsm["X_umap"] = -X[:, :2]
        return made

    with anndata.settings.override(allow_write_nullable_strings=True):
        yield make


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_h5ad(form, cells, tmp_path):
    made = cells(range(6), 6, form)
    made.write_h5ad(tmp_path / "a.h5ad")
    data = load(tmp_path / "a.h5ad")
    np.testing.assert_array_equal(sparse.csr_array(data.views[0]).toarray(), made.to_df())
    assert (data.feature_names, data.ids.tolist()) == ([[*made.var_names]], [*made.obs_names])
    assert (data.y.tolist(), sparse.issparse(data.views[0])) == (
        ["t0", "t1"] * 3,
        form is not np.asarray,
    )
    data = load(tmp_path / "a.h5ad", views=["obsm.X_umap"], labels="type")
    np.testing.assert_equal((data.views, data.y), ([made.obsm["X_umap"]], ["t0", "t1"] * 3))


@pytest.mark.parametrize("views", [None, ["rna", "mod.protein.X"]])
def test_h5mu_joins_its_modalities_by_name(views, cells, tmp_path):
    import h5py
    from anndata.io import write_elem

    with h5py.File(tmp_path / "a.h5mu", "w", userblock_size=512) as file:
        write_elem(file, "obs", cells(range(6), 2).obs)
        modalities = {"rna": cells(range(6), 4), "protein": cells([5, 3, 0, 1, 2], 2)}
        write_elem(file, "mod", modalities)
        file["mod"].attrs["mod-order"] = list(modalities)
    data = load(tmp_path / "a.h5mu", views=views)
    assert (data.view_names, data.view_sizes) == (views or ["rna", "protein"], (4, 2))
    np.testing.assert_array_equal(data.views[1][:, 0], [0, 1, 2, 3, np.nan, 5])
    assert data.y.tolist() == ["t0", "t1"] * 3
