import bz2
import gzip
import io
import lzma
import pickle
import zipfile

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from viewfuse.datasets import _limits, load

CONTENT = {"X": np.random.default_rng(0).random((40, 9)), "y": np.arange(40) % 2}


def as_bytes(kind):
    stream = io.BytesIO()
    if kind == "mat":
        savemat(stream, CONTENT, do_compression=True)
    elif kind == "npz":
        np.savez(stream, **CONTENT)
    elif kind == "hdf5":
        with h5py.File(stream, "w") as file:
            file.update(CONTENT)
    else:
        np.savetxt(stream, np.column_stack(list(CONTENT.values())), delimiter=",")
    return stream.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("kind", ["mat", "npz", "hdf5", "csv"])
def test_content_decides_the_format_and_a_cut_is_noticed(kind, pack, write):
    content = pack(as_bytes(kind))
    data = load(write(content, "misnamed.arff"))
    np.testing.assert_allclose(data.views[0], CONTENT["X"])
    np.testing.assert_array_equal(data.y, CONTENT["y"])
    with pytest.raises(ValueError, match="cut"):
        load(write(content[: len(content) // 2 + 60]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (pickle.dumps([1]), "pickle"),
        (b"<!DOCTYPE html><html>", "web page"),
        (as_bytes("mat")[:100], "cut short"),
        ("a,b\n1,2\n".encode("utf-16"), "UTF-8"),
        (bytes(range(128)), "NUL"),
        (b"Some words\nand more words\n", "no numeric features"),
    ],
    ids=range(8),
)
def test_what_is_not_data_is_named(content, message, write):
    with pytest.raises(ValueError, match=rf"data\.mat.*{message}"):
        load(write(content, "data.mat"))


def test_a_spreadsheet(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    with pytest.raises(ValueError, match="save it as CSV"):
        load(tmp_path / "a.xlsx")


def test_paths(tmp_path):
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent.csv")
    with pytest.raises(TypeError, match="argument of its own"):
        load([tmp_path])


@pytest.mark.parametrize("limit", ["MAX_TEXT_BYTES", "MAX_ARRAY_BYTES"])
def test_the_limit_counts_unpacked_bytes(limit, tmp_path, write, monkeypatch):
    monkeypatch.setattr(_limits, limit, 10_000)
    if limit == "MAX_TEXT_BYTES":
        paths = [write("1,2\n" * 10_000), write(gzip.compress(b"1,2\n" * 10_000), "a.gz")]
    else:
        paths = [tmp_path / "a.npz", tmp_path / "a.mat"]
        np.savez_compressed(paths[0], X=np.zeros((1000, 100)))
        savemat(paths[1], {"X": np.zeros((1000, 100))}, do_compression=True)
    for path in paths:
        with pytest.raises(ValueError, match="the limit"):
            load(path)


def test_a_huge_declared_array_is_never_allocated(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w") as file:
        file.create_dataset("X", shape=(10**6, 10**6), dtype=float, chunks=(100, 100))
    with pytest.raises(ValueError, match="16 GiB"):
        load(tmp_path / "a.mat")
