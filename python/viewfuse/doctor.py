"""What viewfuse runs on in this process, and whether it works there."""

import platform
from importlib import metadata
from importlib.util import find_spec
from typing import Any

import numpy as np

from . import __version__, _core
from ._common.threads import count_threads
from ._evidential import cpp
from .trusted import TrustedClassifier

__all__ = ["describe_machine", "examine"]

_PACKAGES = ("numpy", "scipy", "scikit-learn", "pandas", "torch", "triton")
_MOST_ERRORS = 0.05

Row = dict[str, Any]


def examine() -> dict[str, Any]:
    """Check this installation, as `viewfuse doctor` does.

    The check is a small fit on classes that lie well apart, on the CPU and on a usable GPU.

    Returns
    -------
    dict
        The entries of `describe_machine`, and three more. "checks" has a row for each device,
        and "problems" one for each failure. "passed" is True if there is none.
    """
    machine = describe_machine()
    gpu = machine["gpu"]
    checks, problems = [], [f"GPU: {gpu['cause']}"] if "cause" in gpu else []
    for device in ["cpu", "cuda"] if gpu["state"] == "ready" else ["cpu"]:
        name, passed = f"a small fit on {device}", True
        try:
            _fit_and_predict(device)
        except Exception as error:  # on a faulty machine, the rest of the report matters most
            problems.append(f"{name}: {type(error).__name__}: {error}")
            passed = False
        checks.append({"check": name, "passed": passed})
    return machine | {
        "checks": checks,
        "problems": [{"problem": text} for text in problems],
        "passed": not problems,
    }


def describe_machine() -> dict[str, Any]:
    """The "versions" of the main packages, the "cpu", and the current "gpu" with its state."""
    return {"versions": _versions(), "cpu": _describe_cpu(), "gpu": _describe_gpu()}


def _fit_and_predict(device: str) -> None:
    y = np.arange(300) % 3
    X = np.random.default_rng(0).normal(size=(300, 12)) + 4 * np.tile(np.eye(3)[y], 4)
    model = TrustedClassifier((6, 6), hidden_layer_sizes=(16,), device=device, random_state=0)
    errors = 1 - model.fit(X[::2], y[::2]).score(X[1::2], y[1::2])
    if errors > _MOST_ERRORS:
        raise RuntimeError(f"{errors:.0%} of the answers are wrong")


def _versions() -> Row:
    found = {"viewfuse": __version__, "python": platform.python_version()}
    for name in _PACKAGES:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            found[name] = "not installed"
    return found


def _describe_cpu() -> Row:
    return {
        "platform": platform.platform(),
        "simd_path": cpp.INSTRUCTION_SET,
        "simd_paths_available": list(_core.instruction_sets()),
        "training_products": _core.training_products(cpp.INSTRUCTION_SET),
        "threads": count_threads(None),
    }


def _describe_gpu() -> Row:
    """The current GPU, which is the one that `device="auto"` would take."""
    if find_spec("torch") is None:
        return {"state": "unknown, since a GPU needs the 'torch' extra"}
    import torch

    from .ops.probe import triton_failure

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
