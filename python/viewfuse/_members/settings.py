"""The estimators' parameters that concern the networks. `TrustedClassifier` documents them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._evidential.options import Activation, Consistency, Fusion, Loss


@dataclass(kw_only=True, eq=False, repr=False)
class NetworkParameters:
    hidden_layer_sizes: Sequence[int] | str = "auto"
    layer_norm: bool = True
    dropout: float = 0.3
    compact_wide_views: bool = True
    joined_view: bool = True
    weight_decay: float | str = "auto"
    batch_size: int | str = "auto"
    max_epochs: int | None = None
    early_stopping: bool = False
    n_iter_no_change: int = 10
    verbose: bool = False
    n_jobs: int | None = None
    device: Any = "cpu"  # or "auto", "cuda", "cuda:N" or a torch.device


@dataclass(kw_only=True, eq=False, repr=False)
class LossParameters:
    activation: Activation = "exp"
    fusion: Fusion = "sum"
    loss: Loss = "log"
    consistency: Consistency = "entropy"
    view_loss_weight: float = 1.0
    kl_weight: float = 0.0
    kl_warmup_epochs: int = 0
    average_opinions: bool = False
    learning_rate_schedule: str = "cosine"


@dataclass(kw_only=True, eq=False, repr=False)
class Candidate:
    """The parameters that a search varies."""

    learning_rate: float = 5e-3
    consistency_weight: float = 0.1


@dataclass(kw_only=True, eq=False)
class NetworkSettings(NetworkParameters, LossParameters):
    """A copy of the parameters for one fit, with what follows from the estimator's others."""

    seed: int = 0
    is_calibrated: bool = False
    allows_bfloat16: bool = False  # its 8 bits suit only features that are centred and bounded
    is_light: bool = False  # halves the "auto" units and batches
    least_feature_dropout: float = 0.0
    auto_decay_factor: float = 1.0
