"""Options of the evidential loss, shared by the torch, NumPy and JAX front ends."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

Activation = Literal["relu", "softplus", "exp"] | None
Fusion = Literal["sum", "mean", "dempster"]
Loss = Literal["mse", "digamma", "log"]
Consistency = Literal["entropy", "conflict"]
Reduction = Literal["mean", "sum", "none"]
Backend = Literal["auto", "triton", "cpp", "reference"]

# A choice's position is its number in the enums of csrc/evidential/evidential.h.
CHOICES: dict[str, tuple[str | None, ...]] = {
    "activation": (None, "relu", "softplus", "exp"),
    "fusion": get_args(Fusion),
    "loss": get_args(Loss),
    "consistency": get_args(Consistency),
    "reduction": get_args(Reduction),
    "backend": get_args(Backend),
}
WEIGHT_NAMES = ("consistency_weight", "view_loss_weight", "kl_weight")

MAX_VIEWS = 32
MAX_CLASSES = 2**20


@dataclass(frozen=True)
class LossOptions:
    """Everything that selects a formula. Weights are apart, since they may be arrays."""

    activation: Activation = None
    fusion: Fusion = "sum"
    loss: Loss = "mse"
    consistency: Consistency = "entropy"
    average_opinions: bool = False
    ignore_index: int = -100
    reduction: Reduction = "mean"

    def __post_init__(self) -> None:
        for name in ("activation", "fusion", "loss", "consistency", "reduction"):
            check_choice(name, getattr(self, name))
        if not (-(2**63) <= self.ignore_index < 2**63 and self.ignore_index % 1 == 0):
            raise ValueError(f"ignore_index must be a 64-bit integer, got {self.ignore_index!r}.")


def check_choice(name: str, value: object) -> None:
    if value not in CHOICES[name]:
        raise ValueError(f"{name} must be one of {CHOICES[name]}, got {value!r}.")


def check_shapes(evidence: Any, target: Any, mask: Any, weights: Sequence[Any] = ()) -> None:
    """Check the shapes of any framework's arrays, and the weights that are plain numbers."""
    shape = evidence.shape
    if len(shape) != 3:
        raise ValueError(f"evidence must have shape (samples, views, classes), got {tuple(shape)}.")
    rows, views, classes = shape
    if not 1 <= views <= MAX_VIEWS:
        raise ValueError(
            f"evidence must have 1 to {MAX_VIEWS} views, got {views}. "
            "Its shape is (samples, views, classes)."
        )
    if not 2 <= classes <= MAX_CLASSES:
        raise ValueError(f"evidence must have 2 to {MAX_CLASSES} classes, got {classes}.")
    if target is not None and tuple(target.shape) != (rows,):
        raise ValueError(
            f"target must hold one class index per sample, shape ({rows},), "
            f"got {tuple(target.shape)}."
        )
    if mask is not None and tuple(mask.shape) != (rows, views):
        raise ValueError(f"mask must have shape ({rows}, {views}), got {tuple(mask.shape)}.")
    for name, weight in zip(WEIGHT_NAMES, weights, strict=False):
        if isinstance(weight, float):
            if not 0 <= weight < math.inf:
                raise ValueError(f"{name} must be finite and not negative, got {weight}.")
        elif len(weight.shape) != 0 and tuple(weight.shape) != (rows,):
            raise ValueError(f"{name} must have shape () or ({rows},), got {tuple(weight.shape)}.")
