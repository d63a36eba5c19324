"""Compiles the kernels for a GPU that need not be there, and reports on each.

It runs as a process of its own, since Triton's interpreter cannot be turned off once imported.
The launchers run as they always do, on CPU tensors. Only the final launch is left out.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

TARGETS = {"sm_80": ("cuda", 80, 32), "sm_90": ("cuda", 90, 32), "gfx942": ("hip", "gfx942", 64)}


def compile_kernels(target, calls, cache):
    """For each call, a report on its forward kernel and one on its backward kernel."""
    finished = subprocess.run(
        [sys.executable, __file__, target, json.dumps(calls)],
        env=os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": cache},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    reports = json.loads(finished.stdout)
    return list(zip(reports[::2], reports[1::2], strict=True))


class AbsentDevice:
    """What Triton asks of a driver before it compiles."""

    def __init__(self, target):
        self.target = target

    def get_current_target(self):
        return self.target

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


def describe(kernel):
    import triton

    report = {"hash": kernel.hash, "shared_bytes": kernel.metadata.shared}
    if "cubin" not in kernel.asm:
        return report | {"binary_bytes": len(kernel.asm["hsaco"])}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.cubin")
        path.write_bytes(kernel.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", "-elf", path]
        listing = subprocess.check_output(command, text=True)
    (code_size,) = re.findall(r"(?m)^ +\w+ +\w+ +(\w+) .* PROGBITS .* \.text\.\w+$", listing)
    return report | {
        "binary_bytes": len(kernel.asm["cubin"]),
        "registers": int(re.search(r"REG:(\d+)", listing)[1]),
        "spilled_bytes": int(re.search(r"STACK:(\d+)", listing)[1]),
        "shuffles": kernel.asm["ptx"].count("shfl."),
        "instructions": int(code_size, 16) // 16,  # bytes each
        "ptx": sorted(set(re.findall(r"\b(?:atom|red|rcp|lg2|ex2)\.[\w.]+", kernel.asm["ptx"]))),
    }


def launch(shape, *, dtype="float32", masked=False, skip=0, weights=None, **options):
    """Without weights, the opinion's kernels. A weight "rows" or "views" is a tensor."""
    import torch

    from viewfuse._evidential.options import LossOptions
    from viewfuse.kernels import _launch as kernels

    rows, views, classes = shape
    evidence = torch.empty(rows, views, classes + skip, dtype=getattr(torch, dtype))[..., skip:]
    mask = torch.ones(rows, views, dtype=torch.bool) if masked else None
    by_row = torch.empty(rows, dtype=torch.promote_types(evidence.dtype, torch.float32))
    if weights is None:
        arguments = evidence, mask, options["activation"], options["fusion"], [by_row] * 6
        kernels.opinion_forward(*arguments)
        kernels.opinion_backward(*arguments)
        return
    target = torch.zeros(rows, dtype=torch.int64) if options.pop("labelled", True) else None
    if options.pop("soft", False):
        target = by_row.new_empty(rows, classes)
    tensors = {"rows": by_row, "views": by_row.new_empty(rows, views)}
    values = tuple(tensors.get(weight, weight) for weight in weights)
    arguments = evidence, target, mask, values, LossOptions(**options)
    is_learnt = any(weight in tensors for weight in weights)
    kernels.loss_forward(*arguments, with_gradient=False, with_weight_gradient=is_learnt)
    count = by_row[0] if arguments[-1].reduction == "mean" else None
    kernels.loss_backward(by_row, count, *arguments)


def main(target, calls):
    import torch
    import triton
    from triton.backends.compiler import GPUTarget

    torch.version.hip = "any" if TARGETS[target][0] == "hip" else None  # sets the size of a warp
    triton.runtime.driver.set_active(AbsentDevice(GPUTarget(*TARGETS[target])))
    reports, run = [], triton.JITFunction.run

    def compile_only(self, *arguments, grid, warmup, **options):
        kernel = run(self, *arguments, grid=grid, warmup=True, **options)
        reports.append(describe(kernel) | {"lanes": arguments[-1].lanes})

    triton.JITFunction.run = compile_only
    triton.knobs.runtime.jit_post_compile_hook = lambda **event: None  # as a profiler would set
    for call in calls:
        launch(**call)
    print(json.dumps(reports))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
