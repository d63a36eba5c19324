"""A fitted model as a torch module: from a raw matrix to an opinion."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from .. import ops
from .._members import networks, trees
from .._model import OPINION_FIELDS, Model, by_row_and_label
from ..reference import fusion
from .fusion import Fusion
from .networks import Networks


class TrustedModule(nn.Module):
    """Nothing in it branches on data, so it exports.

    It first does what `scaling="sqrt"` does to the views that `takes_roots` marks. With `by_row`,
    the opinions on label sets have the shapes that the estimator gives them.
    """

    def __init__(
        self, model: Model, takes_roots: Sequence[bool] = (), by_row: bool = False
    ) -> None:
        super().__init__()
        self._n_labels, self._activation = model.rule.n_labels, model.activation
        self._takes_roots, self._by_row = takes_roots, by_row and self._n_labels > 1
        self.fusion = Fusion(model)
        by_member = [own.networks for own in model.members if isinstance(own, networks.Networks)]
        self.networks = Networks([[network for own in by_member for network in own]])
        self._member_sizes = list(map(len, by_member))
        n_outputs = self._n_labels * model.rule.n_classes
        # The trees come after all networks.
        self.trees = nn.ModuleList(
            _Trees(own, n_outputs) for own in model.members if isinstance(own, trees.Trees)
        )
        self.requires_grad_(False).eval()

    def forward(self, X: Tensor) -> dict[str, Tensor]:
        """(N, total width) raw floats, NaN where unknown -> the fields of `Opinion`, by name."""
        inputs = self.fusion.inputs
        if any(self._takes_roots):
            pairs = zip(X.split(inputs.widths, dim=1), self._takes_roots, strict=True)
            X = torch.cat(
                [fusion.root_shares(view) if takes else view for view, takes in pairs], dim=1
            )
        known = torch.eq(X, X).float().split(inputs.widths, dim=1)
        present = torch.stack([view.sum(1) > 0 for view in known], dim=1)
        features, judged = self.fusion.scale(X, present)
        outputs = self.networks(
            [features[None, :, inputs.columns_of(s)] for s in self.networks.views]
        )
        members = [own.mean(1) for own in outputs[0].split(self._member_sizes, dim=1)]
        logits = torch.stack([own.unflatten(1, (self._n_labels, -1)) for own in members], dim=2)
        evidence = ops.accumulate_evidence(
            logits.flatten(0, 2)[:, None], activation=self._activation
        )
        of_trees = [
            fusion.tree_evidence(own(X).unflatten(1, (self._n_labels, 1, -1))) for own in self.trees
        ]
        opinion = self.fusion(
            X, judged, present, torch.cat([evidence.reshape(logits.shape), *of_trees], dim=2)
        )
        fields = {name: getattr(opinion, name) for name in OPINION_FIELDS}
        return by_row_and_label(fields, self._n_labels) if self._by_row else fields


class _Trees(nn.Module):
    to_outputs: Tensor

    def __init__(self, member: trees.Trees, n_outputs: int) -> None:
        super().__init__()
        self._names = ("roots", "columns", "thresholds", "children", "values")
        for name in self._names:
            array = getattr(member, name)
            self.register_buffer(
                f"tree_{name}",
                torch.from_numpy(array.astype(int if array.dtype.kind == "i" else array.dtype)),
            )
        is_output = member.outputs[:, None] == np.arange(n_outputs)
        self.register_buffer("to_outputs", torch.from_numpy(is_output.astype(np.float32)))
        self._depth, nodes = 0, member.roots
        while len(nodes := np.setdiff1d(member.children[nodes], nodes)):
            self._depth += 1

    def forward(self, X: Tensor) -> Tensor:
        """(N, outputs) scores."""
        arrays = {name: getattr(self, f"tree_{name}") for name in self._names}
        return fusion.tree_values(X, self._depth, **arrays) @ self.to_outputs
