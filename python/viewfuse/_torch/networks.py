"""The networks of M models at once, as batched products."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import torch
from torch import Tensor, nn

from .._members.job import Penalties
from .._members.networks import Layer, Network


class Networks(nn.Module):
    """P networks for each of M models. Neighbours with equal layers share their later products."""

    def __init__(self, models: Sequence[Sequence[Network]]) -> None:
        super().__init__()
        self._models = models
        by_network = list(zip(*models, strict=True))
        runs = groupby(by_network, key=lambda same: (same[0].layer_sizes, same[0].layer_norm))
        self.groups: Sequence[_Group] = nn.ModuleList(_Group(list(run)) for _, run in runs)  # type: ignore[assignment]
        self.views = [network.views for network in models[0]]
        self.hidden_units = sum(sum(network.layer_sizes[:-1]) for network in models[0])

    def forward(self, inputs: Sequence[Tensor], kept: Tensor | None = None) -> Tensor:
        """Each network's (M, N, width) input -> (M, N, P, outputs) logits.

        `kept` is (M, N, hidden units): dropout's factor for each unit, network by network.
        """
        logits, first_network, first_unit = [], 0, 0
        for group in self.groups:
            count, units = len(group.first), len(group.first) * sum(group.hidden_sizes)
            own = None if kept is None else kept[..., first_unit : first_unit + units]
            logits.append(group(inputs[first_network : first_network + count], own))
            first_network, first_unit = first_network + count, first_unit + units
        return torch.cat(logits, dim=1).transpose(1, 2).contiguous()

    def first_weights(self) -> list[Tensor]:
        return [weight for group in self.groups for weight in group.first]

    def by_penalty(self, penalties: Penalties) -> dict[float, list[Tensor]]:
        """The parameters that take each penalty."""
        found: dict[float, list[Tensor]] = defaultdict(list)
        for group in self.groups:
            *hidden, output = [list(group.first), *([weight] for weight in group.later)]
            found[penalties.hidden_weights] += [weight for layer in hidden for weight in layer]
            found[penalties.output_weights] += output
            found[penalties.biases] += group.biases
        return {penalty: weights for penalty, weights in found.items() if weights}

    def largest_output_biases(self) -> list[float]:
        biases = [group.biases[-1].detach().flatten(1) for group in self.groups]
        return torch.cat(biases, dim=1).abs().amax(1).tolist()

    def copy_model(self, model: int) -> list[Network]:
        layers = [own for group in self.groups for own in group.copy_layers(model)]
        pairs = zip(self._models[model], layers, strict=True)
        return [replace(network, layers=own) for network, own in pairs]


class _Group(nn.Module):
    """G perceptrons that differ only in input width.

    `first` holds an (M, width, outputs) tensor per network. `later` holds an
    (M, G, inputs, outputs) tensor and `biases` an (M, G, 1, outputs) tensor per layer.
    """

    def __init__(self, networks: Sequence[Sequence[Network]]) -> None:
        """`networks` lists, for each of the G, its version in every model."""
        super().__init__()
        self.layer_norm = networks[0][0].layer_norm
        *self.hidden_sizes, _ = networks[0][0].layer_sizes
        depths = range(len(self.hidden_sizes) + 1)

        def stacked(same: Sequence[Network], depth: int, part: str) -> Tensor:
            return torch.from_numpy(np.stack([getattr(own.layers[depth], part) for own in same]))

        def joined(depth: int, part: str) -> Tensor:
            return torch.stack([stacked(same, depth, part) for same in networks], dim=1)

        self.first = nn.ParameterList(stacked(same, 0, "weights") for same in networks)
        self.later = nn.ParameterList(joined(depth, "weights") for depth in depths[1:])
        self.biases = nn.ParameterList(joined(depth, "biases")[:, :, None] for depth in depths)

    def forward(self, inputs: Sequence[Tensor], kept: Tensor | None) -> Tensor:
        """-> (M, G, N, outputs)."""
        products = [torch.bmm(x, weight) for x, weight in zip(inputs, self.first, strict=True)]
        values = torch.stack(products, dim=1) + self.biases[0]
        if kept is not None and self.later:
            factors = (
                kept.unflatten(2, (len(inputs), -1)).transpose(1, 2).split(self.hidden_sizes, 3)
            )
        for depth, weight in enumerate(self.later):
            if self.layer_norm:
                values = nn.functional.layer_norm(values, [self.hidden_sizes[depth]])
            values = values.relu() if kept is None else values.relu() * factors[depth]
            values = values @ weight + self.biases[depth + 1]
        return values

    def copy_layers(self, model: int) -> list[list[Layer]]:
        def copy(values: Tensor) -> np.ndarray:
            return values.detach().cpu().numpy().copy()

        return [
            [
                Layer(copy(weights), copy(biases[model, index, 0]))
                for weights, biases in zip(
                    [first[model], *(weight[model, index] for weight in self.later)],
                    self.biases,
                    strict=True,
                )
            ]
            for index, first in enumerate(self.first)
        ]
