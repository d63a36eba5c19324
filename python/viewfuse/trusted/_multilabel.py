"""TrustedMultiLabelClassifier."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from .._common.messages import listing, warn
from .._common.sklearn import Interval, StrOptions
from .._data.names import Selector, ViewSelectors
from .._evidential.opinion import Opinion
from ._base import NOT_NEGATIVE, POSITIVE, BaseTrusted
from ._device import Device
from ._model import OPINION_FIELDS, by_row_and_label
from ._one_class import OneClassPerRow
from ._planning import Candidate, Fitted

# A label that is on in fewer held-out rows shares the threshold that is best for all labels.
_FEWEST_TO_TUNE = 5


class TrustedMultiLabelClassifier(OneClassPerRow):
    """Any number of labels per sample, each with a calibrated probability and an uncertainty.

    Each view's network gives evidence for and against each label, which is a Beta opinion. The
    networks, their training and the calibration are those of `TrustedClassifier`. Views may be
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

    threshold: float | str
    learning_rate: float
    consistency_weight: float

    calibration, class_weight = "cv", None
    activation, fusion, loss, consistency = "exp", "sum", "log", "entropy"
    view_loss_weight, kl_weight, kl_warmup_epochs, average_opinions = 1.0, 0.0, 0, False
    learning_rate_schedule = "cosine"
    _least_feature_dropout, _auto_decay_factor = 0.2, 4.0

    _parameter_constraints: ClassVar[dict[str, list]] = BaseTrusted._parameter_constraints | {
        "threshold": [Interval(Real, 0, 1, closed="neither"), StrOptions({"micro", "macro"})],
        "learning_rate": [POSITIVE],
        "consistency_weight": [NOT_NEGATIVE],
    }

    def __init__(
        self,
        view_sizes: Sequence[int] | None = None,
        *,
        views: ViewSelectors = None,
        categorical: Selector | None = "auto",
        text: Selector | None = None,
        threshold: float | str = 0.5,
        hidden_layer_sizes: Sequence[int] = (256,),
        layer_norm: bool = True,
        dropout: float = 0.5,
        scaling: str | None = "capped",
        compact_wide_views: bool = True,
        joined_view: bool = True,
        discount: bool = True,
        agreement: bool = False,
        consistency_weight: float = 0.0,
        learning_rate: float = 5e-3,
        weight_decay: float | str = "auto",
        batch_size: int = 128,
        max_epochs: int | None = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        verbose: bool = False,
        n_jobs: int | None = None,
        device: Device = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self._store_parameters(locals())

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
        candidate = Candidate(self.learning_rate, self.consistency_weight)
        return self._fit(X, y, sample_weight, groups, X_val, y_val, candidate)

    def predict(self, X: Any) -> np.ndarray:
        """(n_samples, n_labels) of 0 and 1, by `thresholds_`."""
        if not self._multilabel:
            return super().predict(X)
        return (self.predict_proba(X) >= self.thresholds_).astype(int)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each label's probability, (n_samples, n_labels) float32."""
        probability = super().predict_proba(X)
        return (
            probability[:, 1].reshape(-1, len(self.classes_)) if self._multilabel else probability
        )

    def predict_opinion(self, X: Any) -> Opinion[np.ndarray]:  # type: ignore[override]
        """An opinion on each label: every field has an axis of labels after that of the samples.

        `probability` is (N, labels) and `view_probability` (N, labels, V), of a label being on.
        `evidence` and `belief` are (N, labels, 2): against the label, and for it.
        """
        if not self._multilabel:
            return super().predict_opinion(X)
        return Opinion(
            **by_row_and_label(self._predict_fields(X, OPINION_FIELDS), len(self.classes_))
        )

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

    def accept(self, X: Any, *, max_error: float, confidence: float | None = 0.9) -> np.ndarray:
        """As `TrustedClassifier.accept`, for one class per row alone."""
        if self._multilabel:
            raise ValueError("accept needs one class per row. For label sets, use predict_set.")
        return super().accept(X, max_error=max_error, confidence=confidence)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _multilabel(self) -> bool:
        return hasattr(self, "_model") and self._model.n_labels > 1

    def _fit_target(self, y: Any, views: Any, classes: Any = None) -> np.ndarray:
        codes = super()._fit_target(y, views)
        if (is_unknown := (codes < 0).all(axis=0)).all():
            raise ValueError("Every label is unknown (NaN) in every row.")
        if is_unknown.any():
            warn(
                f"The labels {listing(self._target.output_names[is_unknown])} are unknown in every "
                "row. They get the mean frequency of the others, and a high uncertainty."
            )
        return codes

    def _adopt(self, fitted: Fitted) -> None:
        super()._adopt(fitted)
        assert fitted.held_out is not None
        probability, target = fitted.held_out[0], fitted.held_out[1].target
        if not isinstance(self.threshold, str):
            self.thresholds_ = np.full(len(self.classes_), float(self.threshold))
        elif not self._multilabel:
            raise ValueError(f"threshold={self.threshold!r} needs a matrix of labels as y.")
        else:
            on = probability[:, 1].reshape(target.shape)
            self.thresholds_ = _best_thresholds(on, target, per_label=self.threshold == "macro")

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | {"thresholds": self.thresholds_}

    def _restore_fitted_state(self, state: dict[str, Any]) -> None:
        super()._restore_fitted_state(state)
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
