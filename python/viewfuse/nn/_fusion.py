"""The estimator's discount and calibration, for your own encoders."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from .. import ops
from .._evidential.opinion import Opinion
from .._evidential.options import MAX_VIEWS, Activation, check_choice, check_shapes

if TYPE_CHECKING:
    from ..trusted._model import Model


class _ExportableOpinion(Opinion[Tensor]):
    """An export gives one output per field. Registering `Opinion` itself is left to the user."""


torch.export.register_dataclass(_ExportableOpinion, serialized_type_name="viewfuse.nn.Opinion")


class CalibratedFusion(nn.Module):
    """Fuse your encoders' logits as `TrustedClassifier` fuses those of its networks.

    After `fit`, the probabilities are calibrated, and a view whose embedding is far from the usual
    ones, or stuck, loses its say and shows a high uncertainty. All that `fit` learns is in the
    `state_dict`. The module has no trainable parameters.

    Parameters
    ----------
    embedding_sizes : list of int
        The width of each view's embedding, such as the input of its encoder's last layer.
    n_classes : int
    activation : "exp", "softplus", "relu" or None
        That of the `TrustedLoss` with which the encoders were trained.
    agreement : bool
        Give less say to a view that the others contradict.
    """

    is_fitted: Tensor

    def __init__(
        self,
        embedding_sizes: Sequence[int],
        n_classes: int,
        *,
        activation: Activation = "exp",
        agreement: bool = True,
    ) -> None:
        from ..trusted._own_encoders import blank_model

        super().__init__()
        check_choice("activation", activation)
        if not 1 <= len(embedding_sizes) <= MAX_VIEWS or min(embedding_sizes) < 1 or n_classes < 2:
            raise ValueError(
                f"embedding_sizes must list 1 to {MAX_VIEWS} positive widths, and n_classes be at "
                f"least 2, got {embedding_sizes!r} and {n_classes!r}."
            )
        self.embedding_sizes, self.n_classes = list(embedding_sizes), n_classes
        self._activation, self._agreement = activation, agreement
        self.register_buffer("is_fitted", torch.tensor(False))
        self._knows_it_is_fitted = False
        self.fusion = self._as_module(blank_model(embedding_sizes, n_classes))
        self.register_load_state_dict_post_hook(_read_is_fitted)

    @torch.no_grad()
    def fit(
        self,
        embeddings: Sequence[Tensor],
        logits: Tensor,
        target: Tensor,
        mask: Tensor | None = None,
        *,
        groups: Any = None,
    ) -> Self:
        """Learn from rows that the encoders were not trained on, with the encoders in eval mode.

        `target` holds (N,) class indices. Give `groups` if several rows come from one subject. The
        other arguments are those of `forward`.
        """
        from ..trusted._own_encoders import fit_model

        present = self._check(embeddings, logits, mask, target)
        if target.is_floating_point() or not ((target >= 0) & (target < self.n_classes)).all():
            raise ValueError(f"target must hold class indices from 0 to {self.n_classes - 1}.")
        alone = logits.flatten(0, 1)[:, None].float()
        evidence = ops.accumulate_evidence(
            alone, activation=self._activation, mask=present.reshape(-1, 1)
        )
        views = [
            own.float().masked_fill(~present[:, [v]], torch.nan) for v, own in enumerate(embeddings)
        ]
        is_sound = [
            evidence.isfinite().all(),
            *(x[present[:, v]].isfinite().all() for v, x in enumerate(views)),
        ]
        if not all(is_sound):
            raise ValueError("The embeddings and logits must be finite wherever a view is present.")
        model = fit_model(
            [view.cpu().numpy() for view in views],
            evidence.log1p().reshape(logits.shape).cpu().numpy(),
            target.cpu().numpy().astype(np.intp),
            groups.cpu().numpy() if isinstance(groups, Tensor) else groups,
            self._agreement,
        )
        self.fusion = self._as_module(model).to(self.is_fitted.device)
        self.is_fitted.fill_(True)
        self._knows_it_is_fitted = True
        return self

    def forward(
        self, embeddings: Sequence[Tensor], logits: Tensor, mask: Tensor | None = None
    ) -> Opinion[Tensor]:
        """The opinion on N samples.

        Parameters
        ----------
        embeddings : one (N, width) tensor per view
        logits : (N, V, K)
        mask : (N, V) bool tensor, optional
            True where a view is present. A missing row may hold anything, NaN included.
        """
        if not self._knows_it_is_fitted:
            raise RuntimeError("Call fit, or load the state_dict of a fitted CalibratedFusion.")
        present = self._check(embeddings, logits, mask)
        raw = torch.cat([own.float() for own in embeddings], dim=1)
        logits = logits.float().masked_fill(~present[..., None], 0)
        with torch.autocast(raw.device.type, enabled=False):
            opinion = self.fusion(raw, self.fusion.scale(raw, present), present, logits[:, None])
        return _ExportableOpinion(**vars(opinion))

    def _as_module(self, model: "Model") -> Any:
        from ..trusted._torch import Fusion

        return Fusion(replace(model, activation=self._activation))

    def _check(
        self,
        embeddings: Sequence[Tensor],
        logits: Tensor,
        mask: Tensor | None,
        target: Tensor | None = None,
    ) -> Tensor:
        """Returns the (N, V) presence."""
        check_shapes(logits, target, mask)
        expected = [(logits.shape[0], size) for size in self.embedding_sizes]
        shapes = [tuple(own.shape) for own in embeddings]
        if shapes != expected or logits.shape[1:] != (len(expected), self.n_classes):
            raise ValueError(
                f"Expected embeddings of the shapes {expected}, and logits of {len(expected)} "
                f"views and {self.n_classes} classes, got {shapes} and {tuple(logits.shape)}."
            )
        return torch.ones_like(logits[..., 0], dtype=torch.bool) if mask is None else mask.bool()


def _read_is_fitted(module: CalibratedFusion, _: Any) -> None:
    """Once, since reading a tensor in `forward` would stall a GPU and break an export."""
    module._knows_it_is_fitted = bool(module.is_fitted)
