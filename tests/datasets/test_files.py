import bz2
import contextlib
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
        (as_bytes("mat")[:12], "cut short"),
        (gzip.compress(b"X\n\0\0\0\3\0\4"), "R data file.*write.csv"),
        (gzip.compress(b"RDX3\nX\n\0\0\0\3"), "R data file"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "Excel.*xlsx"),
        (b"$FL2@(#) SPSS DATA FILE", "SPSS.*read_spss"),
        (b"<stata_dta><header>", "Stata"),
        (b"ARROW1\0\0", "Feather"),
        (b'[{"a": 1, "b": 2},\n{"a": 1, "b": 2}]', "JSON"),
        (b"%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 5\n", "Matrix Market"),
        ("a,b\n1,2\n".encode("utf-16"), "UTF-8"),
        (bytes(range(128)), "NUL"),
        (b"Some words\nand more words\n", "no numeric features"),
    ],
    ids=range(17),
)
def test_what_is_not_data_is_named(content, message, write):
    with pytest.raises(ValueError, match=rf"data\.mat.*{message}"):
        load(write(content, "data.mat"))


def test_an_archive_of_other_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("content.xml", "")
    with pytest.raises(ValueError, match="save it as CSV"):
        load(tmp_path / "a.ods")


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


@pytest.mark.parametrize("in_a_cell", [False, True])
def test_the_limit_counts_bytes_before_matlab_is_unpacked(in_a_cell, tmp_path, monkeypatch):
    X = np.zeros((100, 50))  # 5,000 values, and 40,000 bytes
    savemat(tmp_path / "a.mat", {"X": {"view": X} if in_a_cell else X}, do_compression=True)
    monkeypatch.setattr(_limits, "MAX_ARRAY_BYTES", 30_000)
    monkeypatch.delattr("scipy.io.loadmat")
    with pytest.raises(ValueError, match="the limit"):
        load(tmp_path / "a.mat")


@pytest.mark.parametrize(("kind", "start"), [("npz", b"NUMPY"), ("mat", b"x\x9c")])
def test_a_changed_bit_never_changes_the_result(kind, start, write):
    content = as_bytes(kind)
    for at in [*range(content.index(start), content.index(start) + 90), 1500, 2500]:
        changed = bytearray(content)
        changed[at] ^= 1 << at % 8
        with contextlib.suppress(ValueError):
            np.testing.assert_array_equal(load(write(bytes(changed))).views[0], CONTENT["X"])
