"""Tell a file's format from its first bytes, and hand it to that format's parser."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any, BinaryIO

from .._common.messages import listing
from ._arrays._parse import Arrays, check_hdf5, parse_hdf5, parse_mat, parse_npz
from ._limits import check_size, damage, reading
from ._options import Options
from ._tables import _formats as formats
from ._tables._arff import parse_arff
from ._tables._csv import read_csv
from ._tables._table import Table

_COMPRESSED: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_HDF5 = rb"\x89HDF|.{512}\x89HDF"
_MAT = rb".{124}(\x00\x01IM|\x01\x00MI)"
_ZIP = rb"PK\x03\x04"
_PARQUET = rb"PAR1[\x00-\x1f]"
_TO_CSV = "and save it with to_csv or to_parquet."
_REFUSED = {
    rb"\s*\Z": "It is empty.",
    rb"version https://git-lfs": "It is a Git LFS pointer, not the data: run `git lfs pull`.",
    rb"MATLAB \d\.\d MAT|MATLAB[ \d.MA]*\Z": "It is a MATLAB file that is cut short.",
    rb"\x80[\x02-\x05]": "It is a pickle, which could run code. Save it with numpy.savez.",
    rb"\x93NUMPY": "It is a single .npy array. Save views and labels together with numpy.savez.",
    rb"(?i:\s*<(!doctype|html|\?xml))": "It is a web page or XML, not data.",
    rb"RD[XAB][23]\n|[XB]\n\0|A\n[23]\n\d{6}\n": "It is an R data file. In R, open it with readRDS "
    "or load, and save each table with write.csv.",
    rb"\xd0\xcf\x11\xe0": "It is an old or encrypted Excel file. Save it as .xlsx or as CSV.",
    rb"ARROW1|FEA1[\x00-\x1f]": "It is a Feather file. Open it with pandas.read_feather, "
    f"{_TO_CSV}",
    rb"\$FL[23]@": f"It is an SPSS file. Open it with pandas.read_spss, {_TO_CSV}",
    rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0": "It is a Stata file. Open it with "
    f"pandas.read_stata, {_TO_CSV}",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": "It is a SAS file. Open it with "
    f"pandas.read_sas, {_TO_CSV}",
    rb"SQLite format 3\0": f"It is an SQLite database. Query it with pandas.read_sql, {_TO_CSV}",
    rb'\s*(\[\s*)?\{\s*"': f"It is JSON. Open it with pandas.read_json, {_TO_CSV}",
    rb"%%MatrixMarket": "It is a Matrix Market file. Open it with scipy.io.mmread, and save it "
    "with scipy.sparse.save_npz, with the samples in rows.",
    rb"\x28\xb5\x2f\xfd": "It is compressed with Zstandard. Unpack it with `zstd -d`.",
    rb".{257}ustar[\0 ]": "It is a tar archive. Unpack it, and name the files inside.",
}


def split_path(text: str | Path) -> tuple[Path, str | None]:
    """``FILE:PART`` as an existing file and the rest. Any other path has no part."""
    text = str(text)
    for at in reversed(range(len(text))) if not os.path.exists(text) else ():
        if text[at] == ":" and os.path.isfile(text[:at]):
            return Path(text[:at]), text[at + 1 :]
    return Path(text), None


def parse(given: Path, options: Options, transposed: bool) -> list[Table] | list[Arrays]:
    """Most files hold one table or one set of arrays. `given` may end in a sheet's name."""
    path, sheet = split_path(given)
    with reading(path), _opened(path) as stream:
        head, size = stream.read(1024), _count_bytes(stream)
        kind = _first_match((_HDF5, _MAT, _ZIP, _PARQUET), head)
        check_size(size, text=kind is None)
        if kind and not isinstance(stream, io.BufferedReader):  # these parsers jump about
            stream = io.BytesIO(stream.read())
        if kind == _ZIP and _is_workbook(stream):
            return [formats.parse_excel(stream, sheet, path.name, options, transposed)]
        if sheet is not None:
            raise ValueError(f"It is no Excel file, so it has no sheet {sheet!r}.")
        if kind == _PARQUET:
            return [formats.parse_parquet(stream, options, transposed)]
        if kind:
            content = _parse_binary(kind, stream, options)
        elif refused := _first_match(_REFUSED, head):
            raise ValueError(_REFUSED[refused])
        else:
            with _decoded(stream, options.encoding) as decoded:
                lines, ahead = tee(decoded)
                first = list(islice((t for t in map(str.strip, ahead) if t[:1] not in "%#"), 10))
                del ahead  # or it would keep every line
                if first and first[0].lower().startswith("@relation"):
                    content = [parse_arff(list(lines), path, options)]
                elif options.sep is None and formats.is_svmlight(first):
                    stream.seek(0)
                    content = formats.parse_svmlight(stream, options)
                else:
                    return [read_csv(lines, options, transposed)]
        if not isinstance(content, list):
            return [{k: getattr(v, "T", v) for k, v in content.items()} if transposed else content]
        if transposed:
            raise ValueError("Its format has samples in rows, so leave it out of transpose=.")
        return content


def _first_match(magics: Iterable[bytes], head: bytes) -> bytes | None:
    return next((magic for magic in magics if re.match(magic, head, re.DOTALL)), None)


def _parse_binary(kind: bytes, stream: BinaryIO, options: Options) -> list[Table] | Arrays:
    if kind != _HDF5:
        return parse_mat(stream) if kind == _MAT else parse_npz(stream)
    import h5py

    with damage("HDF5 or MATLAB v7.3"):
        file = h5py.File(stream)
    with file:
        with damage("HDF5 or MATLAB v7.3"):
            is_anndata = "obs" in file and "_index" in file["obs"].attrs
            check_hdf5(file)
        return formats.parse_anndata(file, options) if is_anndata else parse_hdf5(file)


def _is_workbook(stream: BinaryIO) -> bool:
    """Whether a zip archive is an Excel file, as opposed to an .npz one, within the limits."""
    with damage("zip"), zipfile.ZipFile(stream) as archive:
        names, size = archive.namelist(), sum(member.file_size for member in archive.infolist())
    stream.seek(0)
    if (is_workbook := "xl/workbook.xml" in names) or all(name.endswith(".npy") for name in names):
        check_size(size, text=is_workbook)
        return is_workbook
    raise ValueError(
        f"It is a zip archive of {listing(names, 4)}, not .npz or .xlsx. "
        "Unpack it or, if it is a spreadsheet, save it as CSV."
    )


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    with path.open("rb") as file:
        if not (magic := _first_match(_COMPRESSED, file.peek(8))):
            yield file
            return
        try:
            with _COMPRESSED[magic](file) as content:
                yield content
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            raise ValueError(f"It is compressed, but cut or damaged ({error}).") from error


def _count_bytes(stream: BinaryIO) -> int:
    """A compressed file is counted, and its checksum tested, before any of it is kept."""
    if isinstance(stream, io.BufferedReader):
        stream.seek(0, io.SEEK_END)
    while stream.read(2**18):
        check_size(stream.tell(), text=True)
    size = stream.tell()
    stream.seek(0)
    return size


@contextmanager
def _decoded(stream: BinaryIO, encoding: str | None) -> Iterator[Iterator[str]]:
    advice = "If it is text, name its encoding, as in encoding='cp1252' or encoding='utf-16'."
    problem = f"It is in no format that viewfuse knows, nor a table in {encoding or 'UTF-8'}"

    def lines(text: io.TextIOWrapper) -> Iterator[str]:
        for number, line in enumerate(chain([text.readline().removeprefix("\ufeff")], text), 1):
            if "\0" in line:
                raise ValueError(f"{problem}: line {number} holds a NUL byte. {advice}")
            yield line

    with io.TextIOWrapper(stream, encoding=encoding or "utf-8") as text:
        try:
            yield lines(text)
        except UnicodeError as error:
            raise ValueError(f"{problem}. {advice}") from error
