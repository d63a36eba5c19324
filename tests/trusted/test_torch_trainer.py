"""The torch trainer: that it is Adam on the fused loss, and that a graph can replay its step."""

import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tests.trusted.jobs import job_of, train, weights_of
from tests.trusted.pretend_device import Graph, PretendGpu
from viewfuse._torch import stacks
from viewfuse._torch.step import Step
from viewfuse.nn import TrustedLoss

HOST_TRAFFIC = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "lift_fresh"}


@pytest.mark.parametrize("layer_norm", [True, False])
def test_steps_are_those_of_a_plain_loop(small, trainer, layer_norm):
    settings = {"kl_weight": 0.2, "kl_warmup_epochs": 4, "weight_decay": 0.01, "max_epochs": 6}
    model = small.model(
        hidden_layer_sizes=(8, 7), batch_size=150, layer_norm=layer_norm, **settings
    )
    job = job_of(model, small.X, small.y)
    job = replace(job, recipe=replace(job.recipe, allows_bfloat16=False))
    views = [
        torch.tensor(s.transform(x, np.arange(150)))
        for s, x in zip(job.scalers, small.views, strict=True)
    ]
    networks = [
        [[torch.tensor(array, requires_grad=True) for array in layer] for layer in network.layers]
        for network in job.networks
    ]

    def logits(layers, x, noise):
        for (weights, biases), numbers in zip(layers, noise.split([8, 7], 1), strict=False):
            x = x @ weights + biases
            x = (torch.layer_norm(x, x.shape[1:]) if layer_norm else x).relu()
            x = x * (numbers >= 0.3) / 0.7
        return x @ layers[-1][0] + layers[-1][1]

    hidden = [layer[0] for layers in networks for layer in layers[:-1]]
    others = [w for n in networks for w in (n[-1][0], *(layer[1] for layer in n))]
    groups = [{"params": hidden}, {"params": others, "weight_decay": 0 if layer_norm else 0.01}]
    adam = torch.optim.Adam(groups, 0.01, weight_decay=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, 6)
    criterion = TrustedLoss(loss="log", consistency_weight=0.3, backend="reference")
    losses = []
    for number, epoch in enumerate(job.epochs()):
        noise = torch.tensor(job.draw_noise()[epoch.draws[:, None] + 15 + np.arange(60)])
        inputs = [x[epoch.rows] for x in [*views, torch.cat(views, 1)]]
        outputs = torch.stack(list(map(logits, networks, inputs, noise.split(15, 1))), 1)
        kl_weight = 0.2 * min(1, (number + 1) / 4)
        loss = criterion(outputs, torch.from_numpy(small.y[epoch.rows]), kl_weight=kl_weight)
        adam.zero_grad()
        loss.backward()
        adam.step()
        schedule.step()
        losses.append(loss.item())

    (progress,) = train([job], device="cpu", n_jobs=1)
    assert_allclose(progress.history["loss"], losses, rtol=1e-4)
    expected = [w.detach().ravel() for layers in networks for layer in layers for w in layer]
    assert_allclose(weights_of(progress.networks), torch.cat(expected), atol=1e-4)


@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_callers_torch_modes_change_nothing(small, use_torch, mode):
    use_torch()
    expected = small.model().fit(small.X, small.y).predict_proba(small.X)
    with mode():
        assert_array_equal(small.model().fit(small.X, small.y).predict_proba(small.X), expected)


def test_callers_default_dtype_changes_nothing(small, use_torch):
    use_torch()
    expected = small.model().fit(small.X, small.y).predict_proba(small.X)
    torch.set_default_dtype(torch.float64)
    try:
        assert_array_equal(small.model().fit(small.X, small.y).predict_proba(small.X), expected)
    finally:
        torch.set_default_dtype(torch.float32)


def test_fit_does_not_import_the_compiler():
    script = (
        "import sys, numpy, viewfuse.trusted._device as device, viewfuse._torch.stacks as stacks\n"
        "import viewfuse\n"
        "device.train_on_engine = lambda jobs, _, count: stacks.train_stacks(jobs, 'cpu', count)\n"
        "viewfuse.TrustedClassifier(max_epochs=1).fit(numpy.eye(4), [0, 0, 1, 1])\n"
        "sys.exit('torch' not in sys.modules or 'torch._dynamo' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_size_of_a_stack_changes_nothing(small, use_torch, monkeypatch):
    use_torch()
    expected = hard_fit(small, np.asarray, "cpu")
    monkeypatch.setattr(stacks, "_STACK_VALUES", 2**16)
    for found, wanted in zip(hard_fit(small, np.asarray, "cpu"), expected, strict=True):
        assert_allclose(found, wanted, atol=1e-4)


class Tape(TorchDispatchMode):
    """A CUDA graph's semantics on the CPU: the same kernels, arguments and memory, no Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        self.calls.append((operator, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operator, args, kwargs, result in self.calls:
            again = operator(*args, **kwargs)
            for old, new in zip(tree_leaves(result), tree_leaves(again), strict=True):
                if old is not None and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)


def hard_fit(small, form, device):
    """Folds with missing views, wide views and schedules: all that a step can be asked for."""
    X = np.hstack([small.X, np.tile(small.X, 11)])
    X[::7, :6] = np.nan
    settings = {"kl_weight": 0.1, "kl_warmup_epochs": 4, "scaling": {"view2": "standard"}}
    model = small.model(view_sizes=(6, 9, 165), device=device, **settings).fit(form(X), small.y)
    return model.held_out_scores_["log_loss"], model.history_["loss"], model.predict_proba(X)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_recorded_step_replays_and_never_reads_the_host(small, use_torch, monkeypatch, form):
    use_torch()
    expected, tapes = hard_fit(small, form, "cpu"), []

    class ReplayedStep(Step):
        tape = None

        def __call__(self):
            if self.tape is not None:
                return self.tape.replay()
            with Tape() as self.tape:
                super().__call__()
            tapes.append(self.tape)

    monkeypatch.setattr(stacks, "Step", ReplayedStep)
    for found, wanted in zip(hard_fit(small, form, "cpu"), expected, strict=True):
        assert_array_equal(found, wanted)
    assert len(tapes) == 2  # the five folds' networks, and their linear members
    for tape in tapes:
        names = [operator.overloadpacket.__name__ for operator, *_ in tape.calls]
        assert HOST_TRAFFIC.isdisjoint(names)
        assert names.count("loss") == 1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("gpu", ["pretend", pytest.param("real", marks=pytest.mark.gpu)])
def test_graphed_gpu_fit_agrees_with_the_cpu(small, float32_engine, monkeypatch, gpu, form):
    graph = torch.cuda.CUDAGraph if gpu == "real" else Graph
    replays, replay = [], graph.replay
    monkeypatch.setattr(graph, "replay", lambda g: replays.append(replay(g)))
    on_cpu = hard_fit(small, form, "cpu")
    with nullcontext() if gpu == "real" else PretendGpu(monkeypatch).watching():
        on_gpu = hard_fit(small, form, "cuda")
    # Two stacks take five epochs of three batches. Three steps of each are eager.
    assert len(replays) == 2 * (15 - 3)
    for found, expected in zip(on_gpu, on_cpu, strict=True):
        assert_allclose(found, expected, rtol=0.01, atol=0.005)


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_gpu_step_never_synchronises(small, monkeypatch):
    class WatchedStep(Step):
        def __call__(self):
            torch.cuda.set_sync_debug_mode("error")
            try:
                super().__call__()
            finally:
                torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(stacks, "Step", WatchedStep)
    assert small.model(device="cuda").fit(small.X, small.y).n_epochs_ == 5


def test_tf32_is_off_in_a_fit_on_a_gpu_and_on_again_after_it(small, monkeypatch):
    matmul, seen = torch.backends.cuda.matmul, set()

    class WatchedStep(Step):
        def __call__(self):
            seen.add(matmul.fp32_precision)
            super().__call__()

    monkeypatch.setattr(stacks, "Step", WatchedStep)
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        with PretendGpu(monkeypatch).watching():
            small.model(device="cuda", calibration=None).fit(small.X, small.y)
        assert (seen, matmul.fp32_precision) == ({"ieee"}, "tf32")
    finally:
        matmul.fp32_precision = before
