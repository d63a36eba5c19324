"""Dropout from a bank of masks.

A fresh random number for every unit is among the dearest parts of a small step on a CPU. Here a
sample draws one number, which picks its masks from a bank that is made once. A step then needs no
generator, so stacked models, lone models and every device see the same masks.
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor
from torch.nn.functional import embedding

from ._job import Job

BANK_SIZE = 512


class Dropout:
    """The masks of M jobs. `draws` are (M, N) integers below BANK_SIZE."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        recipe, networks, table = jobs[0].recipe, jobs[0].model.networks, jobs[0].training.table
        rng = np.random.default_rng(recipe.dropout_seed)

        def uniform(rows: int, columns: int) -> Tensor:
            return table.put(rng.random((rows, columns), dtype=np.float32))

        views = len(networks.first)
        self._shifts = table.put(np.arange(views))[:, None]
        self._units = [
            uniform(BANK_SIZE + views, weight.shape[3]).ge_(recipe.dropout)
            for weight in (networks.later if recipe.dropout else ())
        ]
        # These rates differ from job to job, so the bank holds the numbers, not yet the masks.
        rates = np.stack([job.feature_dropout for job in jobs])[:, None]
        self._feature_rates = table.put(rates.astype(np.float32))
        self._features = uniform(BANK_SIZE, table.width) if rates.any() else None

    def kept_units(self, draws: Tensor) -> list[Tensor]:
        """A new (M, V, N, H) tensor of 0 and 1 for each hidden layer."""
        return [embedding(draws[:, None] + self._shifts, bank) for bank in self._units]

    def thin_features(self, features: Tensor, draws: Tensor) -> Tensor:
        """Drop entries of (M, N, D) features, in place."""
        if self._features is None:
            return features
        rates = self._feature_rates
        return features.mul_(embedding(draws, self._features).ge_(rates).div_(1 - rates))
