"""TrustedMultiLabelClassifier."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from .._common.checks import require_array
from .._common.messages import listing, warn
from .._common.sklearn import Interval, StrOptions
from .._data.views import Views
from .._evidential.opinion import Opinion
from .._features.samples import Samples
from .._members.settings import Candidate
from .._model import OPINION_FIELDS, by_row_and_label
from ._base import BaseTrusted
from ._parameters import CANDIDATE_CONSTRAINTS, CONSTRAINTS
from ._state import Fitted

# A label that is on in fewer held-out rows shares the threshold that is best for all labels.
_FEWEST_TO_TUNE = 5


@dataclass(kw_only=True, eq=False, repr=False)
class TrustedMultiLabelClassifier(Candidate, BaseTrusted):
    """Any number of labels per sample, each with a calibrated probability and an uncertainty.

    Each view's network gives evidence for and against each label, which is a Beta opinion. The
    members, their training and the calibration are those of `TrustedClassifier`. Views may be
    missing, and labels unknown.

    Y is an (n_samples, n_labels) matrix of 0, 1 and NaN for unknown. A vector, or a single column,
    is taken for one class per row, and answered as `TrustedClassifier` would.

    The parameters and attributes that are not listed below are those of `TrustedClassifier`, with
    two differences. Unless `dropout` is 0, every view also loses at least a fifth of its inputs in
    training, and `weight_decay="auto"` is about 4 / n_samples.

    Parameters
    ----------
    threshold : float in (0, 1), "micro" or "macro"
        The probability from which `predict` turns a label on. The two words choose it on the
        held-out rows: one threshold for the best micro F1, or one per label for the best macro F1.

    Attributes
    ----------
    classes_ : (n_labels,)
        The labels' numbers, from 0.
    label_names_ : list of str, or None
        The columns of Y, if it had names.
    thresholds_ : (n_labels,)
    held_out_scores_ : dict
        As in `TrustedClassifier`, over all known labels of the held-out rows, without "macro_f1".
    """

    threshold: float | str = 0.5
    dropout: float = 0.5
    agreement: bool = False
    consistency_weight: float = 0.0

    _fixed_settings: ClassVar[dict[str, Any]] = {
        "least_feature_dropout": 0.2,
        "auto_decay_factor": 4.0,
    }
    _parameter_constraints: ClassVar[dict[str, list]] = {
        **CONSTRAINTS,
        **CANDIDATE_CONSTRAINTS,
        "threshold": [Interval(Real, 0, 1, closed="neither"), StrOptions({"micro", "macro"})],
    }

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Train on X and its (n_samples, n_labels) labels. See `TrustedClassifier.fit`."""
        return self._fit(X, y, sample_weight, groups, X_val, y_val, self)

    def predict(self, X: Any) -> np.ndarray:
        """(n_samples, n_labels) of 0 and 1, by `thresholds_`."""
        probability = self.predict_proba(X)
        return self._target.decode(probability, self.thresholds_)

    def predict_opinion(self, X: Any) -> Opinion[np.ndarray]:  # type: ignore[override]
        """An opinion on each label: every field has an axis of labels after that of the samples.

        `probability` is (N, labels) and `view_probability` (N, labels, V), of a label being on.
        `evidence` and `belief` are (N, labels, 2): against the label, and for it.
        """
        opinion = super().predict_opinion(X)
        if self._target.is_exclusive:
            return opinion
        fields = {name: getattr(opinion, name) for name in OPINION_FIELDS}
        return Opinion(**by_row_and_label(fields, len(self.classes_)))

    def predict_set(self, X: Any, *, error: float = 0.1, by_class: bool = False) -> np.ndarray:
        """For each sample, a set of labels that misses at most `error` of its true ones on average.

        After `calibrate`, that is a guarantee over new rows that have a label, if those are
        exchangeable with its rows and all its labels are known. From the folds of `fit`, it is
        approximate.

        Parameters
        ----------
        X : as in `predict`
        error : float in (0, 1)
        by_class : bool
            Miss each label in at most `error` of the rows that have it. It needs more rows.

        Returns
        -------
        (n_samples, n_labels) of bool
        """
        return super().predict_set(X, error=error, by_class=by_class)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _fit_target(self, y: Any, views: Views, classes: Any = None) -> np.ndarray:
        codes = super()._fit_target(y, views)
        if (is_unknown := (codes < 0).all(axis=0)).all():
            raise ValueError("Every label is unknown (NaN) in every row.")
        if is_unknown.any():
            warn(
                f"The labels {listing(self._target.output_names[is_unknown])} are unknown in every "
                "row. They get the mean frequency of the others, and a high uncertainty."
            )
        return codes

    def _report(self, fitted: Fitted, training: Samples) -> None:
        super()._report(fitted, training)
        if not isinstance(self.threshold, str):
            self.thresholds_ = np.full(len(self.classes_), float(self.threshold))
        elif self._target.is_exclusive:
            raise ValueError(f"threshold={self.threshold!r} needs a matrix of labels as y.")
        else:
            assert fitted.held_out is not None
            rows, probability = fitted.held_out
            on, codes = self._target.outputs(probability), training.codes[rows]
            self.thresholds_ = _best_thresholds(on, codes, per_label=self.threshold == "macro")

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | {"thresholds": self.thresholds_}

    def _restore_fitted_state(self, state: dict[str, Any]) -> None:
        super()._restore_fitted_state(state)
        require_array(state["thresholds"], "thresholds", self.classes_.shape, low=0, high=1)
        self.thresholds_ = state["thresholds"]


def _best_thresholds(probability: np.ndarray, target: np.ndarray, *, per_label: bool) -> np.ndarray:
    thresholds = np.full(target.shape[1], _best_for_f1(probability, target))
    for label in np.flatnonzero((target == 1).sum(axis=0) >= _FEWEST_TO_TUNE) if per_label else ():
        thresholds[label] = _best_for_f1(probability[:, label], target[:, label])
    return thresholds


def _best_for_f1(probability: np.ndarray, target: np.ndarray) -> float:
    """Halfway between the last probability to turn on, and the first to leave off."""
    levels, level = np.unique(-probability[target >= 0], return_inverse=True)
    hits = np.bincount(level, target[target >= 0]).cumsum()
    if hits[-1] == 0:
        return 0.5
    best = np.argmax(hits / (np.bincount(level).cumsum() + hits[-1]))
    return -float(np.r_[levels, 0][best : best + 2].mean())
