"""TrustedClassifierCV."""

import warnings
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import FitFailedWarning

from .._data.copies import merge_groups
from .._data.folds import make_folds
from .._data.views import take_rows
from .._evidential.presets import preset
from .._members.descent import Diverged
from .._members.settings import Candidate
from ._base import OneClassPerRow
from ._fit import fit_models
from ._parameters import CONSTRAINTS, NOT_NEGATIVE, POSITIVE

_SEARCHED = ("learning_rate", "consistency_weight")


@dataclass(kw_only=True, eq=False, repr=False)
class TrustedClassifierCV(OneClassPerRow):
    """A `TrustedClassifier` whose learning rate and consistency weight come from cross-validation.

    Each candidate is fitted on each fold as `TrustedClassifier` would be, so the scores are those
    of `GridSearchCV`, up to rounding. A fold's candidates share all work but the networks'. The
    best candidate is then fitted on all rows.

    It has the parameters of `TrustedClassifier` and the attributes of its final fit, as well as
    those below.

    Parameters
    ----------
    learning_rates, consistency_weights : lists of float
        Every pair of the two is a candidate.
    cv : int, splitter or list of (train, test) indices
        As in scikit-learn. An int asks for stratified folds.
    scoring : str or callable, optional
        As in scikit-learn; accuracy by default. It is passed `sample_weight` if `fit` is.

    Attributes
    ----------
    best_params_ : dict
        "learning_rate" and "consistency_weight". Of equal candidates, the first wins.
    best_score_ : float
    cv_results_ : dict with one entry per candidate
        "params", "param_learning_rate", "param_consistency_weight", "split<i>_test_score",
        "mean_test_score", "std_test_score" and "rank_test_score". A fit that diverged scores NaN.
    """

    learning_rates: Sequence[float] = (1e-3, 2e-3, 5e-3, 1e-2)
    consistency_weights: Sequence[float] = (0.1,)
    cv: Any = 5
    scoring: str | Callable | None = None

    _parameter_constraints: ClassVar[dict[str, list]] = CONSTRAINTS | {
        "learning_rates": ["array-like"],
        "consistency_weights": ["array-like"],
        "cv": ["cv_object"],
        "scoring": [str, callable, None],
    }

    @classmethod
    def from_preset(cls, name: str, **overrides: Any) -> Self:
        """The method of "tmdl-oa", "tmc" or "ecml", with TMDL-OA's search of the learning rate."""
        recipe = preset(name)
        fixed = {k: v for k, v in (recipe.loss | recipe.training).items() if k not in _SEARCHED}
        return cls(**fixed | recipe.search | overrides)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Search, and fit the best candidate on all of X. Folds keep groups and copies whole."""
        from sklearn.metrics import check_scoring

        with self._fitting():
            grid = self._candidates()
            candidates = [Candidate(**own) for own in grid]
            samples, copies, settings = self._read_training_data(X, y, sample_weight, groups)
            labels, together = self._target.as_y(samples.codes), None
            if settings.fold_seed is not None:
                together = merge_groups(samples.groups, copies)
            elif copies.max() + 1 < len(copies) and isinstance(self.cv, int):
                together = copies
            folds = make_folds(self.cv, labels, together, samples.views.matrices[0])
            scorer, scores = (
                check_scoring(self, self.scoring),
                np.full((len(grid), len(folds)), np.nan),
            )
            for split, (train, test) in enumerate(folds):
                training, validation, _ = self._prepare(samples[train], None, copies, settings)
                weights = {} if sample_weight is None else {"sample_weight": samples.weight[test]}
                for index, fitted in enumerate(
                    fit_models(training, validation, settings, candidates)
                ):
                    if not isinstance(fitted, Diverged):
                        estimator = copy(self)._adopt(fitted)
                        scores[index, split] = scorer(
                            estimator, take_rows(X, test), labels[test], **weights
                        )
            _check_scores(grid, scores)
            self._record_search(grid, scores)
            self._run(X, samples, None, copies, settings, candidates[self.best_index_])
        return self

    def _candidates(self) -> list[dict[str, float]]:
        for name, allowed in [("learning_rates", POSITIVE), ("consistency_weights", NOT_NEGATIVE)]:
            values = getattr(self, name)
            if (
                np.ndim(values) != 1
                or not len(values)
                or not all(map(allowed.is_satisfied_by, values))
            ):
                raise ValueError(f"{name} must be a list, each item {allowed}, got {values!r}.")
        # GridSearchCV's order, which settles ties.
        return [
            {"consistency_weight": float(weight), "learning_rate": float(rate)}
            for weight, rate in product(self.consistency_weights, self.learning_rates)
        ]

    def _fitted_state(self) -> dict[str, Any]:
        state, results = super()._fitted_state(), self.cv_results_
        return state | {"candidates": results["params"], "split_scores": self._split_scores()}

    def _restore_fitted_state(self, state: dict[str, Any]) -> None:
        super()._restore_fitted_state(state)
        self._record_search(state["candidates"], state["split_scores"])


def _check_scores(candidates: list[dict[str, float]], scores: np.ndarray) -> None:
    failed = [c for c, row in zip(candidates, scores, strict=True) if np.isnan(row).any()]
    if len(failed) == len(candidates):
        raise ValueError(
            "Every candidate diverged or scored NaN in some fold. "
            "Lower learning_rates, or check that scoring suits each fold."
        )
    if failed:
        message = f"These candidates diverged or scored NaN in some fold, and rank last: {failed}."
        warnings.warn(message, FitFailedWarning, stacklevel=3)
