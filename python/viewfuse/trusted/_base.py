"""The answers of every trusted estimator."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._common.messages import listing
from .._data.rows import check_same_order, index_of_rows
from .._data.views import Views
from .._evidential.opinion import NamedOpinion
from .._fusion.folds import one_row_per_group
from .._fusion.guarantees import Guarantees
from .._fusion.stored import StoredScores
from .._members.estimators import Estimator
from .._members.settings import LossParameters
from .._model import OPINION_FIELDS
from ._explanation import Explanation, explain
from ._fitting import FittingTrusted
from ._judgement import Judgement, judge

if TYPE_CHECKING:
    import pandas as pd


class BaseTrusted(FittingTrusted):
    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each sample, (n_samples,)."""
        probability = self.predict_proba(X)
        return self._target.decode(probability, 0.5)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities, (n_samples, n_classes) float32, in the order of `classes_`."""
        views, target = self._inputs(X), self._target
        found = self._fitted.model.predict(views, ["probability"], self.n_jobs)["probability"]
        return target.outputs(found.reshape(views.n_rows, target.n_labels, -1))

    def predict_opinion(self, X: Any) -> NamedOpinion[np.ndarray]:
        """The fused opinion with its uncertainty, each view's own, and their conflict."""
        views = self._inputs(X)
        fields = self._fitted.model.predict(views, OPINION_FIELDS, self.n_jobs)
        return NamedOpinion(
            **fields, view_names=self.view_names_, classes=self.classes_, index=index_of_rows(X)
        )

    def predict_set(self, X: Any, *, error: float = 0.1, by_class: bool = False) -> np.ndarray:
        """For each sample, a set of classes that misses the true one at most `error` of the time.

        After `calibrate`, that is a guarantee on average over new rows, if those are exchangeable
        with its rows. From the folds of `fit`, it is approximate. A sample that lacks a view gets
        a set that suits the views that it has. A set may be empty.

        Parameters
        ----------
        X : as in `predict`
        error : float in (0, 1)
        by_class : bool
            Keep to `error` within each class, and not only over all. It needs more rows.

        Returns
        -------
        (n_samples, n_classes) of bool, in the order of `classes_`
        """
        found = self._judge(
            self._inputs(X), lambda rows: (rows.probability, rows.from_usable(), rows.is_usable)
        )
        return self._fitted.guarantees.sets(self._target, *found, error=error, by_class=by_class)

    def accept(self, X: Any, *, max_error: float, confidence: float | None = 0.9) -> np.ndarray:
        """Which answers are so sure that at most `max_error` of them are wrong, (n_samples,) bool.

        After `calibrate`, that holds with the probability `confidence`, under the assumptions of
        `metrics.rejection_threshold`. From the folds of `fit`, it is approximate. With
        `confidence=None` it is an estimate, which accepts more. A sample is never accepted if it
        has no usable view, or if its typicality is 0. It needs one class per row.
        """
        probability, is_usable = self._judge(
            self._inputs(X), lambda rows: (rows.probability, rows.is_usable_and_typical)
        )
        if not self._target.is_exclusive:
            raise ValueError("accept needs one class per row. For label sets, use predict_set.")
        fitted = self._fitted
        return fitted.guarantees.accepted(
            probability, is_usable, fitted.from_folds, max_error, confidence
        )

    def typicality(self, X: Any) -> np.ndarray:
        """The share of held-out rows that are less typical than each sample, (n_samples,).

        The held-out rows are given the views that the sample has. So about 5% of ordinary samples
        get 0.05 or less, with or without missing views. One with no usable view gets 0.
        """
        views = self._inputs(X)
        self._require_calibration("typicality")
        if not self.has_typicality_:
            raise ValueError("This model is from a release without typicality. It needs a new fit.")
        return self._judge(views, lambda rows: (rows.typicality(),))[0]

    def check_views(self, X: Any) -> "pd.DataFrame":
        """The state of each view in each row, judged by that row alone.

        Returns
        -------
        (n_samples, n_views) DataFrame
            "ok"; "missing"; "stuck" at zero, at one value or at its mean; "far" from the training
            data; "incomplete", with far more blanks than it had; or in "conflict" with the others.
        """
        views = self._inputs(X)
        self._require_calibration("check_views")
        return _frame(self._judge(views, lambda rows: (rows.states(),))[0], self.view_names_, X)

    def explain(self, X: Any, *, label: Any = None) -> Explanation:
        """How far each view and each input column moved the answer, in log odds.

        Parameters
        ----------
        X : as in `predict`
        label : optional
            The class or label to explain in every row. By default, each row's most probable one.

        Returns
        -------
        Explanation
            Its DataFrames `views` and `features` have one row per sample. Each row of either adds
            up to `log_odds` less `base_log_odds`.
        """
        views, names = self._inputs(X), self._target.output_names
        known = {name: k for own in (self.classes_, names) for k, name in enumerate(own.tolist())}
        if label is not None and label not in known:
            raise ValueError(f"label={label!r} is not one of {listing(names)}.")
        self._require_calibration("explain")
        model, schema = self._fitted.model, self._schema
        by_view, by_column, outputs, log_odds, base = explain(
            model, self._target, views, schema.input_columns, self.n_features_in_, known.get(label)
        )
        is_opaque = any(isinstance(member, Estimator) for member in model.members)
        return Explanation(
            views=_frame(by_view, self.view_names_, X),
            label=names[outputs],
            log_odds=log_odds,
            base_log_odds=base,
            _features=None if is_opaque else _frame(by_column, schema.column_names, X),
        )

    def calibrate(self, X: Any, y: Any, *, groups: Any = None, answered_by: Any = None) -> Self:
        """Base the sets and error bounds on these rows, in place of the folds of `fit`.

        The predictions do not change. The proofs need fresh and independent rows, so it uses one
        row of each group or set of copies, drawn at random. It refuses training rows, classes that
        `fit` did not see, and rows without groups if `fit` had groups.

        Parameters
        ----------
        X, y, groups : as in `fit`
        answered_by : fitted estimator, optional
            For a model that was fitted on these rows too: a twin with the same settings that was
            not. The twin's answers stand for this model's, so the bounds are only approximate.
        """
        source = self if answered_by is None else answered_by
        views = source._read(X)
        if (
            not np.array_equal(source.classes_, self.classes_)
            or source.view_names_ != self.view_names_
        ):
            raise ValueError("answered_by must have the classes and views of this model.")
        check_same_order(X, y=y, groups=groups)
        codes = self._target.encode(y)
        if len(codes) != views.n_rows:
            raise ValueError(f"X has {views.n_rows} rows, but y has {len(codes)}.")
        rows = one_row_per_group(source._groups_of_fresh_rows(X, groups, views))
        probability, evidence, familiarity, is_usable = source._judge(
            source._as_inputs(views, X)[rows],
            lambda own: (own.probability, own.evidence, own.familiarity, own.is_usable_and_typical),
        )
        rule = source._fitted.model.rule
        scores = StoredScores(rule, evidence, familiarity, codes[rows], np.ones(len(rows), bool))
        guarantees = Guarantees.of(self._target, probability, scores, is_usable)
        self._fitted = replace(self._fitted, guarantees=guarantees)
        return self

    @property
    def has_typicality_(self) -> bool:
        return self._fitted.typicality is not None

    @property
    def n_calibration_rows_(self) -> int:
        answers, scores = self._fitted.guarantees.top_answers, self._fitted.guarantees.true_scores
        return len(answers.probability) if answers else round(scores.share.sum()) if scores else 0

    def _judge(self, views: Views, read: Callable[[Judgement], tuple]) -> list[np.ndarray]:
        return judge(self._fitted, views, self._schema.input_columns, self.n_jobs, read)

    def _require_calibration(self, method: str) -> None:
        if self._fitted.model.rule.pool is None:
            raise ValueError(f"{method} needs a model that was fitted with calibration='cv'.")

    def _try_out(self, views: Views) -> None:
        super()._try_out(views)
        hidden = Views(views.matrices, np.arange(len(views.matrices)) >= np.arange(2)[:, None])
        guarantees = self._fitted.guarantees
        with warnings.catch_warnings(action="ignore"):
            if guarantees.true_scores:
                self.predict_set(hidden, by_class=True)
            if guarantees.top_answers and self._target.is_exclusive:
                self.accept(hidden, max_error=0.1)
        if self._fitted.model.rule.pool:
            self.check_views(hidden)
        if self.has_typicality_:
            self.typicality(hidden)


@dataclass(kw_only=True, eq=False, repr=False)
class OneClassPerRow(LossParameters, BaseTrusted):
    """It has the parameters that label sets leave at their defaults."""

    calibration: str | None = "cv"
    class_weight: dict | str | None = None


def _frame(values: np.ndarray, columns: list[str], X: Any) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(values, index=index_of_rows(X), columns=columns)
