"""Lends PyTorch's thread pool to the C++ kernels.

Its workers spin for milliseconds after each of PyTorch's operations. Threads of our own would have
to share their cores, and two would be no faster than one.
"""

import os
import sys
from functools import cache
from pathlib import Path

from ._torch_internals import parallel_for_address

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC among the flags in /proc/self/stat: see proc(5)
_IMPORTED_BY = os.getpid()


def pool_address() -> int:
    """torch_parallel_for, or 0 in a forked child, where GNU OpenMP would wait for lost threads."""
    return _find_pool() if os.getpid() == _IMPORTED_BY else 0


@cache
def _find_pool() -> int:
    if sys.platform == "linux":  # the fork may have come before this module's import
        stat = Path("/proc/self/stat")
        if not os.access(stat, os.R_OK):
            return 0
        if int(stat.read_bytes().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC:
            return 0
    return parallel_for_address()
