"""Which rows are held out. Unlike scikit-learn's splitters, these take classes of a single row.

Neighbouring rows are often alike, as overlapping windows are. So without groups, a fold takes runs
of consecutive rows: the same stretches of the file for every class that is spread through it, and
stretches of its own rows for any other.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.copies import copy_groups
from .._data.views import Views
from .._features.samples import Samples, spread_out

# With fewer rows, five folds' members are averaged, which helps most where it costs least. With
# more, fewer folds are enough, and one set of members is trained on all rows.
ROWS_TO_REFIT = 1000
_GROUPS_FOR_FEWER_FOLDS = 30
_ROWS_FOR_TWO_FOLDS = 20_000  # a row with many labels counts as their number's square root
_RUNS = 6  # if the folds are fewer than five, so that each spans the file
_MOST_SUBJECTS_OF_A_COPY = 2
_FEWEST_TO_SPREAD = 100  # a smaller class needs its exact share in each fold
_FEWEST_HELD_OUT, _HELD_OUT_VALUES = 2000, 2**20


@dataclass(frozen=True, eq=False)
class Folds:
    """Each fold has whole groups, and its share of every class."""

    of_row: np.ndarray  # (N,)
    # The rows that are answered, fold after fold: all, unless their scores would take much memory.
    held_out: np.ndarray

    @classmethod
    def of(cls, samples: Samples, seed: int | None) -> Self:
        """With a seed, the groups are dealt at random. Without one, their order counts."""
        group, stratum = _groups(samples, seed)
        if len(stratum) < 2:
            what = "one sample" if len(samples) == 1 else "one group"
            raise ValueError(
                f"Calibration holds some rows out, which it cannot do with only {what} to train on."
            )
        n_folds = n_runs = 5
        if len(samples) >= ROWS_TO_REFIT and len(stratum) >= _GROUPS_FOR_FEWER_FOLDS:
            is_large = len(samples) * samples.target.n_labels**0.5 >= _ROWS_FOR_TWO_FOLDS
            n_folds, n_runs = 2 if is_large else 3, _RUNS
        of_group = _in_runs(np.arange(len(stratum)) % n_runs, stratum) % n_folds
        if seed is None:
            place = np.argsort(np.argsort(np.unique(group, return_index=True)[1]))
            by_place = place * n_runs // len(place) % n_folds
            of_group = np.where(_is_spread(by_place, stratum, n_folds), by_place, of_group)
            of_group = _with_episodes_whole(of_group, stratum, place, n_runs)
        of_row = of_group[group]
        chosen = spread_out(
            len(samples), max(_FEWEST_HELD_OUT, _HELD_OUT_VALUES / samples.n_outputs)
        )
        return cls(of_row, chosen[np.argsort(of_row[chosen], kind="stable")])

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The positions of each fold's training rows and held-out rows."""
        for fold in np.unique(self.of_row[self.held_out]):
            yield (
                np.flatnonzero(self.of_row != fold),
                self.held_out[self.of_row[self.held_out] == fold],
            )


def hold_out(samples: Samples, fraction: float, seed: int | None) -> tuple[Samples, Samples]:
    """Training and validation rows for early stopping. Every class keeps a training row."""
    group, stratum = _groups(samples, seed)
    is_held = np.diff(np.floor(np.arange(len(stratum) + 1) * fraction)) > 0
    if len(stratum) < len(samples) and not is_held.any():
        is_held[-1] = True
    is_held = _in_runs(is_held, stratum)
    order = np.argsort(group, kind="stable")
    is_held[group[order][np.unique(samples.strata()[order], return_index=True)[1]]] = False
    if not is_held.any():
        raise ValueError(
            f"validation_fraction={fraction} holds out none of the {len(samples)} rows. "
            "Raise it, or set early_stopping=False."
        )
    return samples[~is_held[group]], samples[is_held[group]]


def copies_among(views: Views, groups: np.ndarray | None) -> np.ndarray:
    """(N,) codes from 0, which copies share.

    A row that many subjects have, such as a failed reading, is no copy, and must not join them.
    """
    copies = copy_groups(views)
    if groups is None:
        return copies
    n_subjects = np.bincount(np.unique(np.c_[copies, groups], axis=0)[:, 0])[copies]
    own = np.where(
        n_subjects > _MOST_SUBJECTS_OF_A_COPY, len(copies) + np.arange(len(copies)), copies
    )
    return np.unique(own, return_inverse=True)[1]


def without_copies(samples: Samples, copies: np.ndarray) -> tuple[Samples, np.ndarray]:
    """One row, with their summed weight, for copies that also have the same target.

    `copies` has a code for each sample. Also returns the position that stands for each sample.
    """
    if len(np.unique(copies)) == len(samples):
        return samples, np.arange(len(samples))
    _, first, kind = np.unique(
        np.c_[copies, samples.codes], axis=0, return_index=True, return_inverse=True
    )
    merged = samples[np.sort(first)]
    place = np.argsort(np.argsort(first))[kind.ravel()]
    return replace(merged, weight=np.bincount(place, samples.weight)), place


def independent_rows(samples: Samples) -> float:
    """About how many independent rows the samples are worth.

    Unequal weights count by Kish's formula. Rows of one group are alike to an unknown degree, so
    the result lies halfway between the rows and the groups, on a log scale.
    """
    by_weight = samples.weight.sum() ** 2 / np.square(samples.weight).sum()
    return float(by_weight * np.sqrt(len(np.unique(samples.groups)) / len(samples)))


def one_row_per_group(groups: np.ndarray) -> np.ndarray:
    """Drawn at random. The proofs need independent rows, and those of one subject are alike."""
    order = np.random.default_rng(0).permutation(len(groups))
    return np.sort(order[np.unique(groups[order], return_index=True)[1]])


def _groups(samples: Samples, seed: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Number the groups by their mean stratum. Returns each row's number, and each group's mean."""
    _, first, group, sizes = np.unique(
        samples.groups, return_index=True, return_inverse=True, return_counts=True
    )
    stratum = np.bincount(group, samples.strata()) / sizes
    order = np.lexsort(
        (first if seed is None else np.random.default_rng(seed).random(len(sizes)), stratum)
    )
    return np.argsort(order)[group], stratum[order]


def _in_runs(dealt: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    """Each stratum keeps what was dealt to it, but in order."""
    return dealt[np.lexsort((dealt, stratum))]


def _is_spread(fold: np.ndarray, stratum: np.ndarray, n_folds: int) -> np.ndarray:
    """For each group, whether every fold has at least half of its fair share of the stratum.

    Cutting such a class into runs of its own would misalign the classes: a fold's rows of one
    month would then meet members that had seen that month only with another class.
    """
    _, kind = np.unique(stratum, return_inverse=True)
    counts = np.bincount(kind * n_folds + fold, minlength=(kind.max() + 1) * n_folds).reshape(
        -1, n_folds
    )
    total = counts.sum(axis=1)
    return ((total >= _FEWEST_TO_SPREAD) & (2 * n_folds * counts.min(axis=1) >= total))[kind]


def _with_episodes_whole(
    fold: np.ndarray, stratum: np.ndarray, place: np.ndarray, n_runs: int
) -> np.ndarray:
    """A stretch of one class goes to the fold of its middle, unless it is longer than a run."""
    in_order = np.argsort(place)
    _, kind, sizes = np.unique(stratum[in_order], return_inverse=True, return_counts=True)
    starts = np.flatnonzero(np.diff(kind, prepend=-1))
    lengths = np.diff(starts, append=len(kind))
    is_short = np.repeat(lengths <= 1.5 * sizes[kind[starts]] / n_runs, lengths)
    of_middle = np.repeat(fold[in_order[starts + lengths // 2]], lengths)
    return np.where(is_short, of_middle, fold[in_order])[place]
