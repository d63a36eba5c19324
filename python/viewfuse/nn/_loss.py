"""The training loss as a module."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

import torch
from torch import Tensor, nn

from .. import ops
from .._evidential.opinion import Opinion
from .._evidential.options import (
    TERM_COUNT,
    WEIGHT_NAMES,
    Activation,
    Backend,
    Consistency,
    Fusion,
    Loss,
    LossOptions,
    Reduction,
    check_choice,
)
from .._evidential.presets import preset


class TrustedLoss(nn.Module):
    """`viewfuse.ops.trusted_loss` on logits, and the opinion that goes with it.

    The options are the operator's. The defaults are not: exponential evidence cannot die as
    ReLU's does, and a loss on each view makes every view usable alone. `from_preset` gives the
    papers' own settings. The module has no parameters or buffers, other than `view_weight` if it is
    given, with shape (V,). Weights that are learnt must stay non-negative: pass a softmax of your
    own parameters to `forward`.

    For label sets, give each label two logits, against and for it, and treat it as a sample:
    pass (N * labels, V, 2) logits and (N * labels,) targets of 0, 1 or `ignore_index`.
    """

    def __init__(
        self,
        *,
        consistency_weight: float = 0.1,
        view_loss_weight: float = 1.0,
        kl_weight: float = 0.0,
        view_weight: Tensor | Sequence[float] | None = None,
        loss: Loss = "mse",
        consistency: Consistency = "entropy",
        average_opinions: bool = False,
        activation: Activation = "exp",
        fusion: Fusion = "sum",
        ignore_index: int = -100,
        reduction: Reduction = "mean",
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        check_choice("backend", backend)
        self.consistency_weight = consistency_weight
        self.view_loss_weight = view_loss_weight
        self.kl_weight = kl_weight
        self.view_weight: Tensor | None
        if isinstance(view_weight, nn.Parameter):
            self.view_weight = view_weight
        else:
            fixed = None if view_weight is None else torch.as_tensor(view_weight)
            self.register_buffer("view_weight", fixed)
        self._backend = backend
        self._options = asdict(
            LossOptions(
                activation, fusion, loss, consistency, average_opinions, ignore_index, reduction
            )
        )

    @classmethod
    def from_preset(cls, name: str, **overrides: Any) -> Self:
        """The loss of "tmdl-oa", "tmc" or "ecml".

        The last two raise the KL weight from 0 to 1 as training goes on: pass each step's value
        to `forward`.
        """
        return cls(**preset(name).loss | overrides)

    def forward(
        self,
        logits: Tensor,
        target: Tensor,
        mask: Tensor | None = None,
        kl_weight: float | Tensor | None = None,
        view_weight: Tensor | Sequence[float] | None = None,
    ) -> Tensor:
        """The loss of (N, V, K) logits, in at least float32.

        `target` is (N,) class indices or (N, K) probabilities. `mask`, (N, V), is True where a
        view is present. `kl_weight` and `view_weight` replace the module's own for this call.
        """
        return ops.trusted_loss(
            logits,
            target,
            consistency_weight=self.consistency_weight,
            view_loss_weight=self.view_loss_weight,
            kl_weight=self.kl_weight if kl_weight is None else kl_weight,
            view_weight=self.view_weight if view_weight is None else view_weight,
            mask=mask,
            backend=self._backend,
            **self._options,
        )

    def opinion(
        self,
        logits: Tensor,
        mask: Tensor | None = None,
        view_weight: Tensor | Sequence[float] | None = None,
    ) -> Opinion[Tensor]:
        """Predict from (N, V, K) logits, with the activation and fusion that training used."""
        return ops.opinion(
            logits,
            activation=self._options["activation"],
            fusion=self._options["fusion"],
            view_weight=self.view_weight if view_weight is None else view_weight,
            mask=mask,
            backend=self._backend,
        )

    def extra_repr(self) -> str:
        settings = {name: getattr(self, name) for name in WEIGHT_NAMES[:TERM_COUNT]} | self._options
        return ", ".join(f"{name}={value!r}" for name, value in settings.items())
