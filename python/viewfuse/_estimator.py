"""What every estimator shares: the schema, rollback, groups, search results and saved state."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_consistent_length, compute_class_weight
from sklearn.utils.validation import check_is_fitted

from ._columns import index_of, is_reordered, with_blanks_kept
from ._messages import listing, warn
from ._names import Selector, ViewSelectors, warn_of_spellings
from ._schema import Schema, fit_schema, from_indicators, warn_of_suspects
from ._views import Views, is_view_dict, is_view_list


class Fold(NamedTuple):
    """Row numbers."""

    train: np.ndarray
    test: np.ndarray


class HeldOutAnswers(NamedTuple):
    """On rows that the model which gave them was not fitted on."""

    confidence: np.ndarray
    correct: np.ndarray
    independent: np.ndarray | None = None  # one row of each group; None if the rows have no groups


class Provenance(NamedTuple):
    """What `viewfuse fit` knows of the files that it read."""

    flags: dict[str, Any]  # the --view, --labels and --id, which apply to later files too
    fingerprint: str  # a digest of the training features
    indicated: dict[int, list[str]]  # the input columns that `Dataset.views` holds as indicators


class MultiViewClassifier(ClassifierMixin, BaseEstimator):
    """A fit runs inside `_unchanged_on_error`, and calls `_fit_schema` and then `_note_labels`.

    A prediction starts with `_read`. Subclasses save what they learn through `_fitted_state` and
    `_restore_fitted_state`.
    """

    view_sizes: Sequence[int] | None
    views: ViewSelectors
    categorical: Selector | None
    text: Selector | None

    classes_: np.ndarray
    label_names_: list[str] | None
    _schema: Schema
    _held_out: HeldOutAnswers | None
    _provenance: Provenance | None

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class, or every known label, is predicted rightly."""
        check_same_order(X, y=y, sample_weight=sample_weight)
        if not getattr(self, "_multilabel", False):
            return super().score(X, y, sample_weight)
        predicted, labels = self.predict(X), self._read_label_matrix(y, "y")
        check_consistent_length(predicted, labels)
        weight = (
            np.ones(len(labels))
            if sample_weight is None
            else read_weights(sample_weight, len(labels))
        )
        is_known = ~np.isnan(labels)
        if not is_known.any():
            raise ValueError("Every label of y is unknown (NaN), so there is nothing to score.")
        is_right = ((predicted == labels) | ~is_known).all(axis=1)
        return float(np.average(is_right, weights=weight * is_known.any(axis=1)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_schema")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Call it with the constructor's `locals()`. A subclass may have other parameters."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    @contextmanager
    def _unchanged_on_error(self) -> Iterator[None]:
        """A fit that fails or is interrupted leaves the estimator as it was."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _fit_schema(self, X: Any, **per_row: Any) -> Views:
        """Start a new fit. `per_row` holds y and the like, whose indexes must agree with X's."""
        options = {n: getattr(self, n) for n in ("view_sizes", "views", "categorical", "text")}
        schema, views = fit_schema(X, **options)
        check_same_order(X, **per_row)
        _refuse_blank_classes(per_row.get("y"))
        self._adopt_schema(schema)
        self.label_names_ = _label_names(per_row.get("y"))
        self._held_out = self._provenance = None
        return views

    def _note_labels(self, views: Views, target: np.ndarray | None) -> None:
        """Warn of doubtful classes and columns. `target` indexes `classes_`, or is None."""
        if self.classes_.dtype.kind in "OU":
            warn_of_spellings(self.classes_)
        warn_of_suspects(self._schema, views, target)

    def _read(self, X: Any) -> Views:
        """X, matched to the columns of the fit and encoded."""
        if not hasattr(self, "_schema"):
            check_is_fitted(self)
        if self._provenance and self._provenance.indicated:
            X = from_indicators(X, self._schema, self._provenance.indicated)
        # Whoever fitted at the command line never passed a frame, so an array is no surprise.
        expects_names = self._provenance is None
        return self._schema.transform(X, type(self).__name__, expects_names=expects_names)

    def _check_label_names(self, y: Any, name: str) -> None:
        """Labels pair by position, so a frame must not have those of the fit in other places."""
        fitted = self.label_names_
        if fitted and (given := list(getattr(y, "columns", fitted))) != fitted:
            problem = f"{name} has the labels {listing(given)}, but fit had {listing(fitted)}."
            if any(
                label in fitted and [label] != fitted[j : j + 1] for j, label in enumerate(given)
            ):
                raise ValueError(problem)
            warn(f"{problem} They are paired by position.")

    def _read_label_matrix(self, y: Any, name: str) -> np.ndarray:
        """Floats of 0, 1 and NaN, for the labels of the fit in their order."""
        self._check_label_names(y, name)
        values = check_array(
            y.toarray() if sparse.issparse(y) else with_blanks_kept(y),
            dtype=np.float64,
            ensure_all_finite="allow-nan",
            input_name=name,
        )
        if values.shape[1] != len(self.classes_):
            raise ValueError(
                f"{name} has {values.shape[1]} labels, but fit had {len(self.classes_)}."
            )
        check_label_values(values, name)
        return values

    def _adopt_schema(self, schema: Schema) -> None:
        self._schema = schema
        self.view_names_, self.view_sizes_ = list(schema.view_names), schema.view_sizes
        self.n_features_in_ = len(schema.names)
        self.__dict__.pop("feature_names_in_", None)
        if schema.has_names:
            self.feature_names_in_ = np.array(schema.names, dtype=object)

    def _record_search(
        self, candidates: list[dict[str, Any]], scores: np.ndarray, **more: np.ndarray
    ) -> None:
        """Set a search's attributes from (n_candidates, n_splits) scores. NaN ranks last."""
        with np.errstate(invalid="ignore"):
            mean, deviation = scores.mean(axis=1), scores.std(axis=1)
        loss = np.where(np.isnan(mean), np.inf, -mean)
        names = sorted({name for candidate in candidates for name in candidate})
        self.cv_results_: dict[str, Any] = {
            "params": candidates,
            **{f"param_{name}": _as_column([c.get(name) for c in candidates]) for name in names},
            **{f"split{k}_test_score": column for k, column in enumerate(scores.T)},
            "mean_test_score": mean,
            "std_test_score": deviation,
            "rank_test_score": (np.searchsorted(np.sort(loss), loss) + 1).astype(np.int32),
            **more,
        }
        best = self.best_index_ = int(loss.argmin())
        self.best_params_, self.best_score_ = dict(candidates[best]), float(mean[best])
        self.n_splits_ = scores.shape[1]

    def _split_scores(self) -> np.ndarray:
        """The scores that `_record_search` was given."""
        names = [f"split{k}_test_score" for k in range(self.n_splits_)]
        return np.column_stack([self.cv_results_[name] for name in names])

    def _fitted_state(self) -> dict[str, Any]:
        """What the subclass learnt, as JSON values and arrays."""
        raise NotImplementedError

    def _restore_fitted_state(self, state: dict[str, Any], version: int) -> None:
        """`version` is the file's format. The parameters, schema and classes are set already."""
        raise NotImplementedError

    def _to_content(self) -> dict[str, Any]:
        """All of a model file but the parameters. Every later release must read these keys."""
        check_is_fitted(self)
        return {
            "schema": self._schema.to_state(),
            "classes": self.classes_,
            "label_names": self.label_names_,
            "state": self._fitted_state(),
            "held_out": self._held_out and self._held_out._asdict(),
            "provenance": self._provenance and self._provenance._asdict(),
        }

    def _restore_content(self, content: dict[str, Any], version: int) -> None:
        self._adopt_schema(Schema.from_state(content["schema"]))
        self.classes_, self.label_names_ = content["classes"], content["label_names"]
        self._held_out = content["held_out"] and HeldOutAnswers(**content["held_out"])
        self._provenance = content["provenance"] and Provenance(**content["provenance"])
        self._restore_fitted_state(content["state"], version)


def make_folds(cv: Any, y: np.ndarray, groups: Any = None, X: Any = None) -> list[Fold]:
    """As scikit-learn's searches split, except that a number of folds keeps each group whole.

    With fewer groups than folds, each group is a fold. `X` is for a splitter that reads it.
    """
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

    if groups is not None and (cv is None or isinstance(cv, Integral)):
        groups = group_codes(groups, len(y))
        if groups.max() == 0:
            raise ValueError("groups holds only one group, but cross-validation needs at least 2.")
        n_folds = min(5 if cv is None else int(cv), int(groups.max()) + 1)
        can_stratify = y.ndim == 1 and np.unique(y, return_counts=True)[1].min() >= n_folds
        cv = (StratifiedGroupKFold if can_stratify else GroupKFold)(n_folds)
        if any(not len(test) for _, test in cv.split(y, y, groups)):
            cv = GroupKFold(n_folds)
    rows = np.arange(len(y))  # so that masks and negative indices become row numbers
    splits = check_cv(cv, y, classifier=True).split(rows[:, None] if X is None else X, y, groups)
    if not (folds := [Fold(rows[train], rows[test]) for train, test in splits]):
        raise ValueError("cv must give splits, but gave no splits.")
    return folds


def group_codes(groups: Any, n_rows: int) -> np.ndarray:
    """Each row's group, as a number from 0."""
    import pandas as pd

    values = np.ravel(with_blanks_kept(groups))
    if len(values) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but groups has {len(values)}.")
    codes = pd.factorize(values, sort=True)[0]
    if codes.min() < 0:
        raise ValueError(f"groups is blank in row {codes.argmin()}. Every row needs a group.")
    return codes


def index_of_rows(X: Any) -> Any:
    """The pandas index of X, or of its first view that has one. None if there is none."""
    tables = X.values() if is_view_dict(X) else X if is_view_list(X) else [X]
    return next((index for index in map(index_of, tables) if index is not None), None)


def check_same_order(X: Any, **per_row: Any) -> None:
    """Refuse a y, or the like, whose pandas index holds the ids of X in another order."""
    index = index_of_rows(X)
    for name, values in per_row.items() if index is not None else ():
        other = index_of(values)
        if other is None or len(other) != len(index) or not is_reordered(index, other):
            continue
        problem = f"X and {name} have the same ids in their indexes, but in another order."
        if not any(np.array_equal(ids, np.arange(len(other))) for ids in (index, other)):
            raise ValueError(f"{problem} Align them with .reindex(), or pass {name} as an array.")
        warn(f"{problem} One index only counts the rows, so they are paired by position.")


def check_label_values(values: np.ndarray, name: str) -> None:
    if (is_other := (values != 0) & (values != 1) & ~np.isnan(values)).any():
        raise ValueError(
            f"A matrix {name} must hold 0 or 1 for each label, but holds {values[is_other][0]:g}. "
            "For labels of -1 and +1, pass y > 0. An unknown label is NaN."
        )


def _refuse_blank_classes(y: Any) -> None:
    """scikit-learn refuses NaN among numbers, but would learn a masked value or the word "nan"."""
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        raise ValueError(
            "y has masked cells. Leave out the rows that have no class. In a matrix of labels, "
            "mark an unknown label with NaN."
        )
    if not (isinstance(y, list | tuple) or hasattr(y, "__array__")):
        return
    classes = np.asarray(with_blanks_kept(y))
    if classes.dtype == object and classes.ndim and classes.size == len(classes):
        import pandas as pd

        if (is_blank := pd.isna(classes)).any():
            raise ValueError(
                f"y contains NaN or None in row {is_blank.argmax()}. Every row needs a class, so "
                "leave out the rows that have none."
            )


def _label_names(y: Any) -> list[str] | None:
    names = list(getattr(y, "columns", [getattr(y, "name", None)]))
    is_named = not hasattr(y, "__dask_graph__") and all(isinstance(n, str) and n for n in names)
    return names if is_named else None


def _as_column(values: list[Any]) -> np.ndarray:
    return np.array(values, dtype=None if all(isinstance(v, Real) for v in values) else object)


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    weight = check_array(
        sample_weight,
        ensure_2d=False,
        ensure_non_negative=True,
        dtype=np.float64,
        input_name="sample_weight",
    )
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), got {weight.shape}.")
    return weight


def read_class_weights(class_weight: dict | str, classes: np.ndarray) -> np.ndarray:
    """From a dict by class to one weight for each of `classes`."""
    weights = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative: {class_weight}.")
    return weights
