"""CISFClassifierCV: a grid search in which the candidates share their set-up."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._common.checks import require_array
from .._data.folds import Fold, make_folds
from .._data.names import Selector, ViewSelectors
from .._data.views import take_rows
from .._scores import average_precision, is_rankable, unknown_last
from ._base import BaseCISF
from ._dask import holds_dask
from ._model import Model
from ._problem import Problem
from ._rows import TrainingRows
from ._settings import Settings
from ._solve import solve

_DEFAULT_GRID = {"alpha": [0.001, 0.01, 0.1, 1.0], "gamma": [0.01, 0.05, 0.1, 0.5]}
_DEFAULT_FOLDS = 5

Judge = Callable[[Model, Settings], float]


class CISFClassifierCV(BaseCISF):
    """`CISFClassifier` with its settings chosen by cross-validation, then fitted on all the rows.

    It gives the results of `GridSearchCV` on the same splits, sooner. Each fold is prepared once
    for all the candidates that differ only in the objective and its weights.

    It has the parameters and attributes of `CISFClassifier`, as well as those below.

    Parameters
    ----------
    param_grid : dict or list of dicts, optional
        Values to try for any keyword of `CISFClassifier`; they replace those given here. By
        default alpha is 0.001, 0.01, 0.1 or 1, and gamma is 0.01, 0.05, 0.1 or 0.5.
    cv : int, splitter or iterable of (train, test), optional
        As in scikit-learn. By default five folds, stratified by class or by set of labels.
        With groups or a `group_column`, a number of folds keeps each group whole.
    scoring : str or callable, optional
        As in scikit-learn. By default `viewfuse.metrics.ranking_average_precision` for a label
        matrix, and accuracy for classes. It is passed `sample_weight` if `fit` is. With unknown
        labels it must accept NaN in y, as the functions of `viewfuse.metrics` do.

    Attributes
    ----------
    best_params_ : dict
    best_score_ : float
    best_index_, n_splits_ : int
    cv_results_ : dict
        The keys of `GridSearchCV` without its times, and "converged": whether a candidate did so
        on every fold. Only the final fit gives a `ConvergenceWarning`.
    """

    def __init__(
        self,
        view_sizes: Sequence[int] | None = None,
        *,
        views: ViewSelectors = None,
        categorical: Selector | None = "auto",
        text: Selector | None = None,
        group_column: Selector | None = None,
        absent_columns: str = "error",
        param_grid: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        cv: Any = None,
        scoring: str | Callable[..., float] | None = None,
        objective: str = "joint",
        alpha: float = 0.1,
        beta: float | str = "auto",
        gamma: float = 0.05,
        eta: float = 1.0,
        kappa: float = 0.1,
        ridge: float | str = "auto",
        gain: float | str = "auto",
        common: bool = True,
        individual: bool = True,
        label_correlation: bool = True,
        standardize: bool = True,
        unit_length: bool = False,
        scaling: str | None = None,
        class_weight: dict | str | None = None,
        kernel: str = "linear",
        n_components: int | str = "auto",
        solver: str = "bcd",
        form: str = "auto",
        max_iter: int = 50,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Search, then fit the best candidate on all the rows.

        Parameters
        ----------
        X, y, sample_weight
            As in `CISFClassifier.fit`, but in memory.
        groups : (n_samples,), optional
            The rows of a group, such as a patient's, stay in one fold. A splitter is given them.
        """
        if holds_dask(X):
            raise ValueError("A search needs its rows in memory: compute() them, or a sample.")
        grid, candidates = self._candidates()
        with self._unchanged_on_error():
            given = self._read_rows(X, y, sample_weight, groups=groups)
            rows, is_kept = self._usable(given), given.can_teach()
            self._warn_of_unseen_views(rows)
            splits = self._splits(given, is_kept, self._read_groups(X, groups, given.views))
            results = [
                _evaluate(candidates, rows[train], self._judge(X, rows, is_kept, test))
                for train, test in splits
            ]
            scores, converged = np.transpose(results, (1, 2, 0))
            if np.isnan(scores).any(axis=1).all():
                raise ValueError("Every candidate scored NaN on some fold. Change scoring or cv.")
            self._record_search(grid, scores, converged=converged.all(axis=1))
            best = candidates[self.best_index_]
            self._solve(Problem.from_rows(rows, best), best, rows)
        return self

    def _candidates(self) -> tuple[list[dict[str, Any]], list[Settings]]:
        from sklearn.model_selection import ParameterGrid

        base = Settings.of(self)
        grid = list(ParameterGrid(_DEFAULT_GRID if self.param_grid is None else self.param_grid))
        if not grid:
            raise ValueError("param_grid holds no candidates.")
        if unknown := sorted({name for params in grid for name in params} - set(vars(base))):
            raise ValueError(f"param_grid names {unknown}, but can only vary {list(vars(base))}.")
        return grid, [replace(base, **params) for params in grid]

    def _splits(self, given: TrainingRows, is_kept: np.ndarray, groups: Any) -> list[Fold]:
        """In the numbers of the kept rows. A splitter sees all the rows of X."""
        if self.cv is None and groups is None:
            splits = dealt_splits(given.labels[is_kept], _DEFAULT_FOLDS)
        else:
            # scikit-learn's splitters refuse NaN in y, so an unknown label counts as off.
            y, renumbered = self._target.as_y(given.codes.clip(min=0)), is_kept.cumsum() - 1
            folds = make_folds(self.cv, y, groups, given.views.matrices[0])
            splits = [Fold(*(renumbered[part[is_kept[part]]] for part in fold)) for fold in folds]
        if any(len(train) < 2 or len(test) < 1 for train, test in splits):
            raise ValueError(
                "cv must give splits with at least 2 training rows and 1 test row. "
                f"It did not for n_samples={len(given)}."
            )
        return splits

    def _judge(self, X: Any, rows: TrainingRows, is_kept: np.ndarray, test: np.ndarray) -> Judge:
        """A function that scores a candidate on `test`, which numbers the kept rows."""
        from sklearn.metrics import check_scoring

        if self.scoring is None and not self._target.is_exclusive:
            # Checking these rows again for each candidate would cost as much as a small solve.
            ranked = rows[test[is_rankable(rows.labels[test], rows.known[test])]]
            return lambda model, _: average_precision(
                ranked.labels,
                unknown_last(model.scores(ranked.views) - 0.5, ranked.known),
                ranked.weights,
            )
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(f"scoring must be one name or one callable, got {self.scoring!r}.")
        weights = {} if rows.weights is None else {"sample_weight": rows.weights[test]}
        scorer, X_test = (
            check_scoring(self, self.scoring),
            take_rows(X, np.flatnonzero(is_kept)[test]),
        )
        y_test = self._target.as_y(rows.codes[test])
        return lambda model, settings: scorer(
            self._with(model, settings), X_test, y_test, **weights
        )

    def _with(self, model: Model, settings: Settings) -> Self:
        """One candidate as a fitted estimator, for a scorer to question."""
        fitted = copy(self)
        fitted.__dict__.update(vars(settings))  # a subclass may not list them as its parameters
        fitted._model = model
        return fitted

    def _fitted_state(self) -> dict[str, Any]:
        state, results = super()._fitted_state(), self.cv_results_
        return state | {
            "candidates": [
                {name: np.asarray(value).item() for name, value in params.items()}
                for params in results["params"]
            ],
            "test_scores": self._split_scores(),
            "converged": results["converged"],
        }

    def _restore_fitted_state(self, state: dict[str, Any]) -> None:
        super()._restore_fitted_state(state)
        scores, converged = state["test_scores"], state["converged"]
        require_array(np.nan_to_num(scores), "test_scores", (len(state["candidates"]), None))
        require_array(converged, "converged", (len(scores),), "b")
        self._record_search(state["candidates"], scores, converged=converged)


def dealt_splits(labels: np.ndarray, n_folds: int) -> list[Fold]:
    """Sort the rows by their labels and deal them out in turn.

    This stratifies classes and label sets alike, however rare, and needs no seed.
    """
    fold = np.empty(len(labels), dtype=int)
    fold[np.lexsort(np.packbits(labels, axis=1).T)] = np.arange(len(labels)) % n_folds
    return [Fold(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


def _evaluate(candidates: list[Settings], rows: TrainingRows, judge: Judge) -> np.ndarray:
    """(2, n_candidates): each one's score after a fit on `rows`, and whether it converged."""
    results = np.empty((2, len(candidates)))
    sharing = defaultdict(list)
    for index, settings in enumerate(candidates):
        sharing[settings.set_up].append(index)
    for group in sharing.values():
        problem = Problem.from_rows(rows, candidates[group[0]], len(group))
        for index in group:
            model = solve(problem, candidates[index], rows)
            results[:, index] = judge(model, candidates[index]), model.converged
    return results
