"""The container: a ZIP archive of one JSON document, then .npy arrays."""

import json
import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from .._common.checks import require, require_array
from .._common.replace import replacing

FORMAT_VERSION = 3
MAX_DOCUMENT_BYTES = 2**28
MAX_ARRAY_BYTES = 2**34  # of all arrays together
MAX_UNSTORED_ITEMS = 2**20  # the length of what takes no room: a range, or an empty array's axes
_DOCUMENT = "viewfuse.json"
_HEADER_BYTES = 128  # of an array

Arrays = dict[str, np.ndarray]


class NewerFile(Exception):
    """The file holds something that only a later release knows."""


class PastLimit(ValueError):
    """The file is refused before it is read, and may well be undamaged."""


def is_model_file(path: str | PathLike[str]) -> bool:
    """Whether a file begins as a saved model does. Only `load` finds out whether it is whole."""
    # The name of a zip archive's first member starts 30 bytes in.
    with open(path, "rb") as file:
        head = file.read(30 + len(_DOCUMENT))
    return head.startswith(b"PK\x03\x04") and head[30:] == _DOCUMENT.encode()


def write_archive(path: str | PathLike[str], document: dict[str, Any], arrays: Arrays) -> None:
    header = {"format_version": FORMAT_VERSION, "viewfuse_version": __version__}
    text = json.dumps(header | document, allow_nan=False)
    _check_limits(len(text), sum(array.nbytes + _HEADER_BYTES for array in arrays.values()))
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_member(_DOCUMENT), text)
        for name, array in arrays.items():
            with archive.open(_member(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _member(name: str) -> zipfile.ZipInfo:
    """It carries no date, so that equal models give equal bytes."""
    member = zipfile.ZipInfo(name)
    member.external_attr = 0o644 << 16
    return member


@contextmanager
def read_archive(path: str | PathLike[str]) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """Give a file's content. Whatever fails in making sense of it becomes a ValueError."""
    if not is_model_file(path):
        if Path(path).stat().st_size < 30 + len(_DOCUMENT):
            raise ValueError(f"{path} is cut short, or is not a viewfuse model file.")
        raise ValueError(f"{path} is not a viewfuse model file. Those come from viewfuse.save.")
    document: dict[str, Any] = {}
    try:
        with zipfile.ZipFile(path) as archive:
            _check_members(archive, Path(path).stat().st_size)
            document = dict(json.loads(archive.read(_DOCUMENT)))
            require_array(document["format_version"], "format_version", (), "i", low=1)
            if document["format_version"] > FORMAT_VERSION:
                raise NewerFile(f"format version {document['format_version']}")
            arrays = {n: _read_array(archive, n) for n in archive.namelist() if n != _DOCUMENT}
        yield document, arrays
    except NewerFile as unknown:
        raise ValueError(
            f"{path} is from a newer viewfuse ({document.get('viewfuse_version')}): this one "
            f"({__version__}) does not know {unknown}. Upgrade viewfuse."
        ) from None
    except PastLimit as error:
        raise ValueError(f"{path} cannot be opened. {error}") from None
    except (ImportError, MemoryError, Warning):
        raise
    except Exception as error:  # a changed byte can surface as nearly any exception
        raise ValueError(
            f"{path} is a model file, but is cut short or damaged ({error!r})."
        ) from error


def _check_limits(n_document_bytes: int, n_array_bytes: int) -> None:
    if n_document_bytes > MAX_DOCUMENT_BYTES or n_array_bytes > MAX_ARRAY_BYTES:
        raise PastLimit(
            f"A model file may hold {MAX_DOCUMENT_BYTES >> 20} MiB of names and settings, and "
            f"{MAX_ARRAY_BYTES >> 30} GiB of arrays. This model has more."
        )


def _check_members(archive: zipfile.ZipFile, n_file_bytes: int) -> None:
    """Members that are neither compressed nor overlap take no more memory than the file's size."""
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise PastLimit("Its members are compressed, which viewfuse.save never does.")
    total = sum(member.file_size for member in archive.infolist())
    require(total <= n_file_bytes, "the size of the members")
    n_document_bytes = archive.getinfo(_DOCUMENT).file_size
    _check_limits(n_document_bytes, total - n_document_bytes)


def check_shape(shape: Sequence[int], n_stored: int) -> None:
    """An array without items takes no room, however long its other axes are."""
    n_claimed = math.prod(max(1, size) for size in shape)
    require(n_claimed <= (n_stored if math.prod(shape) else MAX_UNSTORED_ITEMS), "an array's size")


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        is_first = np.lib.format.read_magic(member) == (1, 0)
        read = (
            np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
        )
        shape, _, dtype = read(member)
        check_shape(shape, archive.getinfo(name).file_size // max(1, dtype.itemsize))
        member.seek(0)
        array = np.lib.format.read_array(member, allow_pickle=False)
        require(not member.read(), "an array's size")  # reaching the end also checks the CRC
    return array
