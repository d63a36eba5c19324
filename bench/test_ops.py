"""The operators, forward and backward through autograd, against plain PyTorch."""

import sys
from functools import partial

import pytest
import torch

from bench import plain_losses as plain
from bench.fresh_process import cost_in_fresh_process
from viewfuse import ops

CPU_SHAPES = [(256, 6, 10), (8192, 6, 10), (4096, 2, 101), (512, 3, 1000)]
GPU_SHAPES = [(2**20, 6, 10), (2**18, 2, 101), (2**15, 3, 1000), (2**16, 12, 100)]
slow, gpu = pytest.mark.slow, pytest.mark.gpu

# Raised inside torch's own compiler.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning:torch"
)


@pytest.fixture(autouse=True)
def fresh_compiler(waiting):
    """Past eight variants of a function, torch.compile would silently run it eagerly."""
    if not waiting and "torch._dynamo" in sys.modules:  # importing it takes seconds
        torch.compiler.reset()


def batch(shape, device="cpu", dtype=torch.float32):
    generator = torch.Generator(device).manual_seed(0)
    logits = torch.randn(shape, generator=generator, device=device, dtype=dtype)
    target = torch.randint(shape[2], shape[:1], generator=generator, device=device)
    return logits.requires_grad_(), target


def forward_and_backward(function, logits, target):
    def job():
        result = function(logits, target)
        (gradient,) = torch.autograd.grad(result, logits, torch.ones_like(result))
        if logits.is_cuda:
            torch.cuda.synchronize()
        return result.detach(), gradient

    return job


def agrees_with(function, logits, target):
    """The check for a job: the plain formulas in float64."""
    truth = forward_and_backward(function, logits.detach().double().requires_grad_(), target)()
    tolerance = 2e-2 if logits.element_size() == 2 else 2e-3

    def check(results):
        for result, true in zip(results, truth, strict=True):
            assert (result - true).norm() <= tolerance * true.norm()

    return check


def contender_of(name, paper):
    if name == "viewfuse":
        return partial(ops.trusted_loss, **plain.PAPERS[paper])
    mode, form = name.split(": ")

    def rival(logits, target):  # in half precision the formulas go wrong
        return plain.RIVALS[paper][form](logits.float(), target)

    return rival if mode == "eager" else torch.compile(rival, dynamic=False)


def loss_cases():
    """The quick selection compiles one rival at one shape, since each takes many seconds."""
    places = [("cpu", shape) for shape in CPU_SHAPES] + [("cuda", shape) for shape in GPU_SHAPES]
    for paper, dtype in [("tmdl-oa", "bfloat16"), *((paper, "float32") for paper in plain.PAPERS)]:
        main = (paper, dtype) == ("tmdl-oa", "float32")
        rivals = [
            f"{mode}: {form}" for mode in ("eager", "compiled") for form in plain.RIVALS[paper]
        ]
        for device, shape in places + [("cuda", CPU_SHAPES[0])] * main:
            for name in ["viewfuse", *rivals, "copy"]:
                quick = "compiled" not in name or (main and shape[0] == 256 and "loop" in name)
                marks = [slow] * (not quick) + [gpu] * (device == "cuda")
                label = f"{paper}-{dtype}-{device}-{'x'.join(map(str, shape))}-{name}"
                yield pytest.param(paper, dtype, device, shape, name, marks=marks, id=label)


@pytest.mark.parametrize(("paper", "dtype", "device", "shape", "contender"), list(loss_cases()))
def test_trusted_loss(measure, paper, dtype, device, shape, contender):
    logits, target = batch(shape, device, getattr(torch, dtype))
    small = ", small batch" if device == "cuda" and shape not in GPU_SHAPES else ""
    group = f"loss: {paper}, {dtype}, {device}{small} | {shape}"
    if contender == "copy":  # the floor: one read and one write of the input
        source, copy = logits.detach(), torch.empty_like(logits)

        def job():
            copy.copy_(source)
            if copy.is_cuda:
                torch.cuda.synchronize()

        def check(_):
            assert torch.equal(copy, source)

    else:
        job = forward_and_backward(contender_of(contender, paper), logits, target)
        check = agrees_with(plain.RIVALS[paper]["loop"], logits, target)
    measure(job, group=group, contender=contender, check=check)


OPERATORS = {
    "accumulate_evidence": (
        lambda x, y: ops.accumulate_evidence(x, activation="softplus"),
        lambda x, y: plain.F.softplus(x).sum(1),
    ),
    "dirichlet_mse_loss": (
        lambda x, y: ops.dirichlet_mse_loss(x, y, activation="softplus"),
        lambda x, y: plain.mse(plain.F.softplus(x).sum(1), y).mean(),
    ),
    "pairwise_opinion_entropy": (
        lambda x, y: ops.pairwise_opinion_entropy(x, activation="softplus"),
        lambda x, y: plain.pairwise_entropy(plain.F.softplus(x)),
    ),
    "opinion_entropy_loss": (
        lambda x, y: ops.opinion_entropy_loss(x, activation="softplus"),
        lambda x, y: plain.consistency_loop(plain.F.softplus(x)).mean(),
    ),
    "opinion": (
        lambda x, y: opinion_summary(ops.opinion(x, activation="softplus")),
        lambda x, y: plain.opinion_summary(plain.F.softplus(x)),
    ),
}


def opinion_summary(opinion):
    return torch.stack([opinion.uncertainty, opinion.entropy, opinion.conflict])


@pytest.mark.parametrize("contender", ["viewfuse", "eager", pytest.param("compiled", marks=slow)])
@pytest.mark.parametrize("shape", CPU_SHAPES[1::2], ids=str)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])
@pytest.mark.parametrize("operator", OPERATORS)
def test_operator(measure, operator, device, shape, contender):
    logits, target = batch(shape, device)
    ours, rival = OPERATORS[operator]
    function = {"viewfuse": ours, "eager": rival}.get(contender) or torch.compile(rival)
    measure(
        forward_and_backward(function, logits, target),
        group=f"operator: {operator}, {device} | {shape}",
        contender=contender,
        check=agrees_with(rival, logits, target),
    )


@pytest.mark.parametrize("contender", ["viewfuse", "eager: loop"])
@pytest.mark.parametrize(
    ("axis", "shape"),
    [("N", (rows, 3, 10)) for rows in (16, 1000, 10_000, 100_000)]
    + [("V", (1024, views, 10)) for views in (2, 8, 32)]
    + [("K", (64, 3, classes)) for classes in (2, 50, 500, 50_000)],
    ids=str,
)
def test_growth(measure, axis, shape, contender):
    logits, target = batch(shape)
    measure(
        forward_and_backward(contender_of(contender, "tmdl-oa"), logits, target),
        group=f"loss: growth in {axis} | {shape}",
        contender=contender,
        check=agrees_with(plain.RIVALS["tmdl-oa"]["loop"], logits, target),
    )


def prepare_first_call(contender, shape, device):
    logits, target = batch(shape, device)
    (logits[0] * 2).sum().backward()  # torch's own start-up is not the loss's
    logits.grad = None

    def job():
        if logits.is_cuda:
            torch.cuda.reset_peak_memory_stats()
        loss = contender_of(contender, "tmdl-oa")(logits, target)
        loss.backward()
        on_gpu = torch.cuda.max_memory_allocated() - logits.nbytes if logits.is_cuda else None
        return loss.item(), on_gpu

    return job


@pytest.mark.parametrize(
    "contender", ["viewfuse", "eager: loop", pytest.param("compiled: loop", marks=slow)]
)
@pytest.mark.parametrize("shape", [(256, 6, 10), (2**18, 6, 10)], ids=str)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=gpu)])
def test_first_call_and_memory(measure_once, monkeypatch, tmp_path, device, shape, contender):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    logits, target = batch(shape, device)
    cost = cost_in_fresh_process(
        prepare_first_call, contender, shape, device, threads=torch.get_num_threads()
    )
    loss, gpu_bytes = cost.result
    assert loss == pytest.approx(
        plain.RIVALS["tmdl-oa"]["loop"](logits.detach(), target).item(), 1e-3
    )
    extra_bytes = cost.peak_mb * 2**20 if gpu_bytes is None else gpu_bytes
    figures = {"memory_over_input": extra_bytes / logits.nbytes} if shape[0] > 256 else {}
    measure_once(
        cost.seconds, group=f"loss: first call, {device} | {shape}", contender=contender, **figures
    )
