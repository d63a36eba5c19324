"""A fitted model as a torch module: from a raw matrix to an opinion."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from ... import ops
from ..._views import Views, spans
from ...reference import fusion
from .._discount import Discount
from .._model import OPINION_FIELDS, Model
from .._samples import row_blocks
from .._scaling import Scaler
from ._networks import Networks
from ._table import Table, own_modes


class Inputs(nn.Module):
    """Scales the views for M models, and gives each network its share."""

    offset: Tensor  # these three are (M, 1, D)
    factor: Tensor
    fill: Tensor
    view_of_column: Tensor

    def __init__(self, models: Sequence[Sequence[Scaler]]) -> None:
        super().__init__()
        for name in ("offset", "factor", "fill"):
            values = [np.concatenate([getattr(own, name) for own in scalers]) for scalers in models]
            self.register_buffer(name, torch.from_numpy(np.stack(values)[:, None]))
        self.widths = [len(scaler.factor) for scaler in models[0]]
        views = np.repeat(np.arange(len(self.widths)), self.widths)
        self.register_buffer("view_of_column", torch.from_numpy(views))

    def forward(self, raw: Tensor, present: Tensor) -> Tensor:
        """(M, N, D) raw values and (M, N, V) presence -> (M, N, D) features."""
        known = present.index_select(2, self.view_of_column)
        return fusion.scale(raw, self.offset, self.factor, self.fill, known)

    def columns_of(self, views: range) -> slice:
        own = spans(self.widths)[views.start : views.stop]
        return slice(own[0].start, own[-1].stop)


class Distances(nn.Module):
    """One view's discount."""

    centre: Tensor
    axes: Tensor
    radii: Tensor

    def __init__(self, discount: Discount) -> None:
        super().__init__()
        for name in ("centre", "axes", "radii"):
            self.register_buffer(name, torch.tensor(getattr(discount, name)))
        self.precision, self.steepness = discount.precision, discount.steepness

    def forward(self, features: Tensor, named_class: Tensor) -> Tensor:
        distance = fusion.distance(features, self.centre, self.axes, self.precision)
        return fusion.discount(distance, self.radii[named_class], self.steepness)


class TrustedModule(nn.Module):
    """Nothing in it branches on data, so it exports."""

    view_was_trained: Tensor
    log_prior: Tensor

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model = model
        self.inputs = Inputs([model.scalers])
        self.networks = Networks([[own for member in model.members for own in member]])
        self.discounts = nn.ModuleList(map(Distances, model.discounts))
        self.register_buffer("view_was_trained", torch.tensor(model.view_was_trained))
        if model.agreement:
            self.register_buffer("log_prior", torch.tensor(model.agreement.log_prior))
        self.requires_grad_(False).eval()

    def forward(self, X: Tensor, present: Tensor | None = None) -> dict[str, Tensor]:
        """(N, total width) raw floats, NaN where unknown -> the fields of `Opinion`, by name."""
        model, widths = self._model, self.inputs.widths
        if present is None:
            known = torch.eq(X, X).float().split(widths, dim=1)
            present = torch.stack([view.sum(1) > 0 for view in known], dim=1)
        features = self.inputs(X[None], present[None])
        present = present & self.view_was_trained
        # A network on all views takes a missing one for an average one, and is confidently wrong.
        complete = (present == self.view_was_trained).all(1, keepdim=True)
        mask = torch.cat([present, complete.expand(-1, len(model.members) - len(widths))], dim=1)
        evidence = self._evidence(features, mask)
        if model.discounts:
            evidence = (
                evidence * self._discount(features[0].split(widths, dim=1), evidence)[..., None]
            )

        own = ops.opinion(evidence[:, : len(widths)], mask=present)
        if model.agreement:
            settings = vars(model.agreement) | {"log_prior": self.log_prior}
            fused = ops.opinion(
                fusion.fuse_by_agreement(evidence, mask, len(widths), **settings)[:, None]
            )
        else:
            fused = ops.opinion(evidence, fusion=model.fusion, mask=mask)
        per_view = ("conflict", "pairwise_conflict", "view_probability", "view_uncertainty")
        opinion = replace(fused, **{name: getattr(own, name) for name in per_view})
        return {name: getattr(opinion, name) for name in OPINION_FIELDS}

    def _evidence(self, features: Tensor, mask: Tensor) -> Tensor:
        """Each member's evidence before any discount, (N, members, K)."""
        inputs = [features[..., self.inputs.columns_of(views)] for views in self.networks.views]
        by_member = self.networks(inputs)[0].split(list(map(len, self._model.members)), dim=1)
        logits = torch.stack([networks.mean(1) for networks in by_member], dim=1)
        alone = ops.accumulate_evidence(
            logits.flatten(0, 1)[:, None],
            activation=self._model.activation,
            mask=mask.reshape(-1, 1),
        )
        return alone.reshape(logits.shape)

    def _discount(self, views: Sequence[Tensor], evidence: Tensor) -> Tensor:
        """(N, members) factors. A member that reads all views is as doubtful as the worst."""
        named = evidence.argmax(2)
        pairs = enumerate(zip(self.discounts, views, strict=True))
        factors = torch.stack([discount(x, named[:, v]) for v, (discount, x) in pairs], dim=1)
        worst = factors.amin(1, keepdim=True).expand(-1, evidence.shape[1] - len(views))
        return torch.cat([factors, worst], dim=1)


def predict(model: Model, views: Views, names: Sequence[str], device: str) -> dict[str, np.ndarray]:
    """Fields of `Opinion` by name, as `Model.predict` gives them."""
    parts: dict[str, list[np.ndarray]] = {name: [] for name in names}
    with own_modes(device, grad=False):
        module = TrustedModule(model).to(device)
        for block in row_blocks(
            views.n_rows, (sum(views.widths) + module.networks.hidden_units) / 32
        ):
            table = Table(views[block], device)
            found = module(table.take(table.put(np.arange(len(table.present)))), table.present)
            for name in names:
                parts[name].append(found[name].cpu().numpy())
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}
