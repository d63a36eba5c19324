"""The papers' recipes, for TrustedLoss and the estimators alike. A preset never changes."""

from typing import Any, NamedTuple


class Preset(NamedTuple):
    loss: dict[str, Any]  # arguments of TrustedLoss, which the estimators take too
    training: dict[str, Any]  # the estimators' other arguments
    search: dict[str, Any]  # the candidates of TrustedClassifierCV


_LEARNING_RATES = (1e-4, 3e-4, 1e-3, 3e-3)
_PUBLISHED_TRAINING = {
    "hidden_layer_sizes": (),
    "layer_norm": False,
    "dropout": 0.0,
    "scaling": "minmax",
    "joined_view": False,
    "discount": False,
    "agreement": False,
    "calibration": None,
    "compact_wide_views": False,
    "learning_rate": 3e-3,
    "learning_rate_schedule": "constant",
    "weight_decay": 1e-5,
    "batch_size": 200,
    "max_epochs": 500,
    "kl_warmup_epochs": 50,
}

_PRESETS = {
    "tmdl-oa": Preset(
        loss={
            "activation": "relu",
            "fusion": "sum",
            "loss": "mse",
            "consistency": "entropy",
            "consistency_weight": 0.1,
            "view_loss_weight": 0.0,
            "kl_weight": 0.0,
            "average_opinions": False,
        },
        training=_PUBLISHED_TRAINING
        | {
            "hidden_layer_sizes": (256,),
            "scaling": "standard",
            "learning_rate": 1e-3,
            "max_epochs": 100,
            "kl_warmup_epochs": 0,
        },
        search={"learning_rates": _LEARNING_RATES, "consistency_weights": (0.1, 0.5, 1.0)},
    ),
    "tmc": Preset(
        loss={
            "activation": "softplus",
            "fusion": "dempster",
            "loss": "digamma",
            "consistency": "entropy",
            "consistency_weight": 0.0,
            "view_loss_weight": 1.0,
            "kl_weight": 1.0,
            "average_opinions": False,
        },
        training=_PUBLISHED_TRAINING,
        search={"learning_rates": _LEARNING_RATES, "consistency_weights": (0.0,)},
    ),
    "ecml": Preset(
        loss={
            "activation": "softplus",
            "fusion": "mean",
            "loss": "digamma",
            "consistency": "conflict",
            "consistency_weight": 1.0,
            "view_loss_weight": 1.0,
            "kl_weight": 1.0,
            "average_opinions": True,
        },
        training=_PUBLISHED_TRAINING,
        search={"learning_rates": _LEARNING_RATES, "consistency_weights": (1.0,)},
    ),
}


def preset(name: str) -> Preset:
    if name not in _PRESETS:
        raise ValueError(f"The preset must be one of {tuple(_PRESETS)}, got {name!r}.")
    return _PRESETS[name]
