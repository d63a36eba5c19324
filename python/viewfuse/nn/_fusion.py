"""The estimator's discount and calibration, for your own encoders."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from .. import ops
from .._evidential.opinion import Opinion
from .._evidential.options import MAX_VIEWS, Activation, check_choice, check_shapes
from .._torch.modes import full_precision


class _ExportableOpinion(Opinion[Tensor]):
    """An export gives one output per field. Registering `Opinion` itself is left to the user."""


torch.export.register_dataclass(_ExportableOpinion, serialized_type_name="viewfuse.nn.Opinion")


class CalibratedFusion(nn.Module):
    """Fuse your encoders' logits as `TrustedClassifier` fuses those of its networks.

    After `fit`, the probabilities are calibrated, and a view whose embedding is far from the usual
    ones, or stuck, loses its weight and shows a high uncertainty. All that `fit` learns is in the
    `state_dict`. The module has no trainable parameters.

    Parameters
    ----------
    embedding_sizes : list of int
        The width of each view's embedding, such as the input of its encoder's last layer.
    n_classes : int
    activation : "exp", "softplus", "relu" or None
        That of the `TrustedLoss` with which the encoders were trained.
    agreement : bool
        Give less weight to a view that the others contradict.
    """

    is_fitted: Tensor
    is_robust: Tensor  # as in `ViewCheck`

    def __init__(
        self,
        embedding_sizes: Sequence[int],
        n_classes: int,
        *,
        activation: Activation = "exp",
        agreement: bool = True,
    ) -> None:
        from .._torch.fusion import Fusion
        from .._torch.own_encoders import blank_model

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
        self.register_buffer("is_robust", torch.tensor(True))
        self._knows_it_is_fitted = False
        self.fusion = Fusion(blank_model(embedding_sizes, n_classes)).to(self.is_fitted.device)
        self.register_load_state_dict_pre_hook(_complete_older_state)
        self.register_load_state_dict_post_hook(_read_flags)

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
        from .._torch.fusion import Fusion
        from .._torch.own_encoders import fit_model

        present = self._check(embeddings, logits, mask, target)
        if target.is_floating_point() or not ((target >= 0) & (target < self.n_classes)).all():
            raise ValueError(f"target must hold class indices from 0 to {self.n_classes - 1}.")
        evidence = self._evidence(logits, present)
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
            evidence.cpu().numpy(),
            target.cpu().numpy().astype(np.intp),
            groups.cpu().numpy() if isinstance(groups, Tensor) else groups,
            self._agreement,
        )
        self.fusion = Fusion(model).to(self.is_fitted.device)
        self.is_fitted.fill_(True)
        self.is_robust.fill_(True)
        _read_flags(self)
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
        with full_precision(raw.device):
            _, judged = self.fusion.scale(raw, present)
            opinion = self.fusion(raw, judged, present, self._evidence(logits, present)[:, None])
        return _ExportableOpinion(**vars(opinion))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """The buffers follow a model to its device, but keep their precision under `.half()`."""

        def moved(buffer: Tensor) -> Tensor:
            changed = fn(buffer)
            return changed if changed.dtype == buffer.dtype else buffer.to(changed.device)

        return super()._apply(moved, recurse)

    def _evidence(self, logits: Tensor, present: Tensor) -> Tensor:
        """(N, V, K), and 0 for a missing view."""
        alone = logits.float().masked_fill(~present[..., None], 0).flatten(0, 1)[:, None]
        evidence = ops.accumulate_evidence(alone, activation=self._activation)
        return evidence.reshape(logits.shape).masked_fill(~present[..., None], 0)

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


def _complete_older_state(
    module: CalibratedFusion, state: dict[str, Tensor], prefix: str, *_: Any
) -> None:
    """A `state_dict` from version 0.1 keeps the checks that it was fitted with."""
    if f"{prefix}is_fitted" in state:
        state.setdefault(f"{prefix}is_robust", torch.tensor(False))


def _read_flags(module: CalibratedFusion, *_: Any) -> None:
    """Once, since reading a tensor in `forward` would stall a GPU and break an export."""
    module._knows_it_is_fitted = bool(module.is_fitted)
    module.fusion.is_robust = bool(module.is_robust)
