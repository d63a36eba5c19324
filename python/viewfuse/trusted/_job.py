"""A fit that is ready to run, with every setting resolved."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._model import TrustedModel
from ._samples import Samples


@dataclass(frozen=True)
class Recipe:
    """The settings that all models of one stack share."""

    loss: dict[str, Any]  # arguments of ops.trusted_loss, but for the two weights that vary
    kl_weight: float
    kl_warmup_epochs: int
    dropout: float
    cosine_decay: bool
    weight_decay: float
    n_batches: int
    n_epochs: int
    patience: int | None
    dropout_seed: int
    shuffle_seed: int


@dataclass(frozen=True)
class Job:
    """One model to train."""

    model: TrustedModel
    recipe: Recipe
    training: Samples
    validation: Samples | None
    learning_rate: float
    consistency_weight: float
    feature_dropout: np.ndarray  # (D,) rates
