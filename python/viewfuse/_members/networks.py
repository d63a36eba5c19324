"""Perceptrons as plain arrays. One without hidden layers is the linear member."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .. import _core
from .._data.views import Views, spans
from .._features.scaling import Scaler
from .member import Member

_LAYER_NORM_EPSILON = 1e-5


class Layer(NamedTuple):
    weights: np.ndarray  # (inputs, outputs) float32
    biases: np.ndarray  # (outputs,)


@dataclass(frozen=True, eq=False)
class Network:
    """A perceptron on some adjacent views. Each hidden layer ends in a ReLU."""

    views: range
    layers: list[Layer]
    layer_norm: bool

    @property
    def layer_sizes(self) -> tuple[int, ...]:
        return tuple(len(layer.biases) for layer in self.layers)

    def with_first_weights(self, weights: np.ndarray) -> "Network":
        return replace(self, layers=[Layer(weights, self.layers[0].biases), *self.layers[1:]])

    def to_engine(self) -> _core.Network:
        return _core.Network(self.views.start, self.views.stop, self.layers, self.layer_norm)

    def products_per_row(self, scalers: Sequence[Scaler], views: Views) -> float:
        inputs = sum(scalers[v].entries_per_row(views.matrices[v]) for v in self.views)
        return inputs * self.layer_sizes[0] + sum(layer.weights.size for layer in self.layers[1:])

    def slopes(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """The (N, inputs) slopes of the outputs along `direction`.

        Each ReLU's state and each layer norm's deviation is held as this row sets it. The network
        is then affine, so slope times input is an input's exact effect (Ali and others, ICML 2022).
        """
        gates = []
        for weights, biases in self.layers[:-1]:
            sums, gain = x @ weights + biases, np.float32(1)
            if self.layer_norm:
                sums -= sums.mean(axis=1, keepdims=True)
                gain = (np.square(sums).mean(axis=1, keepdims=True) + _LAYER_NORM_EPSILON) ** -0.5
            gates.append((sums > 0) * gain)
            x = sums * gates[-1]
        slopes = direction @ self.layers[-1].weights.T
        for layer, gate in zip(self.layers[-2::-1], gates[::-1], strict=True):
            slopes *= gate
            if self.layer_norm:
                slopes -= slopes.mean(axis=1, keepdims=True)
            slopes = slopes @ layer.weights.T
        return slopes


@dataclass(frozen=True, eq=False)
class Networks(Member):
    """Networks on the same views. Its evidence comes from the mean of their logits."""

    kind = "networks"
    networks: list[Network]

    @property
    def views(self) -> range:  # type: ignore[override]
        return self.networks[0].views

    @property
    def has_parts(self) -> bool:
        return len(self.networks[0].layers) == 1

    def to_engine(self) -> list[_core.Network]:
        return [network.to_engine() for network in self.networks]

    def products_per_row(self, scalers: Sequence[Scaler], views: Views) -> float:
        return sum(network.products_per_row(scalers, views) for network in self.networks)

    def parts(self, widths: Sequence[int]) -> list[Self]:
        """A linear member's terms. The other views' features are left at 0."""
        (network,) = self.networks
        weights = network.layers[0].weights
        return [
            type(self)([replace(network.with_first_weights(weights[span]), views=range(v, v + 1))])
            for v, span in enumerate(spans(widths))
        ]

    def effects(self, views: Views, features: np.ndarray, direction: np.ndarray) -> np.ndarray:
        slopes = sum(network.slopes(features, direction) for network in self.networks)
        return slopes * features / len(self.networks)

    @classmethod
    def mean_of(cls, members: Sequence[Self]) -> Self:
        """The mean of linear networks is one network."""
        networks = [network for member in members for network in member.networks]
        if len(networks[0].layers) > 1:
            return cls(networks)
        arrays = zip(*(network.layers[0] for network in networks), strict=True)
        return cls(
            [replace(networks[0], layers=[Layer(*(np.mean(own, axis=0) for own in arrays))])]
        )

    def to_state(self) -> dict[str, Any]:
        layers = [[layer._asdict() for layer in network.layers] for network in self.networks]
        pairs = zip(self.networks, layers, strict=True)
        return {"networks": [vars(network) | {"layers": own} for network, own in pairs]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            [
                Network(
                    own["views"], [Layer(**layer) for layer in own["layers"]], own["layer_norm"]
                )
                for own in state["networks"]
            ]
        )
