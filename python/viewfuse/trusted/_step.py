"""One optimisation step for a stack of models."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from .. import ops
from ._dropout import BANK_SIZE, Dropout
from ._job import Job
from ._networks import Networks
from ._scaling import Scaler


class Step:
    """Calling it trains M models on their next batches, through one call of the fused loss.

    The call reads and writes only tensors that stay in place on the device, and Python looks at
    none of their values. So a CUDA graph can replay it, and an epoch needs only `start_epoch`.
    """

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        self._recipe, self._model = jobs[0].recipe, jobs[0].model
        self._table = table = jobs[0].training.table
        self._scaler = Scaler.stack(self._model.view_sizes, [job.model.scaler for job in jobs])
        self.networks = Networks.stack([job.model.networks for job in jobs])
        penalised, free = self.networks.split_by_penalty()
        self._weights = penalised + free
        self._dropout = Dropout(jobs)
        self._shufflers = [np.random.default_rng(self._recipe.shuffle_seed) for _ in jobs]
        self._adam = _StackedAdam(self._weights, len(penalised), jobs)

        n_batches = self._recipe.n_batches
        size = -(-max(len(job.training) for job in jobs) // n_batches)
        # For each batch and model: its rows, their classes and their dropout draws.
        self._batches = table.put(np.zeros((n_batches, 3, len(jobs), size), np.int64))
        self._shares = table.put(np.zeros((n_batches, len(jobs), size), np.float32))
        self._decay = table.put(np.zeros(n_batches, np.float32))
        self._cursor = table.put(np.zeros(1, np.int64))
        self._kl_weight = table.put(np.zeros((), np.float32))
        weights = np.repeat([job.consistency_weight for job in jobs], size).astype(np.float32)
        self._consistency_weight = table.put(weights) if weights.any() else 0.0
        views = len(self._model.view_sizes)
        # Sums of the loss, the fused errors, each view's errors and each view's presence.
        self._totals = table.put(np.zeros((len(jobs), 1, 2 + 2 * views), np.float32))

    def start_epoch(self, epoch: int) -> None:
        """Shuffle, and send the whole epoch's batches and schedule to the device."""
        recipe = self._recipe
        n_batches, _, models, size = self._batches.shape
        # Rows are dealt to the batches in turn. The slots left over repeat a row at no weight.
        batches = np.zeros((3, models, size * n_batches), np.int64)
        shares = np.zeros((models, size * n_batches), np.float32)
        for index, (job, rng) in enumerate(zip(self._jobs, self._shufflers, strict=True)):
            n = len(job.training)
            dealt = job.training[rng.permutation(n)]
            batches[0, index] = dealt.rows[0]
            batches[:, index, :n] = dealt.rows, dealt.target, rng.integers(BANK_SIZE, size=n)
            shares[index, :n] = dealt.weight * (n_batches / dealt.weight.sum())
        self._batches.copy_(torch.from_numpy(_by_batch(batches, n_batches)))
        self._shares.copy_(torch.from_numpy(_by_batch(shares, n_batches)))

        progress = (epoch + np.arange(n_batches) / n_batches) / recipe.n_epochs
        decay = (1 + np.cos(np.pi * progress * recipe.cosine_decay)) / 2
        self._decay.copy_(torch.from_numpy(decay.astype(np.float32)))
        warmth = min(1, (epoch + 1) / max(1, recipe.kl_warmup_epochs))
        self._kl_weight.fill_(recipe.kl_weight * warmth)
        self._cursor.zero_()
        self._totals.zero_()

    def __call__(self) -> None:
        rows, target, draws = self._batches.index_select(0, self._cursor)[0]  # each (M, N)
        share = self._shares.index_select(0, self._cursor)[0]
        raw = self._table.take(rows.flatten()).unflatten(0, rows.shape)
        features, present = self._scaler(raw, self._table.has_nan)
        features = self._dropout.thin_features(features, draws)
        inputs, mask = self._model.network_inputs(features, present.flatten(0, 1))
        logits = self.networks(inputs, self._dropout.kept_units(draws), self._recipe.dropout)
        losses = ops.trusted_loss(
            logits,
            target.flatten(),
            consistency_weight=self._consistency_weight,
            kl_weight=self._kl_weight if self._recipe.kl_weight else 0.0,
            mask=mask,
            reduction="none",
            **self._recipe.loss,
        )
        gradients = torch.autograd.grad(losses, self._weights, share.flatten())
        self._adam.update(gradients, self._decay.index_select(0, self._cursor))
        self._record(losses.detach(), logits.detach(), mask, target, share)
        self._cursor += 1

    def epoch_means(self) -> list[dict[str, np.ndarray]]:
        """Each model's weighted loss and errors over the epoch. This waits for the device."""
        totals = self._totals[:, 0].double().cpu().numpy() / self._recipe.n_batches
        wrong, present = np.hsplit(totals[:, 2:], 2)
        view_error = wrong / np.where(present > 0, present, np.nan)
        return [
            {"loss": total[0], "error": total[1], "view_error": errors}
            for total, errors in zip(totals, view_error, strict=True)
        ]

    def _record(
        self, losses: Tensor, logits: Tensor, mask: Tensor, target: Tensor, share: Tensor
    ) -> None:
        views, model = len(self._model.view_sizes), self._model
        fused = ops.accumulate_evidence(
            logits, activation=model.activation, fusion=model.fusion, mask=mask
        )
        answers = torch.cat([fused[:, None], logits[:, :views]], dim=1).max(2).indices
        wrong, present = answers != target.reshape(-1, 1), mask[:, :views]
        columns = torch.cat([losses[:, None], wrong[:, :1], wrong[:, 1:] & present, present], dim=1)
        self._totals.baddbmm_(share[:, None], columns.unflatten(0, share.shape))


class _StackedAdam:
    """Fused Adam, with one call for each penalty and each run of models that share a learning rate.

    It uses torch's functional form, because building an Optimizer imports the compiler.
    """

    def __init__(self, weights: Sequence[Tensor], n_penalised: int, jobs: Sequence[Job]) -> None:
        penalties = [(slice(n_penalised), jobs[0].recipe.weight_decay)]
        if n_penalised < len(weights):
            penalties.append((slice(n_penalised, None), 0.0))
        self._groups = []
        rates, start = [], 0
        for rate, run in groupby(job.learning_rate for job in jobs):
            models = slice(start, start + len(list(run)))
            for layers, penalty in penalties:
                own = [weight.detach()[models] for weight in weights[layers]]
                means, squares = ([torch.zeros_like(weight) for weight in own] for _ in range(2))
                counts = [weight.new_zeros(()) for weight in own]
                self._groups.append((models, layers, penalty, own, means, squares, counts))
                rates.append(rate)
            start = models.stop
        self._rates = jobs[0].training.table.put(np.array(rates)).float()

    def update(self, gradients: Sequence[Tensor], decay: Tensor) -> None:
        for group, rate in zip(self._groups, self._rates * decay, strict=True):
            models, layers, penalty, weights, means, squares, counts = group
            adam(
                weights,
                [gradient[models].contiguous() for gradient in gradients[layers]],
                means,
                squares,
                [],
                counts,
                fused=True,
                capturable=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=rate,
                weight_decay=penalty,
                eps=1e-8,
                maximize=False,
            )


def _by_batch(slots: np.ndarray, n_batches: int) -> np.ndarray:
    """(..., size * n_batches) -> (n_batches, ..., size)."""
    return np.moveaxis(slots.reshape(*slots.shape[:-1], -1, n_batches), -1, 0)
