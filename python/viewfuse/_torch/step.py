"""One optimisation step for a stack of models."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from .. import ops
from .._members.job import Epoch, Job, Penalties, Totals
from .._targets import UNKNOWN
from ..reference import evidential
from .inputs import Inputs
from .networks import Networks
from .table import Table


class _Batches(NamedTuple):
    """An epoch of M models. Every axis 0 runs over its batches."""

    rows: Tensor  # (batches, M, N)
    target: Tensor  # (batches, M, N, labels)
    shares: Tensor  # (batches, M, N)
    draws: Tensor  # (batches, M, N)
    learning_rates: Tensor  # (batches, M)


class Step:
    """Calling it trains M models on their next batches, through one call of the fused loss.

    The call reads and writes only tensors that stay in place on the device, and Python looks at
    none of their values. So a CUDA graph can replay it, and an epoch needs only `start_epoch`.
    """

    def __init__(self, jobs: Sequence[Job], table: Table) -> None:
        self._recipe, self._table = jobs[0].recipe, table
        self._inputs = Inputs(jobs[0].scalers).to(table.device)
        self.networks = Networks([job.networks for job in jobs]).to(table.device)
        self._adam = _StackedAdam(self.networks, self._recipe.penalties)
        widths = self._inputs.widths

        self._noise = table.put(jobs[0].draw_noise())
        self._feature_slots = table.put(np.arange(table.width))
        self._unit_slots = table.put(table.width + np.arange(self.networks.hidden_units))
        rates = np.stack([np.repeat(job.feature_dropout, widths) for job in jobs])[:, None]
        self._feature_rates = table.put(rates) if rates.any() else None
        is_dense = np.repeat([not scaler.is_sparse for scaler in jobs[0].scalers], widths)
        self._is_dense = None if is_dense.all() else table.put(is_dense)

        size, labels = max(job.largest_batch for job in jobs), jobs[0].training.target.n_labels
        shape = (self._recipe.n_batches, len(jobs), size)
        self._batches = _Batches(
            rows=table.put(np.zeros(shape, np.int64)),
            target=table.put(np.zeros((*shape, labels), np.int64)),
            shares=table.put(np.zeros(shape, np.float32)),
            draws=table.put(np.zeros(shape, np.int64)),
            learning_rates=table.put(np.zeros(shape[:2], np.float32)),
        )
        self._cursor = table.put(np.zeros(1, np.int64))
        self._kl_weight = table.put(np.zeros((), np.float32))
        # The fields of Totals, side by side.
        columns = 3 + 2 * len(self.networks.views)
        self._totals = table.put(np.zeros((len(jobs), 1, columns), np.float32))

    def start_epoch(self, epochs: Sequence[Epoch]) -> None:
        """Send each model's whole epoch to the device."""
        n_batches, _, size = self._batches.rows.shape

        def dealt(values: np.ndarray, filler: int) -> np.ndarray:
            """(rows, ...) -> (batches, size, ...). A spare slot has no label and no share."""
            slots = np.full((size * n_batches, *values.shape[1:]), filler, values.dtype)
            slots[: len(values)] = values
            return slots.reshape(size, n_batches, *values.shape[1:]).swapaxes(0, 1)

        arrays = {
            "rows": [dealt(own.rows, own.rows[0]) for own in epochs],
            "target": [dealt(own.codes, UNKNOWN) for own in epochs],
            "shares": [dealt(own.shares, 0) for own in epochs],
            "draws": [dealt(own.draws, 0) for own in epochs],
            "learning_rates": [own.learning_rates for own in epochs],
        }
        for name, by_model in arrays.items():
            getattr(self._batches, name).copy_(torch.from_numpy(np.stack(by_model, axis=1)))
        self._kl_weight.fill_(epochs[0].kl_weight)
        self._cursor.zero_()
        self._totals.zero_()

    def __call__(self) -> None:
        batch = _Batches(*(values.index_select(0, self._cursor)[0] for values in self._batches))
        rows, labels = batch.rows.flatten(), batch.target.shape[2]
        raw = self._table.take(rows).unflatten(0, batch.rows.shape)
        present = self._table.present.index_select(0, rows).unflatten(0, batch.rows.shape)
        features = self._inputs(raw, present)[0]
        if self._feature_rates is not None:
            features *= self._kept(batch.draws, self._feature_slots, self._feature_rates)
        rate, spans = self._recipe.dropout, self.networks.views
        kept_units = self._kept(batch.draws, self._unit_slots, rate) if rate else None
        outputs = self.networks(
            [features[..., self._inputs.columns_of(s)] for s in spans], kept_units
        )

        # The loss sees each label of each row as a sample.
        logits = outputs.unflatten(3, (labels, -1)).transpose(2, 3).flatten(0, 2)
        has_input = torch.stack([present[..., s.start : s.stop].any(2) for s in spans], dim=2)
        mask = has_input[:, :, None].expand(-1, -1, labels, -1).flatten(0, 2)
        target, shares = batch.target.flatten(), batch.shares[..., None].expand(-1, -1, labels)
        losses = ops.trusted_loss(
            logits,
            target,
            consistency_weight=self._recipe.consistency_weight,
            view_loss_weight=self._recipe.view_loss_weight,
            kl_weight=self._kl_weight if self._recipe.kl_weight else 0.0,
            mask=mask,
            **asdict(self._recipe.loss),
        )
        gradients = torch.autograd.grad(losses, self._adam.weights, shares.flatten())
        self._adam.update(gradients, batch.learning_rates[0], self._unused_inputs(features, batch))
        self._record(losses.detach(), logits.detach(), mask, target, shares.flatten(1))
        self._cursor += 1

    def totals(self) -> list[Totals]:
        """Each model's sums over the epoch. This waits for the device."""
        sums = self._totals[:, 0].double().cpu().numpy()
        return [Totals(own[0], own[1], own[2], *np.split(own[3:], 2)) for own in sums]

    def _kept(self, draws: Tensor, slots: Tensor, rate: Tensor | float) -> Tensor:
        """Dropout's (M, N, slots) factors."""
        return (self._noise[draws[..., None] + slots] >= rate).float() / (1 - rate)

    def _unused_inputs(self, features: Tensor, batch: _Batches) -> dict[Tensor, Tensor]:
        """For each first layer, the (M, inputs, 1) sparse features that the batch does not hold."""
        if self._is_dense is None:
            return {}
        used = ((features != 0) & (batch.shares[..., None] > 0)).any(1) | self._is_dense
        pairs = zip(self.networks.first_weights(), self.networks.views, strict=True)
        return {weight: ~used[:, self._inputs.columns_of(views), None] for weight, views in pairs}

    def _record(
        self, losses: Tensor, logits: Tensor, mask: Tensor, target: Tensor, shares: Tensor
    ) -> None:
        options = self._recipe.loss
        # Plain torch, since the operator would have a third kernel compiled for the history alone.
        evidence, _ = evidential.activate(logits, mask, options.activation)
        fused, _ = evidential.fuse(evidence, mask, options.fusion)
        known = (target != UNKNOWN)[:, None]
        fused_is_wrong = fused.max(1, keepdim=True).indices != target[:, None]
        is_wrong, counted = logits.max(2).indices != target[:, None], mask & known
        columns = [losses[:, None], fused_is_wrong & known, known, is_wrong & counted, counted]
        self._totals.baddbmm_(shares[:, None], torch.cat(columns, dim=1).unflatten(0, shares.shape))


class _StackedAdam:
    """Fused Adam, with one call for each penalty.

    It uses torch's functional form, because building an Optimizer imports the compiler.
    """

    def __init__(self, networks: Networks, penalties: Penalties) -> None:
        self.weights: list[Tensor] = list(networks.parameters())
        self._moments = {w: (torch.zeros_like(w), torch.zeros_like(w)) for w in self.weights}
        self._calls = [
            (weights, penalty, [weight.new_zeros(()) for weight in weights])
            for penalty, weights in networks.by_penalty(penalties).items()
        ]

    @torch.no_grad()
    def update(
        self, gradients: Sequence[Tensor], learning_rate: Tensor, frozen: dict[Tensor, Tensor]
    ) -> None:
        """Where `frozen` is True for a weight, neither it nor its moments move."""
        before = [
            (values, values.clone(), where)
            for weight, where in frozen.items()
            for values in (weight, *self._moments[weight])
        ]
        gradient_of = dict(zip(self.weights, gradients, strict=True))
        for weights, penalty, steps in self._calls:
            adam(
                weights,
                [gradient_of[weight].contiguous() for weight in weights],
                [self._moments[weight][0] for weight in weights],
                [self._moments[weight][1] for weight in weights],
                [],
                steps,
                fused=True,
                capturable=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=learning_rate,
                weight_decay=penalty,
                eps=1e-8,
                maximize=False,
            )
        for values, old, where in before:
            values.copy_(torch.where(where, old, values))
