"""Refuse input that is too large, or damaged."""

from collections.abc import Iterator
from contextlib import contextmanager

MAX_ARRAY_BYTES = 16 * 2**30
MAX_TEXT_BYTES = 2 * 2**30
MAX_ARRAYS = 1000  # to choose among


def check_size(n_bytes: float, *, text: bool = False) -> None:
    limit = MAX_TEXT_BYTES if text else MAX_ARRAY_BYTES
    if n_bytes > limit:
        raise ValueError(
            f"The data takes more than {limit / 2**30:g} GiB, the limit for "
            f"{'text and compressed files' if text else 'arrays'}. Split it into parts."
        )


@contextmanager
def damage(kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the parsers raise a dozen kinds of error on broken bytes
        raise ValueError(f"It is in {kind} format, but cut or damaged ({error}).") from error
