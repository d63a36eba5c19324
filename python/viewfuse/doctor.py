"""What viewfuse runs on in this process, whether it gives right answers, and how fast it is."""

import platform
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from typing import Any

import numpy as np

from . import __version__, _core
from ._common.threads import count_threads
from ._evidential import cpp
from .numpy import trusted_loss_and_grad
from .trusted import TrustedClassifier
from .trusted._job import Job, Progress

__all__ = ["examine"]

_PACKAGES = ("numpy", "scipy", "scikit-learn", "pandas", "torch", "triton")
# (N, V, K): a training batch, and then batches that are large for the device.
_SHAPES = {
    "cpu": [(256, 6, 10), (4096, 6, 10), (256, 12, 100)],
    "cuda": [(256, 6, 10), (2**18, 6, 10), (2**12, 12, 100)],
}
_SECONDS_PER_TIMING = 1.0
_CONSISTENCY_WEIGHT = 0.5
_LOSS_TOLERANCE = 1e-4
# A unit within rounding of ReLU's kink can be on in one trainer and off in the other.
_FIT_TOLERANCE = 1e-2

Row = dict[str, Any]


def examine() -> dict[str, Any]:
    """Check and time this installation, as `viewfuse doctor` does.

    Returns
    -------
    dict
        "versions", "cpu" and "gpu" describe the machine. "checks" and "timings" have one row each
        per trial, and "problems" has one for each that failed. "passed" is True if there is
        none. Whatever needs torch is left out if torch is not installed.
    """
    has_torch = find_spec("torch") is not None
    gpu = _describe_gpu() if has_torch else {"state": "unknown, since torch is not installed"}
    devices = ["cpu"] * has_torch + ["cuda"] * (gpu["state"] == "ready")
    problems = [f"GPU: {gpu['cause']}"] if "cause" in gpu else []

    def attempt(name: str, trial: Callable[[], Any]) -> Any:
        try:
            return trial()
        except Exception as error:  # on a faulty machine, the rest of the report matters most
            problems.append(f"{name}: {type(error).__name__}: {error}")
            return None

    checks = []
    for name, measure, tolerance in _list_checks(devices):
        error = attempt(name, measure)
        passed = error is not None and error <= tolerance
        checks.append({"check": name, "error": error, "tolerance": tolerance, "passed": passed})
        if error is not None and not passed:
            problems.append(f"{name}: the error is {error:.1e}")
    timings = [
        attempt(f"timing of {shape} on {device}", partial(_time_loss, device, shape))
        for device in devices or ["cpu"]
        for shape in _SHAPES[device]
    ]
    return {
        "versions": _versions(),
        "cpu": _describe_cpu(has_torch),
        "gpu": gpu,
        "checks": checks,
        "timings": [row for row in timings if row],
        "problems": [{"problem": text} for text in problems],
        "passed": not problems,
    }


def _versions() -> Row:
    found = {"viewfuse": __version__, "python": platform.python_version()}
    for name in _PACKAGES:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            found[name] = "not installed"
    return found


def _describe_cpu(has_torch: bool) -> Row:
    found = {
        "platform": platform.platform(),
        "simd_path": cpp.INSTRUCTION_SET,
        "simd_paths_available": list(_core.instruction_sets()),
        "training_products": _core.training_products(cpp.INSTRUCTION_SET),
        "threads": count_threads(None),
    }
    if has_torch:
        import torch

        found["torch_threads"] = torch.get_num_threads()
    return found


def _describe_gpu() -> Row:
    """The current GPU, which is the one that `device="auto"` would take."""
    import torch

    from .ops._probe import triton_failure

    toolkit = torch.version.cuda or torch.version.hip
    if (count := torch.cuda.device_count()) == 0:
        return {"state": "none found" if toolkit else "this build of torch is for the CPU only"}
    found = {"count": count, "toolkit": toolkit}
    if failure := triton_failure(torch.device("cuda")):
        return {"state": "unusable", "cause": failure} | found
    card, (free, total) = torch.cuda.get_device_properties("cuda"), torch.cuda.mem_get_info("cuda")
    return {
        "state": "ready",
        "name": card.name,
        "capability": f"{card.major}.{card.minor}",
        "free_mib": free // 2**20,
        "total_mib": total // 2**20,
    } | found


def _list_checks(devices: Sequence[str]) -> Iterator[tuple[str, Callable[[], float], float]]:
    """Each check's name, the function that gives its error, and the largest error that passes."""
    yield "C++ loss against the formula in NumPy", _error_of_numpy_loss, _LOSS_TOLERANCE
    yield "C++ engine on classes that lie apart", _error_rate_of_engine, 0.05
    for device in devices:
        backend, name = ("cpp", "C++") if device == "cpu" else ("triton", "Triton")
        operators = partial(_error_of_operators, backend, device)
        yield f"{name} operators against the reference", operators, _LOSS_TOLERANCE
        trainers = partial(_gap_between_trainers, device)
        yield f"C++ engine against torch on {device}", trainers, _FIT_TOLERANCE


def _batch(rows: int, views: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    evidence = rng.standard_exponential((rows, views, classes), dtype=np.float32)
    return evidence, rng.integers(classes, size=rows)


def _plain_loss(evidence: Any, one_hot: Any, log2: Callable[[Any], Any]) -> Any:
    """TMDL-OA's loss in NumPy or in eager PyTorch, with the pairs of views broadcast."""
    alpha = evidence.sum(1) + 1
    strength = alpha.sum(1)[:, None]
    fused = alpha / strength
    squared_error = ((one_hot - fused) ** 2 + fused * (1 - fused) / (strength + 1)).sum()
    views = (evidence + 1) / (evidence + 1).sum(2)[:, :, None]
    own, other = views[:, :, None], views[:, None]
    disagreement = (own * log2(2 * own / (own + other))).sum() / (evidence.shape[1] - 1)
    return (squared_error + _CONSISTENCY_WEIGHT * disagreement) / len(evidence)


def _relative_error(found: Sequence[Any], expected: Sequence[Any]) -> float:
    """The largest gap in any pair of arrays, as a share of the expected one's largest value."""
    pairs = zip(found, expected, strict=True)
    return float(np.max([np.abs(ours - true).max() / np.abs(true).max() for ours, true in pairs]))


def _error_of_numpy_loss() -> float:
    evidence, target = _batch(19, 3, 5)
    found = trusted_loss_and_grad(evidence, target, consistency_weight=_CONSISTENCY_WEIGHT)
    loss = partial(_plain_loss, one_hot=np.eye(5)[target], log2=np.log2)
    steps = 1e-5 * np.eye(evidence.size).reshape(-1, *evidence.shape)
    slopes = [(loss(evidence + step) - loss(evidence - step)) / 2e-5 for step in steps]
    expected = loss(evidence.astype(np.float64)), np.reshape(slopes, evidence.shape)
    return _relative_error(found, expected)


def _error_of_operators(backend: Any, device: str) -> float:
    """TMDL-OA's loss and TMC's with their gradients, and an opinion, with some views missing."""
    import torch

    from . import ops

    evidence, target = (torch.from_numpy(array) for array in _batch(301, 3, 10))
    mask = evidence[:, :, 0] > 0.2
    tmc = {"fusion": "dempster", "loss": "digamma", "view_loss_weight": 1.0, "kl_weight": 0.5}
    losses: list[Row] = [
        {"consistency_weight": _CONSISTENCY_WEIGHT},
        {"consistency_weight": 0.0} | tmc,
    ]

    def results(backend: Any, device: str) -> list[np.ndarray]:
        inputs = evidence.clone().to(device).requires_grad_()
        shared: Row = {"mask": mask.to(device), "backend": backend}
        found = list(vars(ops.opinion(inputs.detach(), **shared)).values())
        for options in losses:
            loss = ops.trusted_loss(inputs, target.to(device), **shared, **options)
            found += [loss, *torch.autograd.grad(loss, inputs)]
        return [tensor.detach().cpu().numpy() for tensor in found]

    return _relative_error(results(backend, device), results("reference", "cpu"))


def _fit(estimator: type[TrustedClassifier], **settings: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    """A small fit on half of some rows, and the other half."""
    y = np.arange(300) % 3
    X = np.random.default_rng(0).normal(size=(300, 12)) + 4 * np.tile(np.eye(3)[y], 4)
    model = estimator(
        (6, 6), hidden_layer_sizes=(16,), batch_size=30, device="cpu", random_state=0, **settings
    )
    return model.fit(X[::2], y[::2]), X[1::2], y[1::2]


def _error_rate_of_engine() -> float:
    model, X, y = _fit(TrustedClassifier)
    return float(1 - model.score(X, y))


def _gap_between_trainers(device: str) -> float:
    """In the history and the probabilities. On a GPU, the later steps replay a CUDA graph."""
    from .trusted import _torch

    class ThroughTorch(TrustedClassifier):
        def _train(self, jobs: Sequence[Job]) -> list[Progress]:
            progress = list(map(Progress, jobs))
            _torch.train_stacks(progress, device, lambda: None)
            return progress

    (ours, X, _), (oracle, *_) = (
        _fit(estimator, calibration=None, max_epochs=3)
        for estimator in (TrustedClassifier, ThroughTorch)
    )
    answers = _torch.predict(oracle._model, oracle._read(X), ["probability"], device)
    return _relative_error(
        [ours.history_["loss"], ours.predict_proba(X)],
        [oracle.history_["loss"], answers["probability"]],
    )


def _time_loss(device: str, shape: tuple[int, int, int]) -> Row:
    """Forward and backward, in float32."""
    evidence, target = _batch(*shape)
    row = {"device": device, "shape": " x ".join(map(str, shape))}
    if find_spec("torch") is None:
        ours = _milliseconds(
            lambda: trusted_loss_and_grad(evidence, target, consistency_weight=_CONSISTENCY_WEIGHT)
        )
        return row | {"viewfuse_ms": ours}
    import torch

    from . import ops

    inputs = torch.from_numpy(evidence).to(device).requires_grad_()
    labels = torch.from_numpy(target).to(device)
    one_hot = torch.from_numpy(np.eye(shape[2], dtype=np.float32)[target]).to(device)

    def differentiate(loss: Callable[[], torch.Tensor]) -> None:
        torch.autograd.grad(loss(), inputs)
        if device == "cuda":
            torch.cuda.synchronize()

    fused = partial(ops.trusted_loss, inputs, labels, consistency_weight=_CONSISTENCY_WEIGHT)
    ours = _milliseconds(partial(differentiate, fused))
    eager = _milliseconds(partial(differentiate, partial(_plain_loss, inputs, one_hot, torch.log2)))
    return row | {"viewfuse_ms": ours, "eager_pytorch_ms": eager, "speed_up": eager / ours}


def _milliseconds(call: Callable[[], object]) -> float:
    """The median wall time of a call, after a first one that may compile."""
    call()
    times: list[float] = []
    deadline = time.perf_counter() + _SECONDS_PER_TIMING
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)
