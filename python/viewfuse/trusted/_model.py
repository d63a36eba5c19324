"""The fitted model, as plain arrays. The C++ engine reads these classes by their fields' names."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._common.threads import CALL_PRODUCTS, run_each
from .._data.views import Views, canonical
from .._evidential import cpp
from .._evidential.opinion import Opinion
from .._evidential.options import Activation, Fusion
from ._discount import Discount
from ._pooling import Pool
from ._scaling import Scaler

OPINION_FIELDS = tuple(field.name for field in fields(Opinion))
_FEW_ROWS = 96  # the engine answers this many at a time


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

    def products_per_row(self, scalers: Sequence[Scaler], views: Views) -> float:
        """About how many multiplications one row of `views` costs."""
        inputs = sum(scalers[v].entries_per_row(views.matrices[v]) for v in self.views)
        return inputs * self.layer_sizes[0] + sum(layer.weights.size for layer in self.layers[1:])


@dataclass(frozen=True, eq=False)
class Agreement:
    """A weighted product of opinions, in which a view that the others contradict has less say.

    Every network has learnt how common each class is. That prior is divided out of its opinion, as
    far as it holds one (1 - u). Otherwise views that know nothing would outvote a rare class.
    """

    # (K,) log(K * class frequency), so 0 for balanced classes.
    log_prior: np.ndarray
    # The odds, before a look at the views, that one of them is unrelated to the sample's class.
    outlier_odds: float = 0.5
    # n opinions count as n ** (1 - redundancy) independent ones.
    redundancy: float = 2 / 3
    # How many times over an opinion holds the prior. A network that fits its training rows closely
    # favours the common classes by more than their frequency.
    prior_power: float = 2.0


@dataclass(frozen=True, eq=False)
class Model:
    """Scaling, networks, discounts and fusion. `reference/fusion.py` has the formulas.

    A member gives one opinion, from the mean of its networks' logits. Each view has a member, and
    any after those read all views.
    """

    scalers: list[Scaler]
    view_was_trained: np.ndarray  # (V,) bool. Prediction takes any other view for missing
    members: list[list[Network]]
    discounts: list[Discount]  # one per view, or none
    activation: Activation
    fusion: Fusion
    # The members are fused by `pool` if there is one, or else by `agreement`, or else by `fusion`.
    agreement: Agreement | None = None
    pool: Pool | None = None
    n_labels: int = 1  # each has an opinion of its own

    def predict(
        self, views: Views, names: Sequence[str], n_jobs: int | None = 1
    ) -> dict[str, np.ndarray]:
        """Fields of `Opinion` by name, or the other outputs that csrc/network/opinions.h lists.

        An opinion's first axis runs over the rows and, within each, over the labels.
        """
        prediction = _core.Prediction(self._engine, raw_views(views), names)
        n_rows = views.n_rows
        if n_rows <= _FEW_ROWS:
            prediction.fill(0, n_rows)
        else:
            rows_per_call = CALL_PRODUCTS / (self.cost(views) / n_rows)
            size = _FEW_ROWS * int(np.clip(rows_per_call / _FEW_ROWS, 1, 32))
            blocks = [(first, min(first + size, n_rows)) for first in range(0, n_rows, size)]
            run_each(lambda block: prediction.fill(*block), blocks, n_jobs)
        return prediction.arrays

    def cost(self, views: Views) -> float:
        """About how many multiplications a prediction takes."""
        networks = (network for member in self.members for network in member)
        return views.n_rows * sum(own.products_per_row(self.scalers, views) for own in networks)

    @cached_property
    def _engine(self) -> Any:
        return _core.Predictor(self, cpp.INSTRUCTION_SET)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def raw_views(views: Views) -> Any:
    return _core.RawViews(list(map(canonical, views.matrices)), views.mask)


def by_row_and_label(fields: dict[str, Any], n_labels: int) -> dict[str, Any]:
    """Give the labels an axis of their own, and keep of each probability that of "on"."""
    shaped = {name: own.reshape(-1, n_labels, *own.shape[1:]) for name, own in fields.items()}
    return {name: own[..., 1] if "probability" in name else own for name, own in shaped.items()}
