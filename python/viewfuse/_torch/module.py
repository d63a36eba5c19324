"""A fitted model as a torch module: from a raw matrix to an opinion."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .. import ops
from .._members import networks, trees
from .._model import OPINION_FIELDS, Model, by_row_and_label
from ..reference import fusion
from .fusion import Buffers, Fusion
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
        members = model.all_members
        by_member = [own.networks for own in members if isinstance(own, networks.Networks)]
        self.networks = Networks([[network for own in by_member for network in own]])
        self._member_sizes = list(map(len, by_member))
        of_trees = [own for own in members if isinstance(own, trees.Trees)]
        self.trees = _Trees(of_trees) if of_trees else None
        # The members' places in a list that has the trees after all networks.
        is_trees = [isinstance(own, trees.Trees) for own in members]
        self._places = np.argsort(np.argsort(is_trees, kind="stable")).tolist()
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
        evidence = evidence.reshape(logits.shape)
        if self.trees:
            scores = self.trees(X).unflatten(1, (-1, self._n_labels, logits.shape[3]))
            evidence = torch.cat([evidence, fusion.tree_evidence(scores.transpose(1, 2))], dim=2)
            evidence = evidence[:, :, self._places]
        opinion = self.fusion(X, judged, present, evidence)
        fields = {name: getattr(opinion, name) for name in OPINION_FIELDS}
        return by_row_and_label(fields, self._n_labels) if self._by_row else fields


class _Trees(nn.Module):
    """Several members as one forest with all their outputs, which keeps the graph small."""

    offsets: Tensor

    def __init__(self, members: Sequence[trees.Trees]) -> None:
        super().__init__()
        offsets, each = np.concatenate([own.offsets for own in members]), len(members[0].offsets)
        self.register_buffer("offsets", torch.from_numpy(offsets))
        forest = trees.Trees.sum_of(
            [replace(own, outputs=own.outputs + m * each) for m, own in enumerate(members)]
        )
        self.levels: Any = nn.ModuleList(
            Buffers(
                parents=above,
                columns=forest.columns[forks].astype(int),
                thresholds=forest.thresholds[forks],
                blanks=forest.blank_values[forks],
                steps=forest.steps[forks].T.astype(float, order="C"),
                ends=np.searchsorted(forest.outputs[forks], np.arange(len(offsets) + 1)),
            )
            for forks, above in forest.levels()
        )

    def forward(self, X: Tensor) -> Tensor:
        """(N, members * outputs) scores."""
        taken = torch.ones_like(X[:, :1], dtype=torch.bool)
        scores = self.offsets.expand(X.shape[0], -1)
        for level in self.levels:
            taken, sums = fusion.tree_level(X, taken, **level.by_name())
            scores = scores + sums.float()
        return scores
