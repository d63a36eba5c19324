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
# A loss's weights travel in this order. The last is left out if the caller gave none.
WEIGHT_NAMES = ("consistency_weight", "view_loss_weight", "kl_weight", "view_weight")
TERM_COUNT = 3  # the weights before view_weight, each of one term of the loss

MAX_VIEWS = 32
MAX_CLASSES = 2**20
TARGET_SUM_TOLERANCE = 0.01  # leaves room for bfloat16's rounding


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


def weight_columns(weights: Sequence[Any], views: int) -> int:
    """The width of the weights' gradient: a column for each term, then one for each view."""
    return TERM_COUNT + (views if len(weights) > TERM_COUNT else 0)


def check_shapes(
    evidence: Any, target: Any, mask: Any, weights: Sequence[Any] = (), is_soft: bool = False
) -> None:
    """Check the shapes of any framework's arrays, and the weights that are plain numbers.

    `is_soft` says that the target has a floating-point type.
    """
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
    if is_soft and tuple(target.shape) != (rows, classes):
        raise (TypeError if len(target.shape) == 1 else ValueError)(
            f"target must hold integer class indices, or probabilities of shape "
            f"({rows}, {classes}), got {target.dtype} of shape {tuple(target.shape)}."
        )
    if not is_soft and target is not None and tuple(target.shape) != (rows,):
        is_one_hot = tuple(target.shape) == (rows, classes)
        raise ValueError(
            f"target must hold one class index per sample, shape ({rows},), "
            f"got {tuple(target.shape)}."
            + " A loss takes probabilities only in a floating-point type."
            * is_one_hot
        )
    if mask is not None and tuple(mask.shape) != (rows, views):
        raise ValueError(f"mask must have shape ({rows}, {views}), got {tuple(mask.shape)}.")
    for name, weight in zip(WEIGHT_NAMES, weights, strict=False):
        if name == "view_weight":
            if tuple(weight.shape) not in ((views,), (rows, views)):
                raise ValueError(
                    f"view_weight must have shape ({views},) or ({rows}, {views}), "
                    f"got {tuple(weight.shape)}."
                )
        elif isinstance(weight, float):
            if not 0 <= weight < math.inf:
                raise ValueError(f"{name} must be finite and not negative, got {weight}.")
        elif len(weight.shape) != 0 and tuple(weight.shape) != (rows,):
            raise ValueError(f"{name} must have shape () or ({rows},), got {tuple(weight.shape)}.")
