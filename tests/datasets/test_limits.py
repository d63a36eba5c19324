"""Small files that would unpack to gigabytes are refused before they take them."""

import bz2
import struct
import tracemalloc
import zlib

import h5py
import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from viewfuse.datasets import load


def svmlight_index(path):
    path.write_text("0 1:1 2:1\n1 1:2 60000000:1\n")


def repeated_text(path, in_lists=False):
    pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    text = pa.DictionaryArray.from_arrays(np.zeros(20_000, "i4"), ["a" * 10**6])
    column = pa.ListArray.from_arrays(np.arange(20_001, dtype="i4"), text) if in_lists else text
    options = {"compression": "zstd", "store_schema": False, "write_statistics": False}
    parquet.write_table(pa.table({"s": column}), path, **options)


def repeated_text_in_lists(path):
    repeated_text(path, in_lists=True)


def texts_that_repeat_the_last(path):
    pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    column = pa.chunked_array([pa.array(["a" * 10**5] * 10)] * 100)
    options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    options |= {"compression": "zstd", "write_statistics": False}
    parquet.write_table(pa.table({"s": column}), path, **options)


def nested_cell(path, inner=None, shape=(30_000, 30_000)):
    """The inner item is saved as 1 x 3, and then declared to be far larger."""
    outer = np.empty(2, dtype=object)
    outer[0], outer[1] = np.array([1, "a", 2], dtype=object) if inner is None else inner, 1
    savemat(path, {"X": outer})
    content = path.read_bytes()
    body = content[128:].replace(struct.pack("<4i", 5, 8, 1, 3), struct.pack("<4i", 5, 8, *shape))
    packed = zlib.compress(body)
    path.write_bytes(content[:128] + struct.pack("<II", 15, len(packed)) + packed)


def nested_text(path):
    nested_cell(path, "abc")


def nested_struct(path):
    nested_cell(path, np.zeros(3, [(f"f{i}", object) for i in range(100)]), (1000, 1000))


def stray_cell(path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["a", "label"])
    book.active["ALL100000"] = 1
    book.save(path)


def doubling_links(path):
    with h5py.File(path, "w") as file:
        group = file.create_group("#0")
        for i in range(1, 30):
            outer = file.create_group(f"#{i}")
            outer["a"] = outer["b"] = group
            group = outer
        file["top"] = group


def cell_that_holds_itself(path):
    with h5py.File(path, "w") as file:
        cell = file.create_dataset("X", (2,), h5py.ref_dtype)
        cell[:] = [cell.ref] * 2


def unwritten_array(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("X", (10**5, 10**4), float, chunks=(100, 100))


def empty_sparse_matrix(path):
    savemat(path, {"X": sparse.csc_array((10**8, 2))})


def empty_sparse_labels(path):
    content = {"X": sparse.csc_array((40_000, 5)), "Y": sparse.csc_array((40_000, 40_000))}
    savemat(path, content, do_compression=True)


def compressed_rows(path):
    path.write_bytes(bz2.compress(b"\n" * 2**20) * 1000)


@pytest.mark.parametrize(
    "make",
    [
        *(svmlight_index, repeated_text, repeated_text_in_lists, stray_cell, doubling_links),
        *(cell_that_holds_itself, unwritten_array, empty_sparse_matrix, empty_sparse_labels),
        *(compressed_rows, texts_that_repeat_the_last, nested_cell, nested_text, nested_struct),
    ],
)
def test_a_small_file_cannot_take_much_memory(make, tmp_path):
    make(path := tmp_path / "small.mat")
    assert path.stat().st_size < 100_000
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="the limit"):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_delta_encoded_text_within_the_limits_is_read(encoding, frame, tmp_path):
    pytest.importorskip("pyarrow")
    path = tmp_path / "a.parquet"
    frame.to_parquet(path, use_dictionary=False, column_encoding={"genre": encoding})
    assert load(path).y.tolist() == frame.genre.tolist()
