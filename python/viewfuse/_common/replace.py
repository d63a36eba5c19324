"""Write a file whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Like ``open(path, "wb")``, but `path` changes only once the block has succeeded."""
    given = Path(path)
    if given.exists() and not given.is_file():  # a rename would remove a device or a pipe
        with given.open("wb") as stream:
            yield stream
        return
    if given.exists() and not os.access(given, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(given))
    target = given.resolve()  # a symbolic link stays one
    # tempfile would make it readable by its owner alone.
    temporary = target.with_name(f".viewfuse-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        if error.filename in (None, str(temporary)) and error.errno:
            error.filename = str(given)
        raise
    finally:
        if temporary.exists():
            temporary.unlink()
