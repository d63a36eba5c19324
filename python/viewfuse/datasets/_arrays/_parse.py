"""Parse MATLAB and .npz files into one flat dict of named arrays.

Names are MATLAB's: ``s.data{2}`` is the second cell in the field ``data`` of the struct ``s``.
A value is a numeric array, a sparse one, a 1-D object array of text, or `Unreadable`.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from scipy import io as scipy_io
from scipy import sparse

from ..._common.messages import listing
from .._limits import check_size, damage

Arrays: TypeAlias = dict[str, Any]

MAX_CELL_LENGTH = 64  # a longer cell holds one item per sample, not one per view
_HEADER_BYTES, _CHUNK_BYTES = 128, 2**15
_NAMES, _MATRIX, _COMPRESSED, _ONE_INT32 = 1, 14, 15, 0x40005  # the types of a .mat's elements
_CHAR_CLASS = 4  # cells, structs and objects come before it, and numbers after
_BYTES_PER_NODE = 2**15  # the time that an HDF5 node takes, as if it were data


@dataclass(frozen=True)
class Unreadable:
    what: str


def parse_mat(stream: BinaryIO) -> Arrays:
    with damage("MATLAB"):
        plain = _inflated(stream)
        check_size(8 * sum(_declared_items(plain)))
        content = scipy_io.loadmat(plain, spmatrix=False)
    return _flatten_all({name: value for name, value in content.items() if name[:2] != "__"})


def check_hdf5(file: Any) -> None:
    """Count each node as often as links and cells lead to it, since it is read that often."""
    import h5py

    size, pending = 0, [node for name, node in file.items() if name[0] != "#"]
    while pending:
        node = pending.pop()
        if isinstance(node, h5py.Group):
            check_size(size := size + _BYTES_PER_NODE * len(node))
            pending += node.values()
        elif isinstance(node, h5py.Dataset):
            if node.external or node.is_virtual:
                raise ValueError(f"{node.name} keeps its values in another file")
            is_cell = h5py.check_ref_dtype(node.dtype) is not None
            check_size(size := size + (_BYTES_PER_NODE * node.size if is_cell else node.nbytes))
            pending += [file[link] for link in np.ravel(node[()])] if is_cell else []


def parse_hdf5(file: Any) -> Arrays:
    with damage("HDF5 or MATLAB v7.3"):
        content = {name: _from_hdf5(node) for name, node in file.items() if name[0] != "#"}
    return _flatten_all(content)


def parse_npz(stream: BinaryIO) -> Arrays:
    with damage(".npz"), np.load(stream, allow_pickle=False) as content:
        if broken := content.zip.testzip():  # NumPy stops short of the checksum
            raise ValueError(f"{broken} fails its checksum")
        if {"format", "shape", "data"} <= set(content):
            stream.seek(0)
            return _flatten_all({"X": sparse.load_npz(stream)})
        return _flatten_all({name: _without_pickle(content, name) for name in content})


def is_text(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def is_vector(value: Any) -> bool:
    return not isinstance(value, Unreadable) and sum(size > 1 for size in value.shape) <= 1


def dense(value: Any) -> np.ndarray:
    if not sparse.issparse(value):
        return value
    check_size(prod(value.shape) * value.dtype.itemsize)
    return value.toarray()


def describe(arrays: Arrays) -> str:
    def form(value: Any) -> str:
        if isinstance(value, Unreadable):
            return value.what
        return "x".join(map(str, value.shape)) + " text" * is_text(value)

    return listing((f"{name}: {form(value)}" for name, value in arrays.items()), 16) or "nothing"


def _byte_order(stream: BinaryIO) -> str:
    """It ends a MATLAB file's header, so the stream is left at the first variable."""
    stream.seek(_HEADER_BYTES - 2)
    return "<" if stream.read(2) == b"IM" else ">"


def _inflated(stream: BinaryIO) -> BinaryIO:
    """The same MATLAB file without compression."""
    tag, variables = struct.Struct(_byte_order(stream) + "II"), []
    while head := stream.read(tag.size):
        variables.append(tag.unpack(head))
        stream.seek(variables[-1][1], io.SEEK_CUR)
    if all(kind != _COMPRESSED for kind, _ in variables):
        return stream
    stream.seek(0)
    (plain := io.BytesIO()).write(stream.read(_HEADER_BYTES))
    for kind, size in variables:
        head, body, start = stream.read(tag.size), stream.read(size), plain.tell()
        if kind != _COMPRESSED:
            plain.write(head + body)
            continue
        size = tag.unpack(zlib.decompressobj().decompress(body[:1024], tag.size))[1]
        check_size(end := start + tag.size + size)
        unpacker = zlib.decompressobj()
        for at in range(0, len(body), _CHUNK_BYTES):
            if plain.tell() <= end:
                plain.write(unpacker.decompress(body[at : at + _CHUNK_BYTES]))
        if plain.tell() != end:
            raise ValueError("a variable is not of the size that it declares")
    return plain


def _declared_items(stream: BinaryIO) -> Iterator[int]:
    """For cells, structs and text at any depth, SciPy takes memory before it looks for content."""
    order, count, name_length = _byte_order(stream), 0, 1
    while len(head := stream.read(8)) == 8:
        kind, size = struct.unpack(f"{order}II", head)
        if kind == _MATRIX and size:  # its parts follow, and are visited in turn
            count, (flags,) = 0, struct.unpack(f"{order}8xI4x", stream.read(16))
            if flags & 0xFF <= _CHAR_CLASS:
                size = struct.unpack(f"{order}4xI", stream.read(8))[0]
                yield (count := abs(prod(struct.unpack(f"{order}{size // 4}i", stream.read(size)))))
                stream.seek(-size % 8, io.SEEK_CUR)
        elif kind >> 16:  # a small element, whose value is in the place of its size
            name_length = max(1, size) if kind == _ONE_INT32 else name_length
        else:
            yield count * (size // name_length) * (kind == _NAMES)
            stream.seek(size + -size % 8, io.SEEK_CUR)


def _without_pickle(content: Any, name: str) -> Any:
    try:
        return content[name]
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        return Unreadable("pickled objects, never opened")


def _from_hdf5(node: Any) -> Any:
    """Give a v7.3 variable the form that `loadmat` gives an older one."""
    import h5py

    kind = np.bytes_(node.attrs.get("MATLAB_class", b"")).decode()
    if "MATLAB_object_decode" in node.attrs:
        return Unreadable(f"a MATLAB {kind} object")
    if "MATLAB_empty" in node.attrs:
        return np.empty((0, 0))
    if "MATLAB_sparse" in node.attrs:
        shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
        if "data" not in node:
            return sparse.csc_array(shape)
        return sparse.csc_array((node["data"][()], node["ir"][()], node["jc"][()]), shape=shape)
    if isinstance(node, h5py.Group):
        return {name: _from_hdf5(child) for name, child in node.items()}
    if h5py.check_string_dtype(node.dtype):
        return np.array(node.asstr()[()], dtype=str)
    values = np.asarray(node[()])
    if h5py.check_ref_dtype(node.dtype):
        cell = np.empty(values.shape, dtype=object)
        for index, reference in np.ndenumerate(values):
            cell[index] = _from_hdf5(node.file[reference])
        return cell.T
    if kind == "char":
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in values.T])
    if values.dtype.names:
        return Unreadable("complex numbers or records")
    return values.T if kind else values  # MATLAB writes its axes in reverse


def _flatten_all(content: dict[str, Any]) -> Arrays:
    return dict(leaf for name, value in content.items() for leaf in _flatten(name, value))


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, scipy_io.matlab.MatlabOpaque | scipy_io.matlab.MatlabFunction):
        yield name, Unreadable("a MATLAB object")
    elif isinstance(value, dict):
        for field, item in value.items():
            yield from _flatten(f"{name}.{field}", item)
    elif isinstance(value, Unreadable):
        yield name, value
    elif value is None or 0 in value.shape:
        yield name, Unreadable("empty")
    elif value.dtype.names:
        yield from _flatten(name, {field: value[field] for field in value.dtype.names})
    elif value.dtype.kind in "US" and is_vector(value):
        yield name, np.char.strip(value.astype(str).ravel()).astype(object)
    elif value.dtype == object:
        yield from _flatten_cell(name, value)
    elif value.dtype.kind not in "biuf":
        yield name, Unreadable(f"values of type {value.dtype}")
    elif sparse.issparse(value):
        check_size(64 * max(value.shape))  # every later step keeps some arrays of this length
        matrix = value.tocsc()
        matrix.check_format()
        yield name, matrix
    else:
        yield name, np.atleast_1d(value)


def _flatten_cell(name: str, cell: np.ndarray) -> Iterator[tuple[str, Any]]:
    if cell.size == 1:
        yield from _flatten(name, cell.item())
        return
    items = list(cell.flat)
    plain = is_vector(cell) and all(isinstance(item, np.ndarray) for item in items)
    if plain and all(item.dtype.kind == "U" and item.size <= 1 for item in items):
        yield name, np.array(["".join(item.flat).strip() for item in items], dtype=object)
    elif plain and _are_rows(items):
        yield name, np.stack([item.ravel() for item in items])
    elif cell.size > MAX_CELL_LENGTH:
        yield name, Unreadable(f"a cell of {cell.size} unlike items")
    else:
        for index, item in np.ndenumerate(cell.squeeze()):
            yield from _flatten(f"{name}{{{','.join(str(i + 1) for i in index)}}}", item)


def _are_rows(items: list[np.ndarray]) -> bool:
    """Whether a cell holds a number or a row of numbers for each sample."""
    alike = all(item.shape == items[0].shape and item.dtype.kind in "biuf" for item in items)
    return alike and (items[0].size == 1 or (len(items) > MAX_CELL_LENGTH and is_vector(items[0])))
