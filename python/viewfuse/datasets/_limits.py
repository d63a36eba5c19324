"""Refuse input that is too large, or damaged. docs/files.md states these limits."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

MAX_ARRAY_BYTES = 16 * 2**30
MAX_TEXT_BYTES = 2 * 2**30
MAX_COLUMNS = 2_000_000
MAX_ARRAYS = 1000  # to choose among
MAX_GROWTH = 2000  # gzip and zip cannot exceed 1,032
ANY_FILE_MAY_TAKE = 2**26

_file_bytes = ContextVar("file_bytes", default=math.inf)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Tie the limits to this file's size, and put its name in front of a complaint about it."""
    token = _file_bytes.set(path.stat().st_size)
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from error
    finally:
        _file_bytes.reset(token)


class TooLarge(ValueError):
    """The input is past a limit."""


def check_size(n_bytes: float, *, text: bool = False) -> None:
    """Call it before the memory is taken."""
    limit = MAX_TEXT_BYTES if text else MAX_ARRAY_BYTES
    if n_bytes > limit:
        raise TooLarge(
            f"The data takes more than {limit / 2**30:g} GiB, the limit for "
            f"{'text and compressed files' if text else 'arrays'}. Split it into parts."
        )
    if n_bytes > max(ANY_FILE_MAY_TAKE, MAX_GROWTH * _file_bytes.get()):
        raise TooLarge(
            f"It unpacks to more than {MAX_GROWTH:,} times its size, which is the limit. If it is "
            "sound, save it without compression."
        )


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise TooLarge(f"It has {count:,} columns, and the limit is {MAX_COLUMNS:,}.")


@contextmanager
def damage(kind: str) -> Iterator[None]:
    try:
        yield
    except TooLarge:
        raise
    except Exception as error:  # the parsers raise a dozen kinds of error on broken bytes
        raise ValueError(f"It is in {kind} format, but cut or damaged ({error}).") from error
