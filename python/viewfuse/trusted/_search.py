"""TrustedClassifierCV."""

import warnings
from collections.abc import Callable, Sequence
from copy import copy
from itertools import islice, product
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import FitFailedWarning

from .._data.folds import make_folds
from .._data.names import Selector, ViewSelectors
from .._data.views import take_rows
from .._evidential.options import Activation, Consistency, Fusion, Loss
from .._evidential.presets import preset
from ._base import NOT_NEGATIVE, POSITIVE, BaseTrusted
from ._device import Device
from ._one_class import OneClassPerRow
from ._planning import Candidate, Fitted
from ._samples import Samples

_SEARCHED = ("learning_rate", "consistency_weight")


class TrustedClassifierCV(OneClassPerRow):
    """A `TrustedClassifier` whose learning rate and consistency weight come from cross-validation.

    Each candidate is fitted on each fold as `TrustedClassifier` would be, so the scores are those
    of `GridSearchCV`, up to rounding. The fits share the CPU's threads, or train as stacks on a
    GPU. The best candidate is then fitted on all rows.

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

    learning_rates: Sequence[float]
    consistency_weights: Sequence[float]
    cv: Any
    scoring: str | Callable | None

    _parameter_constraints: ClassVar[dict[str, list]] = BaseTrusted._parameter_constraints | {
        "learning_rates": ["array-like"],
        "consistency_weights": ["array-like"],
        "cv": ["cv_object"],
        "scoring": [str, callable, None],
    }

    def __init__(
        self,
        view_sizes: Sequence[int] | None = None,
        *,
        views: ViewSelectors = None,
        categorical: Selector | None = "auto",
        text: Selector | None = None,
        learning_rates: Sequence[float] = (1e-3, 2e-3, 5e-3, 1e-2),
        consistency_weights: Sequence[float] = (0.1,),
        cv: Any = 5,
        scoring: str | Callable | None = None,
        calibration: str | None = "cv",
        hidden_layer_sizes: Sequence[int] = (256,),
        layer_norm: bool = True,
        dropout: float = 0.3,
        scaling: str | None = "capped",
        compact_wide_views: bool = True,
        joined_view: bool = True,
        discount: bool = True,
        agreement: bool = True,
        activation: Activation = "exp",
        fusion: Fusion = "sum",
        loss: Loss = "log",
        consistency: Consistency = "entropy",
        view_loss_weight: float = 1.0,
        kl_weight: float = 0.0,
        kl_warmup_epochs: int = 0,
        average_opinions: bool = False,
        learning_rate_schedule: str = "cosine",
        weight_decay: float | str = "auto",
        batch_size: int = 128,
        max_epochs: int | None = None,
        class_weight: dict | str | None = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        verbose: bool = False,
        n_jobs: int | None = None,
        device: Device = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self._store_parameters(locals())

    @classmethod
    def from_preset(cls, name: str, **overrides: Any) -> Self:
        """The method of "tmdl-oa", "tmc" or "ecml", with TMDL-OA's search of the learning rate."""
        recipe = preset(name)
        fixed = {k: v for k, v in (recipe.loss | recipe.training).items() if k not in _SEARCHED}
        return cls(**fixed | recipe.search | overrides)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Search, then fit the best candidate on all of X. The folds keep `groups` whole."""
        from sklearn.metrics import check_scoring

        with self._fitting():
            candidates = self._candidates()
            samples = self._read_training_data(X, y, sample_weight, groups)
            labels = self.classes_[samples.target]
            folds = make_folds(self.cv, labels, groups, samples.views.matrices[0])
            scorer, seed = check_scoring(self, self.scoring), self._draw_seed()
            # A fold's candidates share its scaling, discounts and first weights.
            plans = [self._plan(samples[fold.train], None, seed) for fold in folds]
            pairs = list(product(range(len(candidates)), range(len(folds))))
            jobs = [plans[fold].jobs(Candidate(**candidates[index])) for index, fold in pairs]
            trained = iter(self._train([job for own in jobs for job in own]))
            scores = np.full((len(candidates), len(folds)), np.nan)
            for (index, fold), own in zip(pairs, jobs, strict=True):
                progress = list(islice(trained, len(own)))
                if not any(each.diverged for each in progress):
                    fitted, test = (
                        plans[fold].finish(progress, is_final=False),
                        samples[folds[fold].test],
                    )
                    scores[index, fold] = self._score(
                        fitted, scorer, X, test, sample_weight is not None
                    )
            _check_scores(candidates, scores)
            self._record_search(candidates, scores)
            self._run(self._plan(samples, None, seed), Candidate(**self.best_params_))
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

    def _score(
        self, fitted: Fitted, scorer: Callable, X: Any, test: Samples, weighted: bool
    ) -> float:
        estimator = copy(self)
        estimator._adopt(fitted)
        weights = {"sample_weight": test.weight} if weighted else {}
        return scorer(estimator, take_rows(X, test.rows), self.classes_[test.target], **weights)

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
