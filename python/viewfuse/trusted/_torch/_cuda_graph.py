"""Replay a step as a CUDA graph, so that its many small kernels cost one launch."""

from collections.abc import Callable
from threading import Lock

import torch

# Compiling kernels and allocating libraries' workspaces cannot be captured.
_EAGER_CALLS = 3
# torch allows a process one capture at a time, and fits may run in several threads.
_CAPTURING = Lock()


class GraphedStep:
    """Each call takes one real step: eagerly at first, and then from the graph."""

    def __init__(self, step: Callable[[], None], device: torch.device) -> None:
        self._step = step
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._graph = torch.cuda.CUDAGraph()
        self._calls = 0

    def __call__(self) -> None:
        with torch.cuda.device(self._device):
            if self._calls < _EAGER_CALLS:
                self._run_on_capture_stream()
            else:
                if self._calls == _EAGER_CALLS:
                    self._capture()
                self._graph.replay()
        self._calls += 1

    def _run_on_capture_stream(self) -> None:
        caller = torch.cuda.current_stream()
        self._stream.wait_stream(caller)
        with torch.cuda.stream(self._stream):
            self._step()
        caller.wait_stream(self._stream)

    def _capture(self) -> None:
        """Record the step without running it. Other threads may go on launching kernels."""
        with (
            _CAPTURING,
            torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"),
        ):
            self._step()
