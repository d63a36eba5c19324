"""How the loss grows with its input, and what its first call costs."""

from functools import partial

import pytest
import torch

from bench.fresh_process import cost_in_fresh_process
from viewfuse import ops
from viewfuse.bench import plain_losses as plain
from viewfuse.bench._operator_cases import operator_trial

PLAIN_LOSS = plain.RIVALS["tmdl-oa"]["loop"]
slow, gpu = pytest.mark.slow, pytest.mark.gpu

# Raised inside torch's own compiler.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning:torch"
)


def batch(shape, device="cpu"):
    generator = torch.Generator(device).manual_seed(0)
    logits = torch.randn(shape, generator=generator, device=device)
    target = torch.randint(shape[2], shape[:1], generator=generator, device=device)
    return logits.requires_grad_(), target


def contender_of(name):
    if name == "viewfuse":
        return partial(ops.trusted_loss, **plain.PAPERS["tmdl-oa"])
    return PLAIN_LOSS if name.startswith("eager") else torch.compile(PLAIN_LOSS, dynamic=False)


@pytest.mark.parametrize("contender", ["viewfuse", "eager: loop"])
@pytest.mark.parametrize(
    ("axis", "shape"),
    [("N", (rows, 3, 10)) for rows in (16, 1000, 10_000, 100_000)]
    + [("V", (1024, views, 10)) for views in (2, 8, 32)]
    + [("K", (64, 3, classes)) for classes in (2, 50, 500, 50_000)],
    ids=str,
)
def test_growth(measure, axis, shape, contender):
    trial = operator_trial(PLAIN_LOSS, shape)
    job, group = partial(trial.run, contender_of(contender)), f"loss: growth in {axis} | {shape}"
    measure(job, group=group, contender=contender, check=trial.check)


def prepare_first_call(contender, shape, device):
    logits, target = batch(shape, device)
    (logits[0] * 2).sum().backward()  # torch's own start-up is not the loss's
    logits.grad = None

    def job():
        if logits.is_cuda:
            torch.cuda.reset_peak_memory_stats()
        loss = contender_of(contender)(logits, target)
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
    assert loss == pytest.approx(PLAIN_LOSS(logits.detach(), target).item(), 1e-3)
    extra_bytes = cost.peak_mb * 2**20 if gpu_bytes is None else gpu_bytes
    figures = {"memory_over_input": extra_bytes / logits.nbytes} if shape[0] > 256 else {}
    measure_once(
        cost.seconds, group=f"loss: first call, {device} | {shape}", contender=contender, **figures
    )
