"""Which rows are held out. Unlike scikit-learn's splitters, these take classes of a single row."""

import numpy as np

from ._samples import Samples

N_FOLDS = 5
# Folds stop being added once they hold this many rows, rows per class and groups. A row with many
# labels tells more.
_ENOUGH_ROWS, _ENOUGH_PER_CLASS, _ENOUGH_GROUPS = 4000, 50, 30
# A larger set is cut into more parts, so that one held-out part stays about this size.
_LARGEST_FOLD = 20_000


def held_out_folds(samples: Samples, seed: int) -> list[np.ndarray]:
    """Up to five (N,) masks of rows, each of whole groups and with its share of every class."""
    place, n_groups = _order_groups(samples, seed)
    if n_groups < 2:
        what = "one sample" if len(samples) == 1 else "one group"
        raise ValueError(f"Calibration holds some rows out, which it cannot do with only {what}.")
    enough_rows = max(
        int(_ENOUGH_ROWS / samples.n_labels**0.5), _ENOUGH_PER_CLASS * samples.n_classes
    )
    n_parts = min(n_groups, max(N_FOLDS, len(samples) // max(_LARGEST_FOLD, enough_rows)))
    part, n_folds = place % n_parts, min(n_parts, N_FOLDS)
    for count in range(1, n_folds):
        if (part < count).sum() >= enough_rows and n_groups * count / n_parts >= _ENOUGH_GROUPS:
            n_folds = count
            break
    return [part == fold for fold in range(n_folds)]


def hold_out(samples: Samples, fraction: float, seed: int) -> tuple[Samples, Samples]:
    """Training and validation rows for early stopping. Every class keeps a training row."""
    place, n_groups = _order_groups(samples, seed)
    is_held = np.diff(np.floor(np.arange(n_groups + 1) * fraction)) > 0
    if n_groups < len(samples) and not is_held.any():
        is_held[-1] = True
    first_place = np.full(samples.n_classes, n_groups)
    np.minimum.at(first_place, samples.classes, place)
    is_held[first_place[first_place < n_groups]] = False
    if not is_held.any():
        raise ValueError(
            f"validation_fraction={fraction} holds out none of the {len(samples)} rows. "
            "Raise it, or set early_stopping=False."
        )
    return samples[~is_held[place]], samples[is_held[place]]


def independent_rows(samples: Samples) -> float:
    """About how many independent rows the samples are worth.

    Unequal weights count by Kish's formula. Rows of one group are alike to an unknown degree, so
    the result lies halfway between the rows and the groups, on a log scale.
    """
    by_weight = samples.weight.sum() ** 2 / np.square(samples.weight).sum()
    return float(by_weight * np.sqrt(len(np.unique(samples.groups)) / len(samples)))


def _order_groups(samples: Samples, seed: int) -> tuple[np.ndarray, int]:
    """Each row's group's place in an order that spreads the classes when it is dealt in turn."""
    _, group, sizes = np.unique(samples.groups, return_inverse=True, return_counts=True)
    mean_class = np.bincount(group, samples.classes) / sizes
    order = np.lexsort((np.random.default_rng(seed).random(len(sizes)), mean_class))
    return np.argsort(order)[group], len(sizes)
