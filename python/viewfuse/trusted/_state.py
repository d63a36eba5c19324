"""A model as JSON values and NumPy arrays.

Model files hold these keys, and the fields of the classes that make up a model, so each must keep
its meaning in every later release.
"""

from typing import Any

from .._evidential.options import check_choice
from ._discount import Discount
from ._model import Agreement, Layer, Model, Network
from ._pooling import Pool
from ._scaling import Scaler


def model_to_state(model: Model) -> dict[str, Any]:
    def network(own: Network) -> dict[str, Any]:
        return vars(own) | {"layers": [layer._asdict() for layer in own.layers]}

    return {
        "scalers": list(map(vars, model.scalers)),
        "view_was_trained": model.view_was_trained,
        "members": [list(map(network, member)) for member in model.members],
        "discounts": list(map(vars, model.discounts)),
        "activation": model.activation,
        "fusion": model.fusion,
        "agreement": model.agreement and vars(model.agreement),
        "pool": model.pool and vars(model.pool),
        "n_labels": model.n_labels,
    }


def model_from_state(state: dict[str, Any]) -> Model:
    def network(own: dict[str, Any]) -> Network:
        return Network(own["views"], [Layer(**layer) for layer in own["layers"]], own["layer_norm"])

    for name in ("activation", "fusion"):
        check_choice(name, state[name])
    return Model(
        scalers=[Scaler(**own) for own in state["scalers"]],
        view_was_trained=state["view_was_trained"],
        members=[list(map(network, member)) for member in state["members"]],
        discounts=[Discount(**own) for own in state["discounts"]],
        activation=state["activation"],
        fusion=state["fusion"],
        agreement=state["agreement"] and Agreement(**state["agreement"]),
        pool=state["pool"] and Pool(**state["pool"]),
        n_labels=state["n_labels"],
    )
