"""What the tests ask of the simulated GPU. These functions run in its process."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch

from tests.kernels.simulator.memory import SECTOR
from viewfuse import ops
from viewfuse.ops.probe import triton_failure

gpu = None


class Traffic(NamedTuple):
    """Of one kernel to one tensor."""

    excess: float  # the sectors requested, over the number that the tensor fills
    widths: set[int]  # of the requests, in bytes per thread


def start(folder):
    global gpu
    from tests.kernels.simulator.gpu import SimulatedGpu

    gpu = SimulatedGpu(folder)
    torch.use_deterministic_algorithms(True)  # torch.empty then holds NaN


def differentiate(operator, evidence, options, backend):
    """An operator's results, and the gradients of a weighted sum of them."""
    evidence = evidence.detach().requires_grad_()
    result = getattr(ops, operator)(evidence, **options, backend=backend)
    results = [result] if isinstance(result, torch.Tensor) else list(vars(result).values())
    weights = [x for x in options.values() if isinstance(x, torch.Tensor) and x.requires_grad]
    upstream = [(torch.arange(x.numel()) % 7 / 4 + 0.5).to(x.dtype).view(x.shape) for x in results]
    gradients = torch.autograd.grad(results, [evidence, *weights], upstream)
    return [x.detach() for x in results], gradients


def simulate(operator, evidence, options, fault=None):
    """`fault` is a pattern and its replacement in the PTX. The evidence must stay as it is."""

    def plant(source):
        source, count = re.subn(*fault, source)
        planted.append(count)
        return source

    planted, before = [], evidence.clone()
    gpu.tamper = plant if fault else lambda source: source
    outcome = differentiate(operator, evidence, options, "triton")
    assert not fault or any(planted), "the fault's pattern is not in the PTX"
    torch.testing.assert_close(evidence, before, rtol=0, atol=0, equal_nan=True)
    return outcome


def traffic(evidence, options):
    """The forward kernel's reads, and the backward kernel's reads and writes."""
    _, (gradient,) = simulate("trusted_loss", evidence, options)
    forward, backward = gpu.launches[-2:]

    def measure(memory, tensor, direction):
        (buffer,) = (x for x in memory.buffers if x.start == tensor.data_ptr())
        return Traffic(buffer.sectors[direction] * SECTOR / tensor.nbytes, buffer.widths)

    return [
        measure(forward, evidence, "read"),
        measure(backward, evidence, "read"),
        measure(backward, gradient, "write"),
    ]


def profiled(evidence, options):
    """The names that a profiler hears in a call whose kernels have run before, and its outcome."""
    from triton import knobs

    def listen(description):
        names.append(description.get()["name"])

    names = []
    simulate("trusted_loss", evidence, options)
    knobs.runtime.launch_enter_hook.add(listen)
    try:
        return names, simulate("trusted_loss", evidence, options)
    finally:
        knobs.runtime.launch_enter_hook.remove(listen)


def probe():
    gpu.tamper = lambda source: source
    launches = len(gpu.launches)
    return triton_failure(torch.device("cpu")), len(gpu.launches) - launches


def first_use_by_threads(evidence, count):
    """Each thread's result, and how many kernels were loaded for them."""
    gpu.tamper = lambda source: source
    loaded = len(gpu.loaded)
    with ThreadPoolExecutor(count) as pool:
        calls = [
            pool.submit(ops.accumulate_evidence, evidence, backend="triton") for _ in range(count)
        ]
    return [call.result() for call in calls], len(gpu.loaded) - loaded
