"""A fitted model as a torch module: from a raw matrix to an opinion."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..._data.views import Views
from ...reference.fusion import root_shares
from .._device import BLOCK_VALUES
from .._model import OPINION_FIELDS, Model, by_row_and_label
from ._fusion import Fusion
from ._networks import Networks
from ._table import Table, own_modes


class TrustedModule(nn.Module):
    """Nothing in it branches on data, so it exports.

    With `takes_roots` it first does what `scaling="sqrt"` does. With `by_row`, the opinions on
    label sets have the shapes that the estimator gives them.
    """

    def __init__(self, model: Model, takes_roots: bool = False, by_row: bool = False) -> None:
        super().__init__()
        self._takes_roots, self._by_row = takes_roots, by_row and model.n_labels > 1
        self.fusion = Fusion(model)
        self.networks = Networks([[own for member in model.members for own in member]])
        self._member_sizes, self._n_labels = list(map(len, model.members)), model.n_labels
        self.requires_grad_(False).eval()

    def forward(self, X: Tensor, present: Tensor | None = None) -> dict[str, Tensor]:
        """(N, total width) raw floats, NaN where unknown -> the fields of `Opinion`, by name."""
        inputs = self.fusion.inputs
        if self._takes_roots:
            X = torch.cat(list(map(root_shares, X.split(inputs.widths, dim=1))), dim=1)
        if present is None:
            known = torch.eq(X, X).float().split(inputs.widths, dim=1)
            present = torch.stack([view.sum(1) > 0 for view in known], dim=1)
        features = self.fusion.scale(X, present)
        outputs = self.networks(
            [features[None, :, inputs.columns_of(s)] for s in self.networks.views]
        )
        members = [own.mean(1) for own in outputs[0].split(self._member_sizes, dim=1)]
        logits = torch.stack([own.unflatten(1, (self._n_labels, -1)) for own in members], dim=2)
        opinion = self.fusion(X, features, present, logits)
        fields = {name: getattr(opinion, name) for name in OPINION_FIELDS}
        return by_row_and_label(fields, self._n_labels) if self._by_row else fields


def predict(model: Model, views: Views, names: Sequence[str], device: str) -> dict[str, np.ndarray]:
    """Fields of `Opinion` by name, as `Model.predict` gives them."""
    parts: dict[str, list[np.ndarray]] = {name: [] for name in names}
    with own_modes(device, grad=False):
        module = TrustedModule(model).to(device)
        size = max(1, BLOCK_VALUES // (sum(views.widths) + module.networks.hidden_units))
        for first in range(0, views.n_rows, size):
            table = Table(views[first : first + size], device)
            found = module(table.take(table.put(np.arange(len(table.present)))), table.present)
            for name in names:
                parts[name].append(found[name].cpu().numpy())
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}
