"""Less weight for a view that lies far from the training data, and none for one that is stuck.

A fault, such as a wrong unit or noise, moves many of a view's columns at once. One extreme column,
a rare category or a blank is information.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from .. import _core
from .._data.views import Matrix, Views
from .._evidential import cpp
from .._features.samples import Samples, for_engine, spread_out
from .._features.scaling import Scaler, column_means, fit_scaler, nonzero_share
from .folds import Folds

RANK = 32
_SPARSE_RANK = 8  # a sparse view's axes would otherwise outweigh its network
_RIDGE = 0.02  # of the mean variance, added to every direction's
FEWEST_ROWS = 10  # fewer cannot tell near from far
_SAMPLE_ROWS, _SAMPLE_VALUES = (256, 2048), 2**22
# With fewer groups, new rows often leave the training range, so each fold needs its own scaler.
_GROUPS_TO_SHARE_A_SCALER = 500
# The share of held-out rows that have any view beyond its radius, before that is widened. Fewer
# independent rows place it less surely, and widen it more.
_FALSE_ALARMS = 0.02
_MARGIN, _MARGIN_OF_ONE_GROUP, _MOST_ADDED = 1.2, 25, 0.5
_MOST_BEYOND_USUAL = 2.5  # keeps a few faulty training rows from setting the radius
_LEAST_RADIUS = 1.0
_FEWEST_COLUMNS_TO_STICK = 3  # fewer are often all zero, or all average, by chance
_SELDOM = 0.004


@dataclass(frozen=True, eq=False)
class ViewCheck:
    """One view's familiarity, max(1, d / radius) ** -steepness.

    d is a squared Mahalanobis distance. Its covariance is a few principal axes plus one variance
    for all other directions, so the cost is linear in the view's width:

        d = precision * |x|^2 - |x @ axes|^2,   x = features - centre

    The radius is that of the class which the view names, so that a rare class far from the bulk of
    the data is not taken for noise.
    """

    centre: np.ndarray  # (width,)
    axes: np.ndarray  # (width, rank)
    precision: float
    radii: np.ndarray  # (K,)
    steepness: float = 2.0
    # A view with a smaller distance or fewer live cells is stuck. A cell is live if it is blank or
    # not 0, unless all cells have one value.
    least_distance: float = 0.0
    least_live_cells: float = 0.0
    least_familiarity: float = 1.0  # a view with less is reported as far
    # d leaves out the blank cells and the worst column. False in files of versions 1 and 2.
    is_robust: bool = True
    # Rank scores move the raw training mean away from the centre, to these (width,) features. A
    # view as near to them is stuck too: a dead sensor is often filled in with its mean.
    idle: np.ndarray | None = None

    @classmethod
    def none(cls, width: int, n_classes: int) -> Self:
        zeros = np.zeros(width, np.float32)
        return cls(zeros, zeros[:, None], 0.0, np.ones(n_classes, np.float32))

    def without_effect(self) -> Self:
        return replace(self, steepness=0.0, least_distance=0.0, least_live_cells=0.0)

    def to_engine(self) -> _core.Check:
        return _core.Check(
            centre=self.centre,
            axes=self.axes,
            radii=self.radii,
            precision=self.precision,
            steepness=self.steepness,
            least_distance=self.least_distance,
            least_live_cells=self.least_live_cells,
            is_robust=self.is_robust,
            idle=self.idle,
        )

    def familiarity(self, distance: np.ndarray, named_class: np.ndarray) -> np.ndarray:
        return (distance / self.radii[named_class]).clip(min=1) ** -self.steepness


class Measures(NamedTuple):
    """Of some rows, by the engine."""

    distance: np.ndarray
    coordinates: np.ndarray  # (N, rank): x @ axes
    live_cells: np.ndarray


class Placed(NamedTuple):
    """Where one set of axes puts the rows that it was fitted on, and those that it was not."""

    fitted: np.ndarray  # positions among the samples
    fitted_at: Measures
    held_out: np.ndarray
    held_out_at: Measures


def fit_check(
    samples: Samples, folds: Folds, view: int, scaler: Scaler, scaling: str | None
) -> tuple[ViewCheck, list[Placed]]:
    """Also returns what each fold's axes measured, and last the check's own. Perhaps nothing.

    Held-out rows set every limit: a wide view's own training rows lie far closer than new ones.
    """
    matrix, has_view = samples.views.matrices[view], samples.present[:, view]
    none = ViewCheck.none(matrix.shape[1], samples.target.n_classes)
    if has_view.sum() < FEWEST_ROWS or not scaler.factor.any():
        return none, []
    most_rows = np.clip(_SAMPLE_VALUES / max(scaler.entries_per_row(matrix), 1), *_SAMPLE_ROWS)
    shares_scaler = len(np.unique(samples.groups[has_view])) >= _GROUPS_TO_SHARE_A_SCALER
    raw, n_rows = for_engine(Views([matrix])), int(min(0.8 * has_view.sum(), most_rows))
    # One number for all folds, or their distances would not compare with the final ones. Axes that
    # span the training rows would show who took part.
    rank = min(
        _SPARSE_RANK if scaler.is_sparse else RANK, n_rows // (8 if matrix.shape[1] > n_rows else 4)
    )

    def place(
        fitted: np.ndarray, held_out: np.ndarray, has_scaler: bool
    ) -> tuple[ViewCheck, Placed]:
        fitted, held_out = fitted[has_view[fitted]], held_out[has_view[held_out]]
        fitted = fitted[spread_out(len(fitted), most_rows)]
        rows = samples.rows[fitted]
        own = scaler if has_scaler else fit_scaler(matrix, rows, scaling, scaler.is_sparse)
        check = _fit_axes(own.transform(matrix, rows, for_checks=True), rank, none)
        both = samples.rows[np.r_[fitted, held_out]]
        found = check.to_engine().measure(own.to_engine(), raw, both, cpp.INSTRUCTION_SET)
        first, second = zip(*(np.split(values, [len(fitted)]) for values in found), strict=True)
        return check, Placed(fitted, Measures(*first), held_out, Measures(*second))

    usable = [fold for fold in folds if has_view[fold[0]].sum() >= FEWEST_ROWS // 2]
    placed = [place(*fold, shares_scaler)[1] for fold in usable]
    if not any(len(own.held_out) for own in placed):
        return none, []
    check, own = place(np.arange(len(samples)), folds.held_out[:0], True)
    held_out = samples[np.concatenate([fold.held_out for fold in placed])]
    distance = np.concatenate([fold.held_out_at.distance for fold in placed])
    check = replace(check, radii=_radii(distance, held_out))
    if np.count_nonzero(scaler.factor) >= _FEWEST_COLUMNS_TO_STICK:
        live = np.concatenate([fold.held_out_at.live_cells for fold in placed])
        # Where many cells are zero, a row with more is just a short text or a thin sample.
        nonzero, strata = nonzero_share(matrix, samples.rows[own.fitted]), held_out.strata()
        low = _low_end(live, strata)
        fewest = low - 2 * (np.median(live) - low) - max(2, 0.15 * low) if nonzero > 0.9 else 0
        check = replace(check, least_live_cells=float(max(fewest, min(low, 1))))
        n_graded = np.count_nonzero(scaler.factor * (scaler.ranks.is_graded if scaler.ranks else 1))
        if nonzero > 0.5 and n_graded >= _FEWEST_COLUMNS_TO_STICK:
            check = replace(check, least_distance=max(0.1 * _low_end(distance, strata), 0.0))
        if check.least_distance and scaler.ranks:
            mean = column_means(matrix, samples.rows[has_view])[None]
            check = replace(check, idle=scaler.transform(mean, np.zeros(1), for_checks=True)[0])
    return check, [*placed, own]


def _radii(distance: np.ndarray, rows: Samples) -> np.ndarray:
    """A class with over a quarter of its rows beyond the common radius gets its own."""
    margin = _MARGIN + min(_MARGIN_OF_ONE_GROUP / len(np.unique(rows.groups)), _MOST_ADDED)

    def radius(own: np.ndarray) -> float:
        usual, high = np.quantile(
            own, [0.95, 1 - _FALSE_ALARMS / rows.present.shape[1]], method="lower"
        )
        return max(margin * min(high, _MOST_BEYOND_USUAL * usual), _LEAST_RADIUS)

    n_classes, classes = rows.target.n_classes, rows.codes[:, 0]
    radii = np.full(n_classes, radius(distance), np.float32)
    if rows.target.is_exclusive:
        beyond = np.bincount(classes, distance > radii[0] / margin, n_classes)
        for k in np.flatnonzero(beyond > np.bincount(classes, minlength=n_classes) / 4):
            radii[k] = max(radii[k], radius(distance[classes == k]))
    return radii


def _low_end(values: np.ndarray, classes: np.ndarray) -> float:
    """A value that hardly any row is under, and no class typically is."""
    order = np.lexsort((values, classes))
    _, starts, counts = np.unique(classes[order], return_index=True, return_counts=True)
    medians = values[order][starts + (counts - 1) // 2]
    return float(min(np.quantile(values, _SELDOM, method="lower"), medians.min()))


def _fit_axes(features: Matrix, rank: int, none: ViewCheck) -> ViewCheck:
    """The inverse covariance is precision * I - axes @ axes.T."""
    n_rows, width = features.shape
    if sparse.issparse(features):  # which is never centred
        centre = features.mean(axis=0).astype(np.float32)
        variances = (features * features).mean(axis=0) - centre**2
        shift = centre
    else:
        is_blank = np.isnan(features)
        features[is_blank] = 0
        centre = features.sum(axis=0, dtype=np.float64) / (n_rows - is_blank.sum(axis=0)).clip(
            min=1
        )
        features -= (centre := centre.astype(np.float32))
        features[is_blank] = 0
        variances = np.einsum("ij,ij->j", features, features) / n_rows
        shift = np.zeros_like(centre)
    total, n_varying = float(variances.sum(dtype=np.float64)), int(np.count_nonzero(variances > 0))
    if not total > 1e-30:
        return replace(none, centre=centre, precision=1.0)
    rank = max(1, min(rank, n_varying, n_rows // 2))
    basis = np.random.default_rng(0).standard_normal((width, rank), dtype=np.float32)
    for _ in range(2):  # subspace iteration. The scores have a mean of 0, so no centring is needed
        basis = np.linalg.qr(features.T @ (features @ basis - shift @ basis)).Q
    scores = (features @ basis - shift @ basis).astype(np.float64)
    along, rotation = np.linalg.eigh(scores.T @ scores / n_rows)
    ridge = _RIDGE * total / n_varying
    precision = 1 / (max(total - along.sum(), 0) / max(1, n_varying - rank) + ridge)
    lengths = np.sqrt((precision - 1 / (along + ridge)).clip(min=0))
    axes = basis @ (rotation * lengths).astype(np.float32)
    return replace(none, centre=centre, axes=axes, precision=float(precision))
