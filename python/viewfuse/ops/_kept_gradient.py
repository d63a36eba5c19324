"""A loss's gradient from the forward pass, which the backward pass gives away without a copy."""

from collections.abc import Callable

import torch
from torch import Tensor

from ._backend import can_inspect


class KeptGradient:
    """Each row's gradient times `scale`, which is 1 / N for a mean and else 1.

    That is all that `loss.backward()` asks for, unless a row is ignored.
    """

    def __init__(self, gradient: Tensor, scale: float) -> None:
        self._unclaimed = [gradient]  # pop() is atomic, should two threads run backward
        self._scale = scale

    def hand_over(
        self, upstream: Tensor, count: Tensor | None, recompute: Callable[[Tensor, None], Tensor]
    ) -> Tensor:
        """`count` is given for a mean. A second backward calls `recompute(upstream, count)`."""
        try:
            gradient = self._unclaimed.pop()
        except IndexError:
            scale = torch.scalar_tensor(self._scale, dtype=upstream.dtype, device="cpu")
            gradient = recompute(scale, None)
        factor, rows = by_row(upstream), gradient.shape[0]
        is_plain = can_inspect(upstream)
        if count is not None and not (is_plain and count.item() == rows):
            factor = divide(factor * rows, count)
        if not is_plain:
            return gradient * factor
        return gradient if factor.dim() == 0 and factor.item() == 1 else gradient.mul_(factor)


def divide(upstream: Tensor, count: Tensor | None) -> Tensor:
    return upstream if count is None else upstream / count.clamp(min=1)


def by_row(upstream: Tensor) -> Tensor:
    return upstream[:, None, None] if upstream.dim() else upstream
