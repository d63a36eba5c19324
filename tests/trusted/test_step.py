"""The training step: that it is Adam on the fused loss, and that a graph can replay it."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from viewfuse import TrustedClassifier, TrustedClassifierCV
from viewfuse.nn import TrustedLoss
from viewfuse.trusted import _training
from viewfuse.trusted._dropout import BANK_SIZE, Dropout
from viewfuse.trusted._networks import Networks
from viewfuse.trusted._planning import plan_job
from viewfuse.trusted._step import Step

HOST_TRAFFIC = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "lift_fresh"}


def job_of(model, X, y):
    samples = model._read_training_data(X, y, None, torch.device("cpu"))[1]
    return plan_job(model, samples, None, learning_rate=0.01, consistency_weight=0.3, seed=0)


def test_steps_are_those_of_a_plain_loop(small):
    settings = {"kl_weight": 0.2, "kl_warmup_epochs": 4, "weight_decay": 0.01, "max_epochs": 6}
    model = small.model(hidden_layer_sizes=(8, 7), dropout=0, batch_size=150, **settings)
    job = job_of(model, small.X, small.y)
    networks = deepcopy(job.model.networks)
    X = job.model.scaler(torch.from_numpy(small.X))[0]

    def logits(view, x):
        x = x @ networks.first[view][0] + networks.biases[0][0, view]
        for weight, bias in zip(networks.later, networks.biases[1:], strict=True):
            x = torch.layer_norm(x, x.shape[1:]).relu() @ weight[0, view].T + bias[0, view]
        return x

    hidden = {"params": [*networks.first, networks.later[0]], "weight_decay": 0.01}
    adam = torch.optim.Adam([hidden, {"params": [networks.later[1], *networks.biases]}], 0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, 6)
    criterion = TrustedLoss(loss="log", consistency_weight=0.3, backend="reference")
    losses = []
    for epoch in range(6):
        outputs = [logits(view, x) for view, x in enumerate([*X.split([6, 4, 5], 1), X])]
        kl_weight = 0.2 * min(1, (epoch + 1) / 4)
        loss = criterion(torch.stack(outputs, 1), torch.from_numpy(small.y), kl_weight=kl_weight)
        adam.zero_grad()
        loss.backward()
        adam.step()
        schedule.step()
        losses.append(loss.item())

    (progress,) = _training.train([job], verbose=False)
    assert_allclose(progress.history["loss"], losses, rtol=1e-4)
    torch.testing.assert_close(
        job.model.networks.state_dict(), networks.state_dict(), rtol=0, atol=1e-4
    )


def test_dropout_keeps_the_mean_and_thins_only_views_wider_than_the_rows():
    rng = np.random.default_rng(0)
    views = [rng.random((20, 15)), rng.random((20, 100))]
    dropout = Dropout([job_of(TrustedClassifier(dropout=0.3), views, np.arange(20) % 2)])
    draws = torch.arange(BANK_SIZE)[None]
    (units,) = dropout.kept_units(draws)
    narrow, wide = dropout.thin_features(torch.ones(1, BANK_SIZE, 115), draws).split([15, 100], 2)
    assert (narrow == 1).all()
    assert not torch.equal(units[0, 0], units[0, 1])
    for factors, rate in [(units / 0.7, 0.3), (wide, 0.4)]:
        assert (factors == 0).float().mean() == pytest.approx(rate, abs=0.01)
        assert factors.mean() == pytest.approx(1, abs=0.02)


def test_dropped_units_give_the_values_and_gradients_of_plain_autograd():
    networks = Networks.random([4], [6, 3], True, np.random.default_rng(0))
    x, kept = (
        torch.arange(20.0).sin().reshape(1, 5, 4),
        torch.arange(30).reshape(1, 1, 5, 6) % 4 > 0,
    )
    hidden = torch.layer_norm(x @ networks.first[0] + networks.biases[0], [6])
    plain = (hidden.relu() * kept / 0.75) @ networks.later[0].mT + networks.biases[1]
    ours = networks([x], [kept.float()], 0.25)
    torch.testing.assert_close(ours[:, 0], plain[0, 0])
    weights = list(networks.parameters())
    torch.testing.assert_close(
        *(torch.autograd.grad(y.square().sum(), weights) for y in (ours, plain))
    )


@pytest.mark.parametrize("settings", [{"layer_norm": False}, {"hidden_layer_sizes": ()}], ids=str)
def test_without_a_layer_norm_every_parameter_is_penalised(small, settings):
    networks = job_of(small.model(**settings), small.X, small.y).model.networks
    penalised, free = networks.split_by_penalty()
    assert ({*penalised}, free) == ({*networks.parameters()}, [])


def test_auto_weight_decay_falls_with_the_rows(small):
    jobs = [job_of(small.model(), small.X[:rows], small.y[:rows]) for rows in (30, 120)]
    assert [job.recipe.weight_decay for job in jobs] == [1 / 32, 1 / 128]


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
    """A search with missing views, wide views and schedules: all that a step can be asked for."""
    X = np.hstack([small.X, np.tile(small.X, 11)])
    X[::7, :6] = np.nan
    search = small.model(
        TrustedClassifierCV,
        view_sizes=(6, 9, 165),
        learning_rates=(0.003, 0.01),
        consistency_weights=(0, 0.5),
        cv=2,
        scoring="neg_log_loss",
        kl_weight=0.1,
        kl_warmup_epochs=4,
        device=device,
    ).fit(form(X), small.y)
    return search.cv_results_["mean_test_score"], search.history_["loss"], search.predict_proba(X)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_recorded_step_replays_and_never_reads_the_host(small, monkeypatch, form):
    expected, tapes = hard_fit(small, form, "cpu"), []

    class ReplayedStep(Step):
        tape = None

        def __call__(self):
            if self.tape is not None:
                return self.tape.replay()
            with Tape() as self.tape:
                super().__call__()
            tapes.append(self.tape)

    monkeypatch.setattr(_training, "Step", ReplayedStep)
    for found, wanted in zip(hard_fit(small, form, "cpu"), expected, strict=True):
        assert_array_equal(found, wanted)
    assert len(tapes) == 2  # the eight models of the search, and the final fit
    for tape in tapes:
        names = [operator.overloadpacket.__name__ for operator, *_ in tape.calls]
        assert HOST_TRAFFIC.isdisjoint(names)
        assert names.count("loss") == 1


@pytest.mark.gpu
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_graphed_gpu_fit_agrees_with_the_cpu(small, monkeypatch, form):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: replays.append(replay(g)))
    on_gpu, on_cpu = hard_fit(small, form, "cuda"), hard_fit(small, form, "cpu")
    assert len(replays) == (10 - 3) + (15 - 3)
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

    monkeypatch.setattr(_training, "Step", WatchedStep)
    assert small.model(device="cuda").fit(small.X, small.y).n_epochs_ == 5


@pytest.mark.gpu
def test_gpu_fit_keeps_its_model_on_the_cpu_and_predicts_many_rows_on_the_gpu(small):
    model = small.model(device="cuda", early_stopping=True).fit(small.X, small.y)
    assert all(t.is_cpu for t in (*model._model.parameters(), *model._model.buffers()))
    many = model.predict_proba(np.tile(small.X, (200, 1)))
    assert_allclose(many[-150:], model.predict_proba(small.X), atol=1e-3)
