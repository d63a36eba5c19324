"""A fitted model as a torch module: from a raw matrix to an opinion."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..._views import Views
from .._model import OPINION_FIELDS, Model
from .._samples import row_blocks
from ._fusion import Fusion
from ._networks import Networks
from ._table import Table, own_modes

_BLOCK_GROWTH = 32  # a GPU needs larger blocks of rows than the CPU's cache would like


class TrustedModule(nn.Module):
    """Nothing in it branches on data, so it exports."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.fusion = Fusion(model)
        self.networks = Networks([[own for member in model.members for own in member]])
        self._member_sizes, self._n_labels = list(map(len, model.members)), model.n_labels
        self.requires_grad_(False).eval()

    def forward(self, X: Tensor, present: Tensor | None = None) -> dict[str, Tensor]:
        """(N, total width) raw floats, NaN where unknown -> the fields of `Opinion`, by name."""
        inputs = self.fusion.inputs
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
        return {name: getattr(opinion, name) for name in OPINION_FIELDS}


def predict(model: Model, views: Views, names: Sequence[str], device: str) -> dict[str, np.ndarray]:
    """Fields of `Opinion` by name, as `Model.predict` gives them."""
    parts: dict[str, list[np.ndarray]] = {name: [] for name in names}
    with own_modes(device, grad=False):
        module = TrustedModule(model).to(device)
        width = sum(views.widths) + module.networks.hidden_units
        for block in row_blocks(views.n_rows, width / _BLOCK_GROWTH):
            table = Table(views[block], device)
            found = module(table.take(table.put(np.arange(len(table.present)))), table.present)
            for name in names:
                parts[name].append(found[name].cpu().numpy())
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}
