"""A model as JSON values and NumPy arrays.

Model files hold these keys, so each must keep its meaning in every later release.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._options import check_choice
from ._agreement import Agreement
from ._discount import Discount
from ._model import TrustedModel
from ._networks import Networks
from ._scaling import Scaler

_SCALER = ("offset", "factor", "fill")
_DISCOUNT = ("centre", "axes", "precision", "radii", "steepness")
_AGREEMENT = ("outlier_odds", "redundancy", "prior_power")


def model_to_state(model: TrustedModel) -> dict[str, Any]:
    def arrays(module: nn.Module, names: Sequence[str]) -> dict[str, np.ndarray]:
        return {name: getattr(module, name).numpy() for name in names}

    def layers(weights: Iterable[Tensor]) -> list[np.ndarray]:
        return [weight.detach()[0].numpy() for weight in weights]

    networks = model.networks
    return {
        "scaler": arrays(model.scaler, _SCALER),
        "first_weights": layers(networks.first),  # (width, units) a network
        "later_weights": layers(networks.later),  # (networks, units, inputs) a layer
        "biases": layers(networks.biases),  # (networks, 1, units) a layer
        "layer_norm": networks.layer_norm,
        "learned_views": model.learned.numpy(),
        "discounts": [arrays(discount, _DISCOUNT) for discount in model.discounts],
        "activation": model.activation,
        "fusion": model.fusion,
        "agreement": None if model.agreement is None else _agreement_to_state(model.agreement),
    }


def model_from_state(state: dict[str, Any], view_sizes: Sequence[int]) -> TrustedModel:
    def tensors(part: dict[str, np.ndarray], names: Sequence[str]) -> list[Tensor]:
        return [_tensor(part[name]) for name in names]

    def layers(key: str) -> list[Tensor]:
        return [_tensor(array)[None] for array in state[key]]

    for name in ("activation", "fusion"):
        check_choice(name, state[name])
    model = TrustedModel(
        view_sizes=view_sizes,
        scaler=Scaler(view_sizes, *tensors(state["scaler"], _SCALER)),
        networks=Networks(
            layers("first_weights"), layers("later_weights"), layers("biases"), state["layer_norm"]
        ),
        discounts=[Discount(*tensors(part, _DISCOUNT)) for part in state["discounts"]],
        learned=_tensor(state["learned_views"]),
        activation=state["activation"],
        fusion=state["fusion"],
        agreement=None if state["agreement"] is None else _agreement_from_state(state["agreement"]),
    )
    return model.requires_grad_(False).eval()


def _agreement_to_state(agreement: Agreement) -> dict[str, Any]:
    numbers = {name: getattr(agreement, name) for name in _AGREEMENT}
    return {"log_prior": agreement.log_prior.numpy(), **numbers}


def _agreement_from_state(state: dict[str, Any]) -> Agreement:
    return Agreement(_tensor(state["log_prior"]), *(state[name] for name in _AGREEMENT))


def _tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(np.array(array))
