"""Replay a step as a CUDA graph, so that its many small kernels cost one launch."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from threading import Lock

import torch

from .._common.messages import warn

# Compiling kernels and allocating libraries' workspaces cannot be captured.
_EAGER_CALLS = 3
# torch allows a process one capture at a time, and fits may run in several threads.
_CAPTURING = Lock()
_turns: dict[int, Lock] = {}


@contextmanager
def turn_on(device: torch.device) -> Iterator[None]:
    """Fits in several threads take turns on a GPU, so that it holds one graph at a time.

    They share one stream, a capture starts by waiting for the whole device, and each fit counts on
    the device's free memory.
    """
    if device.type != "cuda":
        yield
        return
    with torch.cuda.device(device), _turns.setdefault(torch.cuda.current_device(), Lock()):
        yield


@contextmanager
def graphed(step: Callable[[], None], device: torch.device) -> Iterator[Callable[[], None]]:
    """What to call for each step. Use it within `turn_on`, which its graph must not outlast."""
    # Before 2.13, a capture that fails can leave torch unusable (PyTorch issue 180395).
    if device.type != "cuda" or torch.__version__ < "2.13":
        yield step
        return
    with closing(_GraphedStep(step)) as run:
        yield run


@cache
def _own_stream(index: int) -> torch.cuda.Stream:
    """One for the life of the process, and not from the pool that the caller's graphs use.

    torch hands out a few streams in rotation, and destroying a graph frees the cuBLAS workspace of
    every other graph that was captured on its stream (PyTorch issue 193402). Streams of high
    priority have a pool of their own.
    """
    return torch.cuda.Stream(index, priority=-1)


class _GraphedStep:
    """Each call takes one real step: eagerly at first, and then from the graph."""

    def __init__(self, step: Callable[[], None]) -> None:
        self._step = step
        self._stream = _own_stream(torch.cuda.current_device())
        self._graph = torch.cuda.CUDAGraph()
        self._calls = 0
        self._is_captured = False

    def __call__(self) -> None:
        if self._calls == _EAGER_CALLS:
            self._capture()
        if self._is_captured:
            self._graph.replay()
        elif self._calls < _EAGER_CALLS:
            self._run_on_capture_stream()
        else:
            self._step()
        self._calls += 1

    def close(self) -> None:
        """Left to the garbage collector, the graph could go in the middle of another fit."""
        torch.cuda.current_stream().synchronize()
        with _CAPTURING:
            self._graph.reset()

    def _run_on_capture_stream(self) -> None:
        caller = torch.cuda.current_stream()
        self._stream.wait_stream(caller)
        with torch.cuda.stream(self._stream):
            self._step()
        caller.wait_stream(self._stream)

    def _capture(self) -> None:
        """Record the step without running it. Other threads may go on launching kernels."""
        capture = torch.cuda.graph(
            self._graph, stream=self._stream, capture_error_mode="thread_local"
        )
        try:
            # A capture that fails does not itself return to the caller's stream.
            with _CAPTURING, torch.cuda.stream(self._stream), capture:
                self._step()
        except RuntimeError as error:
            cause = error.__context__ or error  # ending a broken capture raises a vaguer error
            warn(
                f"The training step could not be captured as a CUDA graph ({cause}). "
                "The fit goes on without the graph, which is slower.",
                RuntimeWarning,
            )
        else:
            self._is_captured = True
