"""One perceptron a view, for M models at once."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn


class Networks(nn.Module):
    """V perceptrons that differ only in input width, so all later layers are one batched product.

    `first` holds an (M, width, H) tensor a view. `later` holds an (M, V, outputs, inputs) tensor
    and `biases` an (M, V, 1, outputs) tensor a layer. A fitted model has M = 1.
    """

    def __init__(
        self,
        first: Iterable[Tensor],
        later: Iterable[Tensor],
        biases: Iterable[Tensor],
        layer_norm: bool,
    ) -> None:
        super().__init__()
        self.first = nn.ParameterList(first)
        self.later = nn.ParameterList(later)
        self.biases = nn.ParameterList(biases)
        self.layer_norm = layer_norm

    @classmethod
    def random(
        cls,
        input_sizes: Sequence[int],
        layer_sizes: Sequence[int],
        layer_norm: bool,
        rng: np.random.Generator,
    ) -> Self:
        """One model, with the distribution that torch.nn.Linear starts from."""

        def draw(fan_in: int, *shape: int) -> Tensor:
            uniform = torch.from_numpy(rng.random((1, *shape), dtype=np.float32))
            return uniform.sub_(0.5).mul_(2 / fan_in**0.5)

        views, units = len(input_sizes), layer_sizes[0]
        first = [draw(size, size, units) for size in input_sizes]
        biases = [torch.stack([draw(size, 1, units) for size in input_sizes], dim=1)]
        later = [draw(fan_in, views, out, fan_in) for fan_in, out in pairwise(layer_sizes)]
        biases += [draw(fan_in, views, 1, out) for fan_in, out in pairwise(layer_sizes)]
        return cls(first, later, biases, layer_norm)

    @classmethod
    def stack(cls, members: Sequence["Networks"]) -> Self:
        """Join models along M. They then share the stack's memory, and so follow its training."""

        def join(name: str) -> list[Tensor]:
            layers = zip(*(getattr(member, name) for member in members), strict=True)
            return [torch.cat([weight.detach() for weight in layer]) for layer in layers]

        stack = cls(join("first"), join("later"), join("biases"), members[0].layer_norm)
        for index, member in enumerate(members):
            for own, stacked in zip(member.parameters(), stack.parameters(), strict=True):
                own.data = stacked.data[index : index + 1]
        return stack

    def split_by_penalty(self) -> tuple[list[Tensor], list[Tensor]]:
        """The parameters that take the L2 penalty, and the others.

        After a layer norm only the last layer sets the logits' size, so a penalty on it would
        leave the model too unsure.
        """
        if self.layer_norm and self.later:
            *hidden, last = self.later
            return [*self.first, *hidden], [last, *self.biases]
        return list(self.parameters()), []

    def forward(
        self, inputs: Sequence[Tensor], kept: Sequence[Tensor] = (), dropout: float = 0.0
    ) -> Tensor:
        """Each network's (M, N, width) input -> (M * N, V, K) logits.

        `kept` holds an (M, V, N, H) tensor a hidden layer: 0 for a dropped unit, and else 1. It
        is overwritten.
        """
        products = [torch.bmm(x, weight) for x, weight in zip(inputs, self.first, strict=True)]
        values = torch.stack(products, dim=1).add_(self.biases[0])
        for layer, weight in enumerate(self.later):
            if self.layer_norm:
                # On the CPU, torch's kernel is the faster for being given a scale and a shift.
                ones = values.new_ones(weight.shape[3])
                values = nn.functional.layer_norm(values, ones.shape, ones, torch.zeros_like(ones))
            if values.requires_grad:
                values = _Layer.apply(values, weight, kept[layer] if kept else None)
            else:
                values = _product(values.relu_(), weight)
            values = torch.add(self.biases[layer + 1], values, alpha=1 / (1 - dropout))
        return values.transpose(1, 2).flatten(0, 1).contiguous()


def _product(values: Tensor, weight: Tensor) -> Tensor:
    """values @ weight.mT. BLAS is much faster with the few classes as its result's rows."""
    return (weight @ values.mT).mT


class _Layer(torch.autograd.Function):
    """Dropout, ReLU and product. A dropped unit is 0, so ReLU's gradient serves dropout too."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, weight: Tensor, kept: Tensor | None) -> Tensor:
        active = values.relu() if kept is None else kept.mul_(values).relu_()
        ctx.save_for_backward(active, weight)
        return _product(active, weight)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        active, weight = ctx.saved_tensors
        gradient = gradient.contiguous()
        by_values = gradient @ weight
        torch.ops.aten.threshold_backward.grad_input(by_values, active, 0, grad_input=by_values)
        return by_values, gradient.mT @ active, None
