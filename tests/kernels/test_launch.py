"""What only a GPU can show of the launchers."""

import pytest
import torch

from tests.ops.backends import assert_gradients, assert_values, random_batch
from viewfuse import ops
from viewfuse.ops.probe import triton_failure

triton = pytest.importorskip("triton")
pytestmark = pytest.mark.gpu


def batch(rows, views=6, classes=10, device="cuda"):
    torch.manual_seed(rows)
    logits, target = random_batch(rows, views, classes, activation="softplus")
    return logits.to(device).requires_grad_(), target.to(device)


def step(logits, target, weight=0.5, **options):
    options |= {"consistency_weight": weight, "activation": "softplus"}
    loss = ops.trusted_loss(logits, target, **options)
    return loss.detach(), torch.autograd.grad(loss.sum(), logits)[0]


def assert_right(result, logits, target, weight=0.5, **options):
    exact = logits.detach().cpu().double().requires_grad_()
    loss, gradient = step(exact, target.cpu(), weight, backend="reference", **options)
    assert_values(result[0].cpu(), loss, atol=1e-6)
    rtol = 1e-4 if logits.dtype == torch.float32 else 8e-3
    assert_gradients(result[1].cpu(), gradient, rtol=rtol)


@pytest.mark.parametrize("shape", [(5000, 6, 10), (1000, 2, 101), (300, 3, 1000), (500, 12, 100)])
def test_many_programs_are_right_and_repeatable(shape):
    logits, target = batch(*shape)
    result = step(logits, target)
    assert_right(result, logits, target)
    assert all(map(torch.equal, result, step(logits, target)))


def test_a_cuda_graph_follows_its_inputs_and_a_tensor_weight():
    logits, target = batch(300)
    weight = torch.tensor(0.1, device="cuda")
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step(logits, target, weight)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step(logits, target, weight)
    for value in (0.25, 0.0, 1.0):
        weight.fill_(value)
        logits.detach().normal_()
        graph.replay()
        assert_right(result, logits, target, value)


@pytest.mark.parametrize("views_first", [False, True])
@pytest.mark.parametrize("classes", [10, 1000])
def test_more_than_2_to_the_31_elements(classes, views_first):
    if torch.cuda.mem_get_info()[0] < 20e9:
        pytest.skip("needs 20 GB of free GPU memory")
    rows = 2**30 // classes + 7  # so that the last view, or the last third of the rows, lies beyond
    shape = (3, rows, classes) if views_first else (rows, 3, classes)
    logits = torch.empty(shape, dtype=torch.bfloat16, device="cuda").normal_()
    logits = (logits.transpose(0, 1) if views_first else logits).requires_grad_()
    target = torch.randint(classes, (rows,), device="cuda")
    losses, gradient = step(logits, target, reduction="none")
    for part in (slice(100), slice(-100, None)):
        assert_right((losses[part], gradient[part]), logits[part], target[part], reduction="none")
    del logits, target, losses, gradient
    torch.cuda.empty_cache()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_device_that_is_not_the_current_one():
    logits, target = batch(300, device="cuda:1")
    result = step(logits, target)
    fused = ops.accumulate_evidence(logits, activation="relu")
    assert torch.cuda.current_device() == 0
    assert {tensor.device for tensor in (*result, fused)} == {logits.device}
    assert_right(result, logits, target)
    assert_values(fused, logits.relu().sum(1))


@pytest.mark.parametrize("shape", [(2**16, 6, 10), (2**11, 3, 1000)])
def test_extra_memory_is_little_more_than_the_gradient(shape):
    logits, target = batch(*shape)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    step(logits, target)
    assert torch.cuda.memory_stats()["requested_bytes.all.peak"] - before <= 1.1 * logits.nbytes


@pytest.mark.filterwarnings("ignore:Synchronization debug mode is a prototype")
def test_the_host_never_waits():
    logits, target = batch(300)
    mask = torch.rand(300, 6, device="cuda") > 0.3
    weight = torch.rand(300, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        step(logits, target, weight, mask=mask)
        ops.opinion(logits, activation="softplus", mask=mask).conflict.sum().backward()
        with pytest.raises(RuntimeError, match="synchroniz"):
            weight.sum().item()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_new_batch_size_or_weight_compiles_nothing(monkeypatch):
    assert triton_failure(torch.device("cuda")) is None  # which compiles a kernel of its own
    compiled = []
    monkeypatch.setattr(
        triton.knobs.runtime, "jit_post_compile_hook", lambda **event: compiled.append(event)
    )
    for rows, weight in ((7, 0.5), (1, 1.0), (16, 0.1), (4096, 16.0)):
        step(*batch(rows, views=2, classes=23), weight)  # a shape that no other test has
        assert len(compiled) == 2
