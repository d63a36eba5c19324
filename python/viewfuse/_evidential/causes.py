"""Why a row is NaN.

The kernels mark a row with bad input by NaN, which costs them nothing. Only then does a front end
hand its arrays to these functions, which find the row and name the cause.
"""

from collections.abc import Sequence

import numpy as np

from .options import TARGET_SUM_TOLERANCE, WEIGHT_NAMES


def refuse_bad_values(
    shape: Sequence[int],
    target: np.ndarray | None,
    mask: np.ndarray | None,
    weights: Sequence[np.ndarray | float],
    ignore_index: int,
) -> None:
    """Raise for a bad target or a negative weight. `shape` is the evidence's."""
    if target is not None:
        refuse_bad_target(target, shape[2], ignore_index)
    _refuse_negative_weights(weights, present_views(shape, target, mask, ignore_index))


def present_views(
    shape: Sequence[int], target: np.ndarray | None, mask: np.ndarray | None, ignore_index: int
) -> np.ndarray:
    """(N, V), True for the views that a loss reads."""
    present = np.ones(shape[:2], bool) if mask is None else mask.astype(bool)
    if target is not None and target.ndim == 1:
        present &= (target != ignore_index)[:, None]
    return present


def refuse_bad_target(target: np.ndarray, classes: int, ignore_index: int) -> None:
    if target.ndim == 1:
        is_bad = ((target < 0) | (target >= classes)) & (target != ignore_index)
        if is_bad.any():
            row = is_bad.argmax()
            raise ValueError(
                f"target {target[row]} in row {row} is out of range for {classes} classes."
            )
        return
    with np.errstate(all="ignore"):
        lowest, total = target.min(axis=1), target.sum(axis=1, dtype=np.float64)
    is_bad = ~((lowest >= 0) & (abs(total - 1) <= TARGET_SUM_TOLERANCE))
    if is_bad.any():
        row = is_bad.argmax()
        raise ValueError(
            f"target must hold probabilities, which are not negative and sum to 1. Row {row} "
            f"sums to {total[row]:.6g}, and its lowest value is {lowest[row]:.6g}."
        )


def _refuse_negative_weights(weights: Sequence[np.ndarray | float], present: np.ndarray) -> None:
    """NaN is no error, since a learnt weight may overflow in a step that is then skipped."""
    for name, weight in zip(WEIGHT_NAMES, weights, strict=False):
        is_read = present if name == "view_weight" else present.any(axis=1)
        values = np.where(is_read, weight, 0)
        if (values < 0).any():
            place = tuple(np.argwhere(values < 0)[0])
            raise ValueError(
                f"{name} must not be negative, got {values[place]:.6g} in row {place[0]}."
            )


def describe_bad_evidence(
    evidence: np.ndarray, present: np.ndarray, activation: str | None
) -> str | None:
    """The first value that makes its row NaN, if there is one."""
    is_bad = np.isnan(evidence)
    if activation != "exp":  # which is capped
        is_bad |= np.isposinf(evidence)
    if activation is None:
        is_bad |= evidence < 0
    places = np.argwhere(is_bad & present[..., None])
    if not len(places):
        return None
    row, view, column = places[0]
    value = evidence[row, view, column]
    found = f"evidence[{row}, {view}, {column}] is {value:.6g}, which makes row {row} NaN."
    if value < 0:
        return f"{found} Evidence must not be negative: for logits, pass an activation."
    if np.isnan(value):
        return f"{found} If that view is missing, say so in the mask."
    return f"{found} Evidence must be finite."
