"""What the compiler makes of the kernels. The interpreter accepts much that it does not."""

import pytest

from tests.kernels.ahead_of_time import TARGETS, compile_kernels

pytest.importorskip("triton")

SHAPES = [(6, 10), (2, 101), (3, 1000), (12, 100)]  # views and classes of the benchmarks
LOSSES = {
    "paper": {"activation": "softplus", "weights": [0.5, 0.0, 0.0]},
    "tmc": {
        "activation": "softplus",
        "fusion": "dempster",
        "loss": "digamma",
        "weights": [0.0, 1.0, 0.5],
    },
    "ecml": {
        "activation": "softplus",
        "fusion": "mean",
        "loss": "digamma",
        "consistency": "conflict",
        "average_opinions": True,
        "weights": [1.0, 1.0, 0.5],
    },
}
# With the losses above these take every branch: each option and dtype, and rows short and long.
OTHER_CALLS = [
    {
        "shape": (5, 9, 3),
        "dtype": "bfloat16",
        "masked": True,
        "activation": "exp",
        "loss": "log",
        "reduction": "none",
        "weights": ["rows", "rows", 0.0],
    },
    LOSSES["ecml"] | {"shape": (5, 2, 2), "dtype": "float64", "fusion": "dempster"},
    {"shape": (1, 2, 9000), "soft": True, "loss": "log", "weights": [0.0, 0.0, 0.0, "views"]},
    {"shape": (1, 2, 50_000), "activation": "relu", "labelled": False, "weights": [1.0, 0.0, 0.0]},
    {"shape": (5, 2, 256), "dtype": "float16", "masked": True, "weights": [1.0, 0.0, 0.0]},
    {"shape": (5, 3, 5), "dtype": "float16", "activation": "softplus", "fusion": "mean"},
    {"shape": (1, 2, 2**20), "masked": True, "activation": None, "fusion": "dempster"},
]


@pytest.mark.parametrize("target", TARGETS)
def test_every_kernel_compiles(target, triton_cache):
    reports = compile_kernels(target, OTHER_CALLS, triton_cache)
    assert len(reports) == len(OTHER_CALLS)
    for report in sum(reports, ()):
        assert report["binary_bytes"] > 0
        assert report["shared_bytes"] <= 48 * 1024  # which every GPU has


@pytest.mark.parametrize("loss", LOSSES)
def test_benchmark_shapes_stay_in_registers(loss, triton_cache):
    calls = [LOSSES[loss] | {"shape": (100, *shape)} for shape in SHAPES]
    compiled = compile_kernels("sm_90", calls, triton_cache)
    for (views, classes), reports in zip(SHAPES, compiled, strict=True):
        for report in reports:
            assert report["spilled_bytes"] == 0
            assert loss != "paper" or report["registers"] <= 168
            # No atomics, and the three instructions whose errors test_approximations.py allows.
            assert report["ptx"] == [f"{name}.approx.ftz.f32" for name in ("ex2", "lg2", "rcp")]
            # Views laid across threads, and not in registers, take several times as many.
            per_input = report["instructions"] * report["lanes"] / (views * classes)
            assert per_input < (150 if loss == "paper" else 400)


def test_soft_targets_and_view_weights_stay_in_registers(triton_cache):
    call = LOSSES["paper"] | {"soft": True, "weights": [0.5, 0.0, 0.0, "views"]}
    calls = [call | {"shape": (100, *shape)} for shape in SHAPES[:3]]
    for report in sum(compile_kernels("sm_90", calls, triton_cache), ()):
        assert report["spilled_bytes"] == 0


def test_staging_leaves_the_views_in_registers(triton_cache):
    """In the layout of the final store, this shape takes thousands of shuffles."""
    call = LOSSES["paper"] | {"shape": (100, 16, 2)}
    ((_, backward),) = compile_kernels("sm_90", [call], triton_cache)
    assert backward["shuffles"] < 200


@pytest.mark.parametrize("skips", [(0, 0, 0), (1, 4, 12)], ids=["contiguous", "strided"])
def test_no_size_weight_or_stride_makes_a_new_kernel(skips, triton_cache):
    settings = zip((1, 16, 17), skips, (1.0, 0.3, 16.0), (1, 16, 2**40), strict=True)
    calls = [
        {"shape": (rows, 2, 4), "skip": skip, "weights": [weight, 0.0, 0.0], "ignore_index": ignore}
        for rows, skip, weight, ignore in settings
    ]
    reports = compile_kernels("sm_90", calls, triton_cache)
    assert len({(forward["hash"], backward["hash"]) for forward, backward in reports}) == 1
