"""A GPU made of CPU memory, which refuses what CUDA would refuse.

A tensor is "on the GPU" if its storage carries a flag, which its views therefore share. One mode
answers Python's questions about devices, and another checks each operator's arguments. The C++
kernels stand in for Triton's. Nothing here shows whether CUDA has an operator, or how streams and
real graphs behave.
"""

from contextlib import contextmanager, nullcontext
from functools import cache
from types import SimpleNamespace

import torch
from torch.optim import Optimizer
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from viewfuse._torch import cuda_graph
from viewfuse.ops import _backend, _cpp_backend, probe

GPU = torch.device("cuda", 0)
# The host needs these operators' values, or the sizes of their results.
READ_BY_HOST = {"_local_scalar_dense", "item", "is_nonzero", "equal", "nonzero", "masked_select"}


class DeviceError(Exception):
    """Not a RuntimeError, so that a fit cannot take it for a failed capture and go on."""


def tensors_in(*trees):
    return [leaf for leaf in tree_leaves(trees) if isinstance(leaf, torch.Tensor)]


def is_on_gpu(tensor):
    return hasattr(tensor.untyped_storage(), "is_on_pretend_gpu")


def flagged(result):
    for tensor in tensors_in(result):
        tensor.untyped_storage().is_on_pretend_gpu = True
    return result


def means_gpu(device):
    return device is not None and torch.device(device).type == "cuda"


@contextmanager
def unwatched():
    with _disable_current_modes(), torch._C.DisableTorchFunction(), torch.no_grad():
        yield


class Graph:
    """Replays the same operators on the same memory, with none of the Python around them."""

    def __init__(self):
        self.calls, self.overwritten = [], []
        self.replays, self.is_reset = 0, False

    def keep_what_is_written(self, operator, args, kwargs):
        parameters = operator._schema.arguments
        given = dict(zip((own.name for own in parameters), args, strict=False)) | kwargs
        written = [given.get(p.name) for p in parameters if p.alias_info and p.alias_info.is_write]
        self.overwritten += [(tensor, tensor.clone()) for tensor in tensors_in(written)]

    def undo(self):
        """A real capture computes nothing."""
        with unwatched():
            for tensor, before in reversed(self.overwritten):
                tensor.data.copy_(before)

    def replay(self):
        self.replays += 1
        with unwatched():
            for operator, args, kwargs, outputs in self.calls:
                for output, new in zip(outputs, tensors_in(operator(*args, **kwargs)), strict=True):
                    if output.data_ptr() != new.data_ptr():
                        output.data.copy_(new)

    def reset(self):
        self.is_reset = True


class PretendGpu:
    """Patches `torch.cuda` for a test. Each thread that uses the GPU enters `watching`."""

    def __init__(self, monkeypatch):
        self.graphs, self.operators, self.kernels = [], set(), set()
        self.new_streams, self.kernel_failure = [], None
        self._capturing = None
        stream = SimpleNamespace(wait_stream=lambda other: None, synchronize=self.reach_host)
        cuda = {
            "is_available": lambda: True,
            "device_count": lambda: 1,
            "current_device": lambda: 0,
            "mem_get_info": lambda device: (2**34, 2**34),
            "device": nullcontext,
            "stream": nullcontext,
            "Stream": lambda device, priority: self.new_streams.append(priority) or stream,
            "current_stream": lambda: stream,
            "CUDAGraph": self._new_graph,
            "graph": self._capture,
        }
        for name, value in cuda.items():
            monkeypatch.setattr(torch.cuda, name, value)
        monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
        monkeypatch.setattr(cuda_graph, "_own_stream", cache(cuda_graph._own_stream.__wrapped__))
        monkeypatch.setattr(probe, "triton_failure", lambda device: self.kernel_failure)
        monkeypatch.setattr(_backend, "_triton_launchers", lambda: _cpp_backend)
        monkeypatch.setenv("TRITON_INTERPRET", "1")  # lets that backend take CPU memory

        group = Optimizer._group_tensors_by_device_and_dtype  # in C++, which sees the real device

        def group_by_pretend_device(lists):
            device = lists[0][0].device
            return {(device, dtype): found for (_, dtype), found in group(lists).items()}

        monkeypatch.setattr(
            Optimizer, "_group_tensors_by_device_and_dtype", staticmethod(group_by_pretend_device)
        )

    @contextmanager
    def watching(self):
        with _Placement(self), _Operators(self):
            yield self

    def reach_host(self, what="a wait"):
        if self._capturing is not None:
            raise DeviceError(f"host traffic during capture: {what}")

    def move(self, tensor, to_gpu):
        if is_on_gpu(tensor) == to_gpu:
            return tensor
        self.reach_host("an upload" if to_gpu else "a download")
        with unwatched():
            return flagged(tensor.clone()) if to_gpu else tensor.clone()

    def run(self, operator, args, kwargs):
        name, tensors = operator.overloadpacket.__name__, tensors_in(args, kwargs)
        on_host = [tensor for tensor in tensors if not is_on_gpu(tensor)]
        # Module.to may compare a CPU tensor's type with that of its copy on the GPU.
        if len(on_host) == len(tensors) or name == "_has_compatible_shallow_copy_type":
            return operator(*args, **kwargs)
        if name == "copy_" and on_host:
            self.reach_host("a copy")
            return operator(*args, **kwargs)
        is_ours = operator.namespace == "viewfuse"
        # torch's own operators take a CPU tensor of no dimensions for a number.
        if any(is_ours or tensor.dim() for tensor in on_host):
            raise DeviceError(f"mixed devices in {name}")
        indices = tensors_in(args[1]) if name in ("index", "index_put_") else []
        if name in READ_BY_HOST or any(index.dtype == torch.bool for index in indices):
            self.reach_host(name)
        self.operators.add(name)
        if is_ours:
            self.kernels.add(name)
        if self._capturing is not None:
            self._capturing.keep_what_is_written(operator, args, kwargs)
        result = flagged(operator(*args, **kwargs))
        if self._capturing is not None:
            self._capturing.calls.append((operator, args, kwargs, tensors_in(result)))
        return result

    def _new_graph(self):
        if not all(graph.is_reset for graph in self.graphs):
            raise DeviceError("two graphs at once, which may share a stream's workspace")
        self.graphs.append(Graph())
        return self.graphs[-1]

    @contextmanager
    def _capture(self, graph, **_):
        self._capturing = graph
        try:
            yield
        finally:
            self._capturing = None
            graph.undo()


class _Placement(TorchFunctionMode):
    """Where Python is told that a tensor lies, and how it moves one."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name == "__get__":
            answers = {"device": GPU, "is_cuda": True, "is_cpu": False}
            if function.__self__.__name__ in answers and is_on_gpu(args[0]):
                return answers[function.__self__.__name__]
        elif name in ("numpy", "__array__") and is_on_gpu(args[0]):
            raise DeviceError("NumPy cannot read a GPU's memory")
        elif name == "tolist" and is_on_gpu(args[0]):
            self.gpu.reach_host(name)
        elif name == "cpu":
            return self.gpu.move(args[0], to_gpu=False)
        elif name == "to":
            device, dtype, *_ = torch._C._nn._parse_to(*args[1:], **kwargs)
            tensor = args[0] if dtype is None else args[0].to(dtype)
            return tensor if device is None else self.gpu.move(tensor, means_gpu(device))
        elif means_gpu(kwargs.get("device")):
            if name in ("tensor", "as_tensor") and not isinstance(args[0], torch.Tensor):
                self.gpu.reach_host("an upload")
            return flagged(function(*args, **kwargs | {"device": "cpu"}))
        return function(*args, **kwargs)


class _Operators(TorchDispatchMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return self.gpu.run(operator, args, kwargs or {})
