"""What every estimator shares: the schema, the target, rollback, search results and saved state."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from ._common.checks import require
from ._data.fitting import fit_schema
from ._data.layout import ABSENT_COLUMNS
from ._data.names import Selector, ViewSelectors
from ._data.rows import check_same_order, read_groups, read_weights
from ._data.schema import Schema
from ._data.suspects import warn_of_giveaways
from ._data.views import Views
from ._targets import KINDS, Target, fit_target


class MultiViewClassifier(ClassifierMixin, BaseEstimator):
    """A fit runs inside `_unchanged_on_error`, and calls `_fit_schema` and then `_fit_target`.

    A prediction starts with `_read`. Subclasses save what they learn through `_fitted_state` and
    `_restore_fitted_state`.
    """

    view_sizes: Sequence[int] | None
    views: ViewSelectors
    categorical: Selector | None
    text: Selector | None

    classes_: np.ndarray
    label_names_: list[str] | None
    target_type_: str
    reading_: dict[str, Any] | None  # what `viewfuse fit` notes of its files, as JSON values
    _schema: Schema
    _target: Target

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class, or every known label, is predicted rightly."""
        check_same_order(X, y=y, sample_weight=sample_weight)
        predicted = self.predict(X)
        if self._target.is_exclusive:
            from sklearn.metrics import accuracy_score

            return accuracy_score(y, predicted, sample_weight=sample_weight)
        labels = self._target.truth(self._target.encode(y))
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

    def fingerprint(self, X: Any) -> str:
        """A digest of X as this model reads it: the same for the same rows in the same order."""
        return self._read(X).fingerprint()

    def find_absent_columns(self, X: Any) -> dict[str, list[str]]:
        """The names of the columns that X lacks, for each view of which it has some but not all."""
        check_is_fitted(self)
        return self._schema.absent_names(X)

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
        schema, views = fit_schema(X, **options, group_column=getattr(self, "group_column", None))
        check_same_order(X, **per_row)
        self._adopt_schema(schema)
        self.reading_ = None
        return views

    def _fit_target(self, y: Any, views: Views, classes: Any = None) -> np.ndarray:
        """Learn what y is, and return its codes. `classes` is as in `partial_fit`."""
        takes_label_sets = self.__sklearn_tags__().classifier_tags.multi_label
        owner = type(self).__name__
        target = fit_target(y, owner, takes_label_sets=takes_label_sets, classes=classes)
        codes = target.encode(y)
        if len(codes) != views.n_rows:
            raise ValueError(f"X has {views.n_rows} rows, but y has {len(codes)}.")
        target.check_training(codes)
        self._adopt_target(target)
        warn_of_giveaways(self._schema, views, target.strata(codes))
        return codes

    def _read_groups(self, X: Any, groups: Any, views: Views) -> np.ndarray | None:
        """The rows' codes from `groups` or `group_column`, for work that holds rows out."""
        return read_groups(self._schema, X, groups, views.n_rows)

    def _read(self, X: Any) -> Views:
        """X, matched to the columns of the fit and encoded."""
        if not hasattr(self, "_schema"):
            check_is_fitted(self)
        # Whoever fitted at the command line never passed a frame, so an array is no surprise.
        return self._schema.transform(
            X,
            type(self).__name__,
            expects_names=self.reading_ is None,
            absent_columns=getattr(self, "absent_columns", "error"),
        )

    def _adopt_schema(self, schema: Schema) -> None:
        self._schema = schema
        self.view_names_, self.view_sizes_ = list(schema.view_names), schema.view_sizes
        self.view_columns_ = {view.name: schema.names_in(view) for view in schema.views}
        self.input_views_ = {name: len(positions) for name, positions in schema.sources.items()}
        self.non_numeric_columns_ = [schema.names[j] or j for j in sorted(schema.encoders)]
        self.n_features_in_ = len(schema.names)
        self.__dict__.pop("feature_names_in_", None)
        if schema.has_names:
            self.feature_names_in_ = np.array(schema.names, dtype=object)

    def _adopt_target(self, target: Target) -> None:
        self._target, self.target_type_ = target, target.kind
        self.classes_, self.label_names_ = target.classes, target.names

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

    def _restore_fitted_state(self, state: dict[str, Any]) -> None:
        """The parameters, the schema and the target are set already, and are sound.

        Any error that it raises means a damaged file. `_common.checks` is for faults that
        `_try_out` would not show, and for sizes that the compiled core takes on trust.
        """
        raise NotImplementedError

    def _try_out(self, views: Views) -> None:
        """Answer a few rows of zeros in each way that reads the state, so that `load` fails early.

        Subclasses add their own ways.
        """
        scores = (getattr(self, "predict_proba", None) or self.decision_function)(views)
        require(np.isfinite(scores).all(), "the model's answer")
        n_outputs = len(self.classes_)
        is_margin = scores.ndim == 1 and n_outputs == 2
        require(is_margin or scores.shape == (views.n_rows, n_outputs), "the number of classes")
        self.predict(views)


def to_content(model: MultiViewClassifier) -> dict[str, Any]:
    """For `viewfuse.save`: all of a model file but the parameters."""
    check_is_fitted(model)
    return {
        "schema": model._schema.to_state(),
        "target": {"kind": model._target.kind, **vars(model._target)},
        "state": model._fitted_state(),
        "reading": model.reading_,
    }


def restore_content(model: MultiViewClassifier, content: dict[str, Any]) -> None:
    """For `viewfuse.load`, which has brought the content to the present format."""
    schema, target = Schema.from_state(content["schema"]), dict(content["target"])
    model._adopt_schema(schema)
    model._adopt_target(KINDS[target.pop("kind")].from_state(target))
    require(isinstance(content["reading"], dict | None), "reading")
    require(getattr(model, "absent_columns", "error") in ABSENT_COLUMNS, "absent_columns")
    require(isinstance(getattr(model, "n_jobs", None), Integral | None), "n_jobs")
    model.reading_ = content["reading"]
    with np.errstate(all="ignore"):
        model._restore_fitted_state(content["state"])
        model._try_out(Views([np.zeros((2, width)) for width in schema.widths]))


def _as_column(values: list[Any]) -> np.ndarray:
    return np.array(values, dtype=None if all(isinstance(v, Real) for v in values) else object)
