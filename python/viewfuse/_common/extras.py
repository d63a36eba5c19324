"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap an optional import, so that its failure names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed. It comes with viewfuse's '{extra}' extra: "
            f'run pip install ".[{extra}]" in a checkout of viewfuse.',
            name=error.name,
        ) from error
