"""CISFClassifierCV: a grid search in which the candidates share their set-up."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import check_scoring
from sklearn.model_selection import GroupKFold, ParameterGrid, check_cv
from sklearn.utils import _safe_indexing, indexable

from .._views import Matrix, is_view_list
from ..metrics import _average_precision, _is_rankable
from ._base import BaseCISF
from ._classifier import CISFClassifier
from ._dask import holds_dask
from ._folds import Folds, Split, dealt_splits
from ._model import Model
from ._settings import Settings
from ._solve import solve

_DEFAULT_GRID = {"alpha": [0.001, 0.01, 0.1, 1.0], "gamma": [0.01, 0.05, 0.1, 0.5]}
_DEFAULT_FOLDS = 5

Judge = Callable[[Model, Settings], float]


class CISFClassifierCV(BaseCISF):
    """`CISFClassifier` with its settings chosen by cross-validation, then fitted on all the rows.

    It gives the results of `GridSearchCV` on the same splits, sooner. Each fold is whitened once
    for all the candidates that differ only in the objective, and with a linear kernel the folds
    are merged from one pass over the rows.

    Parameters
    ----------
    view_sizes : sequence of int, optional
    param_grid : dict or list of dicts, optional
        Values to try for any keyword of `CISFClassifier`; they replace those given here. By
        default alpha is 0.001, 0.01, 0.1 or 1, and gamma is 0.01, 0.05, 0.1 or 0.5.
    cv : int, splitter or iterable of (train, test), optional
        As in scikit-learn. By default five folds, stratified by class or by set of labels, or
        `GroupKFold` if `fit` is given groups.
    scoring : str or callable, optional
        As in scikit-learn. By default `viewfuse.metrics.ranking_average_precision` for a label
        matrix, and accuracy for classes.
    **others
        As in `CISFClassifier`.

    Attributes
    ----------
    best_params_ : dict
    best_score_ : float
    best_index_ : int
    cv_results_ : dict
        The keys of `GridSearchCV` without its times, and "converged": whether a candidate did so
        on every fold. Only the final fit gives a `ConvergenceWarning`.
    **others
        As in `CISFClassifier`.
    """

    def __init__(
        self,
        view_sizes: Sequence[int] | None = None,
        *,
        param_grid: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        cv: Any = None,
        scoring: str | Callable[..., float] | None = None,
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
        kernel: str = "linear",
        n_components: int = 1024,
        solver: str = "bcd",
        form: str = "auto",
        max_iter: int = 50,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        self.view_sizes = view_sizes
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring
        self.alpha = alpha
        self.beta = beta
        self.gamma = gamma
        self.eta = eta
        self.kappa = kappa
        self.ridge = ridge
        self.gain = gain
        self.common = common
        self.individual = individual
        self.label_correlation = label_correlation
        self.standardize = standardize
        self.unit_length = unit_length
        self.kernel = kernel
        self.n_components = n_components
        self.solver = solver
        self.form = form
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Search, then fit the best candidate on all the rows.

        Parameters
        ----------
        X, y
            As in `CISFClassifier.fit`, but in memory.
        groups : (n_samples,), optional
            For a splitter that keeps groups of rows together.
        """
        if holds_dask(X):
            raise ValueError("A search needs its rows in memory: compute() them, or a sample.")
        grid, candidates = self._candidates()
        with self._unchanged_on_error():
            views, labels, _ = self._read_rows(X, y, candidates[0], reset=True)
            y = np.asarray(labels, dtype=int) if self._multilabel else np.ravel(np.asarray(y))
            splits = self._splits(views[0], y, labels, groups)
            folds = Folds(views, labels, splits)
            judge = partial(self._judge, X, views, y)
            self._record(grid, *_evaluate(candidates, folds, splits, judge))
            best = candidates[self.best_index_]
            self._solve(folds.whole_problem(best), best)
        return self

    def _candidates(self) -> tuple[list[dict[str, Any]], list[Settings]]:
        base = Settings.of(self)
        grid = list(ParameterGrid(_DEFAULT_GRID if self.param_grid is None else self.param_grid))
        if not grid:
            raise ValueError("param_grid holds no candidates.")
        if unknown := sorted({name for params in grid for name in params} - set(vars(base))):
            raise ValueError(f"param_grid names {unknown}, but can only vary {list(vars(base))}.")
        return grid, [replace(base, **params) for params in grid]

    def _splits(self, rows: Any, y: np.ndarray, labels: np.ndarray, groups: Any) -> list[Split]:
        if self.cv is None and groups is None:
            splits = dealt_splits(labels, _DEFAULT_FOLDS)
        else:
            cv = GroupKFold(_DEFAULT_FOLDS) if self.cv is None else self.cv
            numbers = np.arange(len(y))  # so that masks and negative indices become row numbers
            given = check_cv(cv, y, classifier=True).split(rows, y, groups)
            splits = [(numbers[train], numbers[test]) for train, test in given]
        if not splits or any(len(train) < 2 or len(test) < 1 for train, test in splits):
            raise ValueError(
                "cv must give splits with at least 2 training rows and 1 test row. "
                f"It did not for n_samples={len(y)}."
            )
        return splits

    def _judge(self, X: Any, views: list[Matrix], y: np.ndarray, test: np.ndarray) -> Judge:
        """A function that scores a candidate on the rows `test`."""
        if self.scoring is None and self._multilabel:
            # Checking these rows again for each candidate would cost as much as a small solve.
            ranked = test[_is_rankable(y[test])]
            rows, truth = [view[ranked] for view in views], y[ranked].astype(bool)
            return lambda model, _: _average_precision(truth, model.scores(rows) - 0.5)
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(f"scoring must be one name or one callable, got {self.scoring!r}.")
        scorer, X_test = check_scoring(self, self.scoring), _take_rows(X, test)
        return lambda model, settings: scorer(self._wrap(model, settings), X_test, y[test])

    def _wrap(self, model: Model, settings: Settings) -> CISFClassifier:
        """A fitted classifier for a scorer to question."""
        fitted = CISFClassifier(self.view_sizes, **vars(settings))
        shared = ("classes_", "_multilabel", "view_sizes_", "n_features_in_", "feature_names_in_")
        for name in set(shared) & set(vars(self)):
            setattr(fitted, name, getattr(self, name))
        fitted._model, fitted._moments, fitted._unit_length = model, None, model.unit_length
        return fitted

    def _record(
        self, grid: list[dict[str, Any]], scores: np.ndarray, converged: np.ndarray
    ) -> None:
        means = scores.mean(axis=1)
        if np.isnan(means).all():
            raise ValueError("Every candidate scored NaN on some fold. Change scoring or cv.")
        self.best_index_ = int(np.nanargmax(means))
        self.best_params_, self.best_score_ = grid[self.best_index_], float(np.nanmax(means))
        self.cv_results_: dict[str, Any] = {
            "params": grid,
            **{
                f"param_{name}": np.array([params.get(name) for params in grid], dtype=object)
                for name in sorted({name for params in grid for name in params})
            },
            **{f"split{k}_test_score": column for k, column in enumerate(scores.T)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": rankdata(np.where(np.isnan(means), np.inf, -means), method="min"),
            "converged": converged,
        }

    def _fitted_state(self) -> dict[str, Any]:
        state, results = super()._fitted_state(), self.cv_results_
        columns = [column for key, column in results.items() if key.startswith("split")]
        return state | {
            "candidates": [
                {name: np.asarray(value).item() for name, value in params.items()}
                for params in results["params"]
            ],
            "test_scores": np.column_stack(columns),
            "converged": results["converged"],
        }

    def _restore_fitted_state(self, state: dict[str, Any]) -> None:
        super()._restore_fitted_state(state)
        self._record(state["candidates"], state["test_scores"], state["converged"])


def _evaluate(
    candidates: list[Settings],
    folds: Folds,
    splits: list[Split],
    judge_on: Callable[[np.ndarray], Judge],
) -> tuple[np.ndarray, np.ndarray]:
    """The scores, (n_candidates, n_splits), and whether each candidate always converged."""
    scores = np.empty((len(candidates), len(splits)))
    converged = np.ones(len(candidates), dtype=bool)
    sharing = defaultdict(list)
    for index, settings in enumerate(candidates):
        sharing[settings.set_up].append(index)
    for group in sharing.values():
        for k, problem in enumerate(folds.problems(candidates[group[0]], len(group))):
            judge = judge_on(splits[k][1])
            for index in group:
                model = solve(problem, candidates[index])
                scores[index, k] = judge(model, candidates[index])
                converged[index] &= model.converged
    return scores, converged


def _take_rows(X: Any, rows: np.ndarray) -> Any:
    """In the form that the caller used, which a scorer may expect."""
    if is_view_list(X):
        return [_take_rows(view, rows) for view in X]
    return _safe_indexing(indexable(X)[0], rows)
