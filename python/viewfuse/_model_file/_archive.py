"""The container: a ZIP archive of one JSON document, then .npy arrays."""

import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from .._common.replace import replacing

FORMAT_VERSION = 3
_DOCUMENT = "viewfuse.json"

Arrays = dict[str, np.ndarray]


class NewerFile(Exception):
    """The file holds something that only a later release knows."""


def is_model_file(path: str | PathLike[str]) -> bool:
    """Go by the first member's name, 30 bytes in, which a file that is cut short still has."""
    with open(path, "rb") as file:
        head = file.read(30 + len(_DOCUMENT))
    return head.startswith(b"PK\x03\x04") and head[30:] == _DOCUMENT.encode()


def write_archive(path: str | PathLike[str], document: dict[str, Any], arrays: Arrays) -> None:
    header = {"format_version": FORMAT_VERSION, "viewfuse_version": __version__}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_member(_DOCUMENT), json.dumps(header | document, allow_nan=False))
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
            document = json.loads(archive.read(_DOCUMENT))
            if document["format_version"] > FORMAT_VERSION:
                raise NewerFile(f"format version {document['format_version']}")
            arrays = {n: _read_array(archive, n) for n in archive.namelist() if n != _DOCUMENT}
        yield document, arrays
    except NewerFile as unknown:
        raise ValueError(
            f"{path} is from a newer viewfuse ({document.get('viewfuse_version')}): this one "
            f"({__version__}) does not know {unknown}. Upgrade viewfuse."
        ) from None
    except (ImportError, MemoryError, Warning):
        raise
    except Exception as error:  # a changed byte can surface as nearly any exception
        raise ValueError(
            f"{path} is a model file, but is cut short or damaged ({error!r})."
        ) from error


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        is_first = np.lib.format.read_magic(member) == (1, 0)
        read = (
            np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
        )
        shape, _, dtype = read(member)
        # The directory's sizes can be wrong too, so the bytes are counted.
        size = sum(iter(lambda: len(member.read(2**20)), 0))
        if math.prod(shape) * dtype.itemsize > size:
            raise ValueError(f"{name} is shorter than its header says")
        member.seek(0)
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read():  # reaching the end also checks the CRC
            raise ValueError(f"{name} is longer than its header says")
    return array
