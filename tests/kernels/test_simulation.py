"""The compiled kernels, launched by Triton itself and executed instruction by instruction.

This covers what the interpreter skips: the compiler down to PTX, the packing of arguments, shared
memory and the width of accesses. It does not cover ptxas, streams or timing.
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch

from tests.kernels.simulator import jobs
from tests.kernels.simulator.memory import KernelError
from tests.kernels.test_compilation import SHAPES
from tests.ops.backends import HAS_GPU, assert_gradients, assert_values, kl_floor, random_batch
from tests.ops.test_options import GRADIENT_TOLERANCE

pytest.importorskip("triton")
pytestmark = [
    pytest.mark.skipif(HAS_GPU, reason="tests/ops runs the kernels on the GPU itself"),
    pytest.mark.skipif(sys.platform != "linux", reason="builds a stand-in for libcuda.so"),
    pytest.mark.skipif(bool(torch.version.hip), reason="simulates NVIDIA's instructions"),
]

PAPER = {"activation": "softplus", "consistency_weight": 0.5}
TMC = {"fusion": "dempster", "loss": "digamma", "view_loss_weight": 1.0, "kl_weight": 0.5}
ECML = TMC | {"fusion": "mean", "consistency": "conflict", "average_opinions": True}


@pytest.fixture(scope="module")
def on_gpu(tmp_path_factory, triton_cache):
    """Calls a function of `jobs` in the simulated GPU's process."""
    folder = tmp_path_factory.mktemp("gpu")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TRITON_INTERPRET", "0")
            patch.setenv("TRITON_CACHE_DIR", triton_cache)
            process.submit(jobs.start, folder).result()
        yield lambda job, *arguments: process.submit(job, *arguments).result()


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def check(on_gpu, operator, evidence, options, fault=None):
    results, (gradient, *by_weights) = on_gpu(jobs.simulate, operator, evidence, options, fault)
    truths, (true_gradient, *true_by_weights) = jobs.differentiate(
        operator, evidence.double(), options, "reference"
    )
    floor = 1e-6 + (kl_floor(evidence.shape[2]) if "kl_weight" in options else 0)
    precision = 1e-6 if evidence.dtype == torch.float64 else 1
    for result, truth in zip(results + by_weights, truths + true_by_weights, strict=True):
        assert_values(result, truth, rtol=1e-4 * precision, atol=floor * precision)
    assert_gradients(gradient, true_gradient, **GRADIENT_TOLERANCE[evidence.dtype])


def batch(*shape, dtype=torch.float32):
    logits, target = random_batch(*shape, activation="softplus", dtype=dtype)
    return logits, PAPER | {"target": target}


def views_first(logits):
    return logits.transpose(0, 1).contiguous().transpose(0, 1)


def hide_some_views(logits):
    mask = torch.rand(logits.shape[:2]) > 0.3
    logits[~mask] = torch.nan
    return mask


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_papers_loss(on_gpu, shape):
    for rows in (1, 37):  # neither fills its last program, or its last vector
        check(on_gpu, "trusted_loss", *batch(rows, *shape))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_loads_and_stores_are_coalesced_and_wide(on_gpu, shape):
    for traffic in on_gpu(jobs.traffic, *batch(32, *shape)):
        assert 1 <= traffic.excess <= 1.3
        assert shape[1] % 2 or max(traffic.widths) >= 8  # an odd K leaves views unaligned


def test_scattered_loads_are_counted(on_gpu):
    """Strided evidence is read directly, 8 bytes of a row at a time, from sectors of 32."""
    logits, options = batch(32, 6, 10)
    forward, *_ = on_gpu(jobs.traffic, views_first(logits), options)
    assert forward.excess > 3


@pytest.mark.parametrize("shape", [(6, 10), (12, 100)], ids=str)
def test_evidence_whose_products_would_overflow(on_gpu, shape):
    logits, options = batch(37, *shape)
    logits[3, 0, 0] = 1e8  # one program takes the slower path
    check(on_gpu, "trusted_loss", logits, options)


def test_tmc_in_bfloat16_with_missing_views_and_ignored_rows(on_gpu):
    logits, options = batch(70, 3, 7, dtype=torch.bfloat16)
    options["target"][::5] = -100
    options |= TMC | {"consistency_weight": 0.0, "mask": hide_some_views(logits)}
    check(on_gpu, "trusted_loss", logits, options)


def test_ecml_in_float16_with_tensors_as_weights(on_gpu):
    logits, options = batch(9, 2, 256, dtype=torch.float16)
    weights = {"kl_weight": torch.rand(9), "consistency_weight": torch.rand(())}
    options |= ECML | {name: weight.requires_grad_() for name, weight in weights.items()}
    check(on_gpu, "trusted_loss", logits, options | {"reduction": "none"})


@pytest.mark.parametrize("method", [{}, TMC], ids=["paper", "tmc"])
def test_soft_targets_and_view_weights(on_gpu, method):
    logits, options = batch(37, 3, 6)
    options |= method | {"target": torch.randn(37, 6).softmax(1), "mask": hide_some_views(logits)}
    weight = torch.rand((37, 3) if method else 3).requires_grad_()
    check(on_gpu, "trusted_loss", logits, options | {"view_weight": weight})


def test_float64(on_gpu):
    logits, options = batch(11, 2, 6, dtype=torch.float64)
    check(on_gpu, "trusted_loss", logits, options | {"activation": "exp", "loss": "log"})


def test_strided_and_unaligned_evidence(on_gpu):
    logits, options = batch(37, 6, 10)
    unaligned = torch.empty(logits.numel() + 1)[1:].view(logits.shape).copy_(logits)
    for evidence in (views_first(logits), unaligned):
        check(on_gpu, "trusted_loss", evidence, options)


def test_a_row_in_several_chunks(on_gpu):
    logits, _ = batch(2, 2, 9000)
    check(on_gpu, "opinion_entropy_loss", logits, {"activation": "relu", "reduction": "sum"})


def test_an_opinion(on_gpu):
    logits, _ = batch(70, 3, 5)
    options = {"activation": "softplus", "fusion": "dempster", "mask": hide_some_views(logits)}
    check(on_gpu, "opinion", logits, options)


def test_a_profiler_sees_every_launch(on_gpu):
    """It makes the launcher take Triton's public route, as an unknown release of Triton does."""
    logits, options = batch(37, 6, 10)
    names, outcome = on_gpu(jobs.profiled, logits, options)
    assert names == ["loss_kernel"] * 2
    direct = on_gpu(jobs.simulate, "trusted_loss", logits, options)
    torch.testing.assert_close(outcome, direct, rtol=0, atol=0)


def test_the_probe_passes_with_one_launch(on_gpu):
    assert on_gpu(jobs.probe) == (None, 1)


def test_threads_that_meet_a_new_kernel_load_it_once(on_gpu):
    """Newer releases of Triton unload the first of two copies, which may still be running."""
    evidence = torch.rand(8, 2, 3)
    results, kernels_loaded = on_gpu(jobs.first_use_by_threads, evidence, 4)
    assert kernels_loaded == 1
    for result in results:
        assert_values(result, evidence.sum(1))


# A pattern in the PTX, its replacement, and the error that must follow.
FAULTS = {
    "no barriers": (r"\bbar(rier)?\.[^;]*;", "", KernelError, "race"),
    "unguarded stores": (r"@%p\d+ (st\.global)", r"\1", KernelError, "out of bounds|different"),
    "shifted loads": (r"(ld\.global.*\+ )0", r"\g<1>2", KernelError, "misaligned"),
    "distant loads": (r"(ld\.global.*\+ )0", r"\g<1>4096", KernelError, "out of bounds"),
    "no stores": (r".*st\.global.*", "", AssertionError, "close"),
    # With Triton 3.8 this shows earlier, as threads that store different values in one place.
    "the wrong lane": (
        r"(shfl\.sync\.bfly.*), 1, 31",
        r"\1, 2, 31",
        (AssertionError, KernelError),
        "close|different",
    ),
    "the wrong function": (r"lg2\.approx", "rcp.approx", AssertionError, "close"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(on_gpu, name):
    pattern, replacement, error, message = FAULTS[name]
    with pytest.raises(error, match=message):
        check(on_gpu, "trusted_loss", *batch(37, 6, 10), (pattern, replacement))
