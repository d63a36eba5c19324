"""The rows and features on which each set of members is fitted."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._common.progress import counter
from .._features.panel import N_HALVES, Panel, restricted
from .._features.samples import Samples
from .._features.splits import Features, Split
from .._fusion.folds import Folds
from ._parameters import Settings


@dataclass(frozen=True, eq=False)
class Splits:
    by_fold: list[Split]
    whole: Split  # of all rows, with the views of the final model
    kept_views: np.ndarray  # their numbers: all, unless a panel has no column of some
    input_columns: np.ndarray  # for each of their encoded columns
    panel: Panel | None

    @classmethod
    def of(
        cls, samples: Samples, validation: Samples | None, folds: Folds | None, settings: Settings
    ) -> Self:
        networks, inputs = settings.networks, settings.input_columns
        features = Features.fit(
            samples, settings.scalings, networks.compact_wide_views, networks.n_jobs
        )
        by_fold = [Split(features, samples[a], samples[b], validation) for a, b in folds or ()]
        whole = Split(features, samples, None, validation)
        if (size := settings.panel_size) is None:
            return cls(by_fold, whole, np.arange(len(features.scalers)), inputs, None)

        # Each fold selects its own panel, or its held-out rows would have had a part in the choice.
        with counter(N_HALVES * (len(by_fold) + 1), "half-sample", networks.verbose) as count:
            *panels, panel = (
                Panel.select(features, split.training, inputs, size, networks.seed, count)
                for split in [*by_fold, whole]
            )
        by_fold = [
            _on_panel(*pair, samples, settings)[0] for pair in zip(by_fold, panels, strict=True)
        ]
        whole, kept_views = _on_panel(whole, panel, samples, settings)
        return cls(by_fold, whole, kept_views, inputs[np.isin(inputs, panel.positions)], panel)


def _on_panel(
    split: Split, panel: Panel, samples: Samples, settings: Settings
) -> tuple[Split, np.ndarray]:
    """And the views that are left. A fold keeps all, so that every fold has the same members."""
    columns = panel.columns_by_view(settings.input_columns, samples.views.widths)
    is_fold = split.held_out is not None
    kept_views = np.flatnonzero([len(own) or is_fold for own in columns])
    views, validation = restricted(samples.views, columns, is_fold), split.validation
    scalings = [settings.scalings[view] for view in kept_views]
    narrowed = Split(
        Features.fit(samples.on(views), scalings, settings.networks.compact_wide_views, 1),
        split.training.on(views),
        split.held_out and split.held_out.on(views),
        validation and validation.on(restricted(validation.views, columns, is_fold)),
    )
    return narrowed, kept_views
