"""Tell a file's format from its first bytes, and hand it to that format's parser."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ._arrays._parse import Arrays, parse_hdf5, parse_mat, parse_npz
from ._limits import check_size
from ._tables._arff import parse_arff
from ._tables._csv import parse_csv
from ._tables._table import Table

_COMPRESSED = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY": bz2.open, rb"\xfd7zXZ": lzma.open}
_ARRAYS = {
    rb"\x89HDF|.{512}\x89HDF": parse_hdf5,
    rb".{124}(\x00\x01IM|\x01\x00MI)": parse_mat,
    rb"PK\x03\x04": parse_npz,
}
_REFUSED = {
    rb"\s*\Z": "It is empty.",
    rb"version https://git-lfs": "It is a Git LFS pointer, not the data: run `git lfs pull`.",
    rb"MATLAB \d\.\d MAT-file": "It is a MATLAB file that is cut short.",
    rb"\x80[\x02-\x05]": "It is a pickle, which could run code. Save it with numpy.savez.",
    rb"\x93NUMPY": "It is a single .npy array. Save views and labels together with numpy.savez.",
    rb"(?i:\s*<(!doctype|html|\?xml))": "It is a web page or XML, not data.",
}


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name in front of a complaint about it."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from error


def parse(path: Path, id_column: str | int | None = None) -> Table | Arrays:
    with naming(path), path.open("rb") as file:
        stream = _unpacked(file)
        size, head = stream.seek(0, io.SEEK_END), _head(stream)
        for magic, parse_arrays in _ARRAYS.items():
            if re.match(magic, head, re.DOTALL):
                check_size(size)
                return parse_arrays(stream)
        for magic, reason in _REFUSED.items():
            if re.match(magic, head):
                raise ValueError(reason)
        check_size(size, text=True)
        lines = _text_lines(stream)
        first = next((line for line in map(str.strip, lines) if line and line[0] != "%"), "")
        if first.lower().startswith("@relation"):
            return parse_arff(lines, path, id_column)
        return parse_csv(lines)


def _head(stream: BinaryIO) -> bytes:
    stream.seek(0)
    head = stream.read(1024)
    stream.seek(0)
    return head


def _unpacked(file: BinaryIO) -> BinaryIO:
    head = _head(file)
    for magic, unpack in _COMPRESSED.items():
        if re.match(magic, head):
            content = io.BytesIO()
            try:
                with unpack(file) as packed:  # type: ignore[operator]
                    while content.write(packed.read(2**24)):
                        check_size(content.tell(), text=True)
            except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
                raise ValueError(f"It is compressed, but cut or damaged ({error}).") from error
            return content
    return file


def _text_lines(stream: BinaryIO) -> list[str]:
    unknown = "It is not a MATLAB or .npz file, nor ARFF or a table in UTF-8"
    try:
        with io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
            lines = text.readlines()
    except UnicodeDecodeError as error:
        raise ValueError(f"{unknown}. If it is text, save it as UTF-8.") from error
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            raise ValueError(f"{unknown}: line {number} holds a NUL byte.")
    return lines
