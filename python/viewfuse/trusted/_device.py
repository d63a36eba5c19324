"""Whether a job goes to a GPU. docs/gpu.md states the rule.

torch is imported only for a job that would repay a GPU, on a machine that has a GPU's driver.
"""

import ctypes
import os
import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from threading import Lock
from typing import Any, NamedTuple, TypeAlias

from scipy import sparse

from .._common.messages import warn
from .._common.threads import count_threads
from .._data.views import Views
from ._job import Job, Progress
from ._model import Model, Network

Device: TypeAlias = Any  # "auto", "cpu", "cuda" or "cuda:N", or a torch.device

# How many values a stack's weights and activations may hold.
STACK_VALUES = 2**27
# How many inputs and hidden units a block of a prediction holds.
BLOCK_VALUES = 2**25

# These are estimates for a modest card: the GPU path has not been timed.
_CPU_PRODUCTS_PER_SECOND = 5e10  # per thread
_GPU_PRODUCTS_PER_SECOND = 2.5e12
_GPU_VALUES_PER_SECOND = 3e9  # of weights and activations, each of which a step passes many times
_UPLOADED_BYTES_PER_SECOND = 2e9  # with the copy that joins the views
_STEP_SECONDS = 5e-4
_START_SECONDS = 10.0  # to load torch and compile the kernels
_LEAST_GAIN = 2.0  # leaves room for the errors of the above
_BYTES_PER_VALUE = 48  # with its gradient, Adam's moments and the copies in between
_USABLE_MEMORY = 0.8  # of what is free

_warning_lock = Lock()
_warned: set[str] = set()


class GpuCost(NamedTuple):
    """What a job would take on a GPU that has started."""

    seconds: float
    memory: float  # bytes


def check_device(setting: Device) -> None:
    """Refuse a name that is no device, and a GPU that this machine lacks or cannot use."""
    if not re.fullmatch(r"auto|(cpu|cuda)(:\d+)?", str(setting)):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {setting!r}.")
    if not names_a_gpu(setting):
        return
    if _index(setting) >= (count := _count_gpus()):
        raise ValueError(f"device={setting!r}, but torch finds {count} GPUs.")
    if failure := _kernel_failure(str(setting)):
        raise ValueError(
            f"device={setting!r}, but viewfuse's kernels cannot run there ({failure}). "
            "Use device='auto' or device='cpu'."
        )


def choose_gpu(setting: Device, products: float, n_jobs: int | None, cost: GpuCost) -> str | None:
    """The GPU for a fit that takes the CPU so many multiplications, or None for the CPU."""
    if names_a_gpu(setting):
        return str(setting)
    return choose_gpu_if_large(setting, products, n_jobs, cost)


def choose_gpu_if_large(
    setting: Device, products: float, n_jobs: int | None, cost: GpuCost
) -> str | None:
    """The same for a prediction, whose model may have left the GPU that its setting names."""
    one_thread = products / _CPU_PRODUCTS_PER_SECOND
    to_beat = _LEAST_GAIN * (_START_SECONDS + cost.seconds)
    # Counting the threads takes longer than a small job, so one thread is tried first.
    if str(setting).startswith("cpu") or one_thread < to_beat:
        return None
    if one_thread / count_threads(n_jobs) < to_beat:
        return None
    if not _may_have_a_gpu() or _index(setting) >= _count_gpus():
        return None
    gpu = str(setting) if names_a_gpu(setting) else "cuda"
    failure = _kernel_failure(gpu)
    if failure is None:
        try:
            return gpu if cost.memory <= _USABLE_MEMORY * _free_memory(gpu) else None
        except RuntimeError as error:  # as in a forked child, which inherits the probe's verdict
            failure = str(error)
    _warn_once(f"viewfuse cannot use the GPU ({failure}). The CPU is used instead.")
    return None


def names_a_gpu(setting: Device) -> bool:
    return str(setting).startswith("cuda")


def plan_stacks(
    progress: Sequence[Progress], most_values: int = STACK_VALUES
) -> Iterator[list[Progress]]:
    """Jobs that can share a step. Equal learning rates come side by side, to share Adam's call."""
    alike: dict[Hashable, list[Progress]] = {}
    for own in sorted(progress, key=lambda own: own.job.learning_rate):
        alike.setdefault(_what_a_stack_shares(own.job), []).append(own)
    for group in alike.values():
        room = max(1, most_values // _values_per_step(group[0].job))
        yield from (group[first : first + room] for first in range(0, len(group), room))


def cost_of_fit(progress: Sequence[Progress]) -> GpuCost:
    """A GPU makes each batch dense, so unlike the engine it gains nothing from zeros."""
    table = _table_bytes(progress[0].job.training.views)
    seconds, largest_stack = table / _UPLOADED_BYTES_PER_SECOND, 0
    for stack in plan_stacks(progress):
        job = stack[0].job
        values = len(stack) * _values_per_step(job)
        products = 2 * len(stack) * job.largest_batch * _count_weights(job.networks)
        step = _STEP_SECONDS + _arithmetic_seconds(products, values)
        seconds += step * job.recipe.n_batches * job.recipe.n_epochs
        epoch = 8 * len(stack) * len(job.training) * (3 + job.training.n_labels)
        largest_stack = max(largest_stack, _BYTES_PER_VALUE * values + epoch)
    return GpuCost(seconds, table + largest_stack)


def cost_of_prediction(model: Model, views: Views) -> GpuCost:
    """The rows go to the GPU a block at a time, and are made dense there."""
    networks = [network for member in model.members for network in member]
    weights, per_row = _count_weights(networks), _values_per_row(networks, views)
    outputs = sum(network.layer_sizes[-1] for network in networks)
    block = min(views.n_rows, max(1, BLOCK_VALUES // (per_row - outputs)))
    upload = _table_bytes(views) / _UPLOADED_BYTES_PER_SECOND
    arithmetic = _arithmetic_seconds(views.n_rows * weights, views.n_rows * per_row)
    return GpuCost(upload + arithmetic, 4 * weights + _BYTES_PER_VALUE * block * per_row)


def _what_a_stack_shares(job: Job) -> Hashable:
    shapes = [(own.views, own.layer_sizes, own.layer_norm) for own in job.networks]
    return job.training.views, job.recipe, *shapes, *(scaler.is_sparse for scaler in job.scalers)


def _count_weights(networks: Sequence[Network]) -> int:
    return sum(layer.weights.size for network in networks for layer in network.layers)


def _values_per_row(networks: Sequence[Network], views: Views) -> int:
    return sum(views.widths) + sum(sum(network.layer_sizes) for network in networks)


def _values_per_step(job: Job) -> int:
    per_row = _values_per_row(job.networks, job.training.views)
    return _count_weights(job.networks) + job.largest_batch * per_row


def _arithmetic_seconds(products: float, values: float) -> float:
    return products / _GPU_PRODUCTS_PER_SECOND + values / _GPU_VALUES_PER_SECOND


def _table_bytes(views: Views) -> int:
    """One sparse view makes the whole table sparse, with a column number for each entry."""
    entry = max(matrix.dtype.itemsize for matrix in views.matrices)
    entry += 8 * any(map(sparse.issparse, views.matrices))
    return entry * sum(matrix.size for matrix in views.matrices)


def _index(setting: Device) -> int:
    return int(str(setting).partition(":")[2] or 0)


def _may_have_a_gpu() -> bool:
    """What can be told without the seconds that it takes to import torch."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not _has_a_driver():
        return False
    try:
        return not metadata.version("torch").endswith("+cpu")
    except metadata.PackageNotFoundError:
        return False


def _has_a_driver() -> bool:
    for library in ("libcuda.so.1", "nvcuda.dll"):
        with suppress(OSError):
            ctypes.CDLL(library)
            return True
    return os.path.exists("/dev/kfd")  # AMD's


def _count_gpus() -> int:
    """This includes a card whose driver is too old, so that the probe can name that cause."""
    try:
        import torch
    except ModuleNotFoundError:
        return 0
    return torch.cuda.device_count()


def _kernel_failure(gpu: str) -> str | None:
    import torch

    from ..ops._probe import triton_failure

    return triton_failure(torch.device(gpu))


def _free_memory(gpu: str) -> int:
    """With what torch has kept from earlier work, and can use again."""
    from torch import cuda

    return cuda.mem_get_info(gpu)[0] + cuda.memory_reserved(gpu) - cuda.memory_allocated(gpu)


def _warn_once(message: str) -> None:
    with _warning_lock:
        is_news = message not in _warned
        _warned.add(message)
    if is_news:
        warn(message, RuntimeWarning)
