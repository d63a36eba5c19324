"""Launches a kernel that has run before. This is the only use of Triton's internals."""

from typing import Any

import triton
from triton.runtime import driver

# The releases whose launcher is known to take the arguments below. Others take the public route.
_KNOWS_LAUNCHER = triton.__version__.startswith(("3.6.", "3.7.", "3.8.", "3.9."))


def relaunch(compiled: Any, programs: int, device: int, arguments: tuple) -> None:
    """`device` must be the current one."""
    stream = driver.active.get_current_stream(device)
    if _KNOWS_LAUNCHER and not _is_profiled():
        # Each None stands for what only a profiler needs: a description, and its two hooks.
        handles = stream, compiled.function, compiled.packed_metadata
        compiled.run(programs, 1, 1, *handles, None, None, None, *arguments)
    else:
        compiled[programs, 1, 1](*arguments, stream=stream)


def _is_profiled() -> Any:
    """A hook is a chain of functions, unless someone has put a function or None in its place."""
    enter, leave = triton.knobs.runtime.launch_enter_hook, triton.knobs.runtime.launch_exit_hook
    return getattr(enter, "calls", enter) or getattr(leave, "calls", leave)
