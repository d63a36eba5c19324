"""Progress bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def counter(total: int, unit: str, verbose: bool) -> Iterator[Callable[[], object]]:
    """What to call after each unit of work."""
    if not verbose:  # even a disabled bar would start a thread, and make a lock between processes
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=unit) as bar:
        yield bar.update
