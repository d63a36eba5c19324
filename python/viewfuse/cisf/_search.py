"""CISFClassifierCV: a grid search in which the candidates share their set-up."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from .._data.folds import Fold, make_folds
from .._data.names import Selector, ViewSelectors
from .._data.views import take_rows
from ._base import BaseCISF
from ._classifier import CISFClassifier
from ._dask import holds_dask
from ._folds import Folds, dealt_splits
from ._labels import read_targets
from ._model import Model
from ._rows import TrainingRows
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

    It has the parameters and attributes of `CISFClassifier`, as well as those below.

    Parameters
    ----------
    param_grid : dict or list of dicts, optional
        Values to try for any keyword of `CISFClassifier`; they replace those given here. By
        default alpha is 0.001, 0.01, 0.1 or 1, and gamma is 0.01, 0.05, 0.1 or 0.5.
    cv : int, splitter or iterable of (train, test), optional
        As in scikit-learn. By default five folds, stratified by class or by set of labels.
        If `fit` is given groups, a number of folds keeps each group whole.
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
        scaling: str | None = None,
        class_weight: dict | str | None = None,
        kernel: str = "linear",
        n_components: int = 1024,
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
            rows, is_kept = self._read_rows(
                X, y, candidates[0], reset=True, sample_weight=sample_weight, groups=groups
            )
            self._warn_of_unseen_views(rows)
            y = read_targets(y, len(is_kept))
            if not self._target.is_exclusive:
                labels, known = rows.code.encode(y)
                y = labels.astype(int) if known.all() else np.where(known, labels, np.nan)
            splits = self._splits(rows, is_kept, y, groups)
            folds = Folds(rows, splits)
            judge_on = partial(self._judge, X, y, rows, is_kept)
            scores, converged = _evaluate(candidates, folds, splits, judge_on)
            if np.isnan(scores).any(axis=1).all():
                raise ValueError("Every candidate scored NaN on some fold. Change scoring or cv.")
            self._record_search(grid, scores, converged=converged)
            best = candidates[self.best_index_]
            self._solve(folds.whole_problem(best), best)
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

    def _splits(
        self, rows: TrainingRows, is_kept: np.ndarray, y: np.ndarray, groups: Any
    ) -> list[Fold]:
        """In the row numbers of `rows`. A splitter sees all the rows of X."""
        if self.cv is None and groups is None:
            splits = dealt_splits(rows.labels, _DEFAULT_FOLDS)
        else:
            renumbered, first_view = is_kept.cumsum() - 1, rows.views.matrices[0]
            # scikit-learn's splitters refuse NaN in y.
            plain_y = (y == 1).astype(int) if not self._target.is_exclusive else y
            given = make_folds(self.cv, plain_y, groups, first_view if is_kept.all() else None)
            splits = [Fold(*(renumbered[part[is_kept[part]]] for part in fold)) for fold in given]
        if any(len(train) < 2 or len(test) < 1 for train, test in splits):
            raise ValueError(
                "cv must give splits with at least 2 training rows and 1 test row. "
                f"It did not for n_samples={len(y)}."
            )
        return splits

    def _judge(
        self, X: Any, y: np.ndarray, rows: TrainingRows, is_kept: np.ndarray, test: np.ndarray
    ) -> Judge:
        """A function that scores a candidate on `test`, which numbers the training rows."""
        from sklearn.metrics import check_scoring

        from ..metrics import _average_precision, _is_rankable, _unknown_last

        if self.scoring is None and not self._target.is_exclusive:
            # Checking these rows again for each candidate would cost as much as a small solve.
            ranked = rows[test[_is_rankable(rows.labels[test], rows.known[test])]]
            return lambda model, _: _average_precision(
                ranked.labels,
                _unknown_last(model.scores(ranked.views) - 0.5, ranked.known),
                ranked.weights,
            )
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(f"scoring must be one name or one callable, got {self.scoring!r}.")
        weights = {} if rows.weights is None else {"sample_weight": rows.weights[test]}
        test = np.flatnonzero(is_kept)[test]
        scorer, X_test = check_scoring(self, self.scoring), take_rows(X, test)
        return lambda model, settings: scorer(
            self._wrap(model, settings), X_test, y[test], **weights
        )

    def _wrap(self, model: Model, settings: Settings) -> CISFClassifier:
        """A fitted classifier for a scorer to question."""
        layout = {name: getattr(self, name) for name in ("views", "categorical", "text")}
        fitted = CISFClassifier(self.view_sizes, **layout, **vars(settings))
        fitted._adopt_schema(self._schema)
        fitted._adopt_target(self._target)
        for name in ("_means", "reading_"):
            setattr(fitted, name, getattr(self, name))
        fitted._model, fitted._moments, fitted._row_scaling = model, None, model.row_scaling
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
        self._record_search(state["candidates"], state["test_scores"], converged=state["converged"])


def _evaluate(
    candidates: list[Settings],
    folds: Folds,
    splits: list[Fold],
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
            judge = judge_on(splits[k].test)
            for index in group:
                model = solve(problem, candidates[index])
                scores[index, k] = judge(model, candidates[index])
                converged[index] &= model.converged
    return scores, converged
