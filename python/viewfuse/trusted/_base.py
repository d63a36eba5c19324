"""What the trusted estimators share: settings, the fit, prediction and the saved state."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_consistent_length, check_random_state

from .._common.messages import listing, warn
from .._common.sklearn import Interval, StrOptions
from .._common.threads import one_blas_thread
from .._data.rows import check_same_order, group_codes, index_of_rows
from .._data.views import Views, root_shares
from .._estimator import MultiViewClassifier
from .._evidential.options import CHOICES, MAX_VIEWS, Activation, Consistency, Fusion, Loss
from ._calibration import CalibratedPlan
from ._device import Device, check_device, choose_gpu_if_large, cost_of_prediction
from ._diagnosis import warn_of_faults
from ._folds import hold_out
from ._guarantees import HeldOut, HeldOutAnswers, TrueScores, one_row_per_group
from ._inspection import Explanation, explain, view_states
from ._job import Job, Progress
from ._model import Model
from ._planning import Candidate, Fitted, Plan
from ._samples import Samples
from ._state import model_from_state, model_to_state
from ._training import train

if TYPE_CHECKING:
    import pandas as pd

POSITIVE = Interval(Real, 0, None, closed="neither")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
_ROWS_TO_CONSIDER_A_GPU = 10_000
_COUNT = Interval(Integral, 1, None, closed="left")


class BaseTrusted(MultiViewClassifier):
    """A subclass says what its targets are, through `_learn_targets` and `_encode_targets`."""

    calibration: str | None
    hidden_layer_sizes: Sequence[int]
    layer_norm: bool
    dropout: float
    scaling: str | None
    compact_wide_views: bool
    joined_view: bool
    discount: bool
    agreement: bool
    activation: Activation
    fusion: Fusion
    loss: Loss
    consistency: Consistency
    view_loss_weight: float
    kl_weight: float
    kl_warmup_epochs: int
    average_opinions: bool
    learning_rate_schedule: str
    weight_decay: float | str
    batch_size: int
    max_epochs: int | None
    class_weight: dict | str | None
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    verbose: bool
    n_jobs: int | None
    device: Device
    random_state: int | np.random.RandomState | None

    _least_feature_dropout, _auto_decay_factor = 0.0, 1.0
    _takes_roots: bool
    _training_sample: str | None  # its fingerprint; None if the model file had none
    _true_scores: TrueScores | None

    _parameter_constraints: ClassVar[dict[str, list]] = {
        "calibration": [StrOptions({"cv"}), None],
        "hidden_layer_sizes": ["array-like"],
        "layer_norm": ["boolean"],
        "dropout": [Interval(Real, 0, 1, closed="left")],
        "scaling": [StrOptions({"capped", "sqrt", "standard", "minmax"}), None],
        "compact_wide_views": ["boolean"],
        "joined_view": ["boolean"],
        "discount": ["boolean"],
        "agreement": ["boolean"],
        "activation": [StrOptions(set(CHOICES["activation"]) - {None})],
        "fusion": [StrOptions(set(CHOICES["fusion"]))],
        "loss": [StrOptions(set(CHOICES["loss"]))],
        "consistency": [StrOptions(set(CHOICES["consistency"]))],
        "view_loss_weight": [NOT_NEGATIVE],
        "kl_weight": [NOT_NEGATIVE],
        "kl_warmup_epochs": [Interval(Integral, 0, None, closed="left")],
        "average_opinions": ["boolean"],
        "learning_rate_schedule": [StrOptions({"cosine", "constant"})],
        "weight_decay": [NOT_NEGATIVE, StrOptions({"auto"})],
        "batch_size": [_COUNT],
        "max_epochs": [_COUNT, None],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": [_COUNT],
        "verbose": ["verbose"],
        "n_jobs": [_COUNT, Interval(Integral, None, -1, closed="right"), None],
        "random_state": ["random_state"],
    }

    def calibrate(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Base the sets and error bounds on these rows, in place of the folds of `fit`.

        The model must not have been fitted on them, nor on other rows of their groups. Its
        predictions do not change. With `groups`, only one row of each group is used, drawn at
        random, since the guarantees need independent rows.
        """
        views = self._read(X)
        check_same_order(X, y=y, groups=groups)
        target = self._encode_targets(y, "y")
        check_consistent_length(views.matrices[0], target)
        if _fingerprint_of_sample(views) == self._training_sample:
            warn(
                "These look like the rows that the model was fitted on. It is too sure of them, so "
                "its sets and bounds will not hold. Calibrate it on new rows."
            )
        return self._calibrate_on(views, target, groups)

    def check_views(self, X: Any) -> "pd.DataFrame":
        """The state of each view in each row, judged by that row alone.

        Returns
        -------
        (n_samples, n_views) DataFrame
            "ok"; "missing"; "far" from the training data; "stuck" at zero, at one value or at its
            mean; or in "conflict" with the other views.
        """
        views = self._inputs(X)
        states = view_states(self._calibrated_model("check_views"), views, self.n_jobs)
        return _frame(states, self.view_names_, X)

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
        chosen = known.get(label)
        model = self._calibrated_model("explain")
        found = explain(model, views, self._schema.input_columns, self.n_features_in_, chosen)
        return Explanation(
            views=_frame(found.views, self.view_names_, X),
            features=_frame(found.features, self._schema.column_names, X),
            label=names[found.label],
            log_odds=found.log_odds,
            base_log_odds=found.base_log_odds,
        )

    def _encode_targets(self, y: Any, name: str) -> np.ndarray:
        codes = self._target.encode(y, name)
        return codes[:, 0] if self._target.is_exclusive else codes

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Check the settings. If the fit fails, the estimator stays as it was."""
        self._validate_params()
        if not all(isinstance(size, Integral) and size > 0 for size in self.hidden_layer_sizes):
            raise ValueError(
                f"hidden_layer_sizes must list positive integers, got {self.hidden_layer_sizes!r}."
            )
        check_device(self.device)
        with self._unchanged_on_error(), one_blas_thread():
            yield

    def _read_training_data(
        self, X: Any, y: Any, sample_weight: Any, groups: Any = None
    ) -> Samples:
        views = self._fit_schema(X, y=y, sample_weight=sample_weight, groups=groups)
        if len(views.widths) > MAX_VIEWS:
            raise ValueError(f"At most {MAX_VIEWS} views are supported, got {len(views.widths)}.")
        codes = self._fit_target(y, views)
        target = codes[:, 0] if self._target.is_exclusive else codes
        self._takes_roots = self.scaling == "sqrt"
        self._training_sample = _fingerprint_of_sample(views)
        samples = self._as_samples(self._inputs(views), target, sample_weight, groups)
        return samples

    def _inputs(self, X: Any) -> Views:
        """X as the model reads it."""
        views = self._read(X)
        if not self._takes_roots:
            return views
        described = (f"the view {name!r}" for name in self.view_names_)
        return Views(list(map(root_shares, views.matrices, described)), views.mask)

    def _as_samples(self, views: Views, target: np.ndarray, *per_row: Any) -> Samples:
        return Samples.from_views(
            views, target, len(self.classes_) if target.ndim == 1 else 2, *per_row
        )

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        X_val: Any,
        y_val: Any,
        candidate: Candidate,
    ) -> Self:
        with self._fitting():
            samples, validation = self._read_training_data(X, y, sample_weight, groups), None
            if (X_val is None) != (y_val is None):
                raise ValueError("Give both X_val and y_val, or neither.")
            if X_val is not None:
                check_same_order(X_val, y_val=y_val)
                validation = self._as_samples(
                    self._inputs(X_val), self._encode_targets(y_val, "y_val")
                )
                validation = validation.weighted(self.class_weight, self.classes_)
            self._run(self._plan(samples, validation, self._draw_seed()), candidate)
        return self

    def _draw_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _plan(self, samples: Samples, validation: Samples | None, seed: int) -> Plan:
        training = samples.weighted(self.class_weight, self.classes_)
        if self.early_stopping and validation is None:
            training, validation = hold_out(training, self.validation_fraction, seed)
        return (CalibratedPlan if self.calibration else Plan).make(self, training, validation, seed)

    def _train(self, jobs: Sequence[Job]) -> list[Progress]:
        return train(jobs, device=self.device, n_jobs=self.n_jobs, verbose=bool(self.verbose))

    def _run(self, plan: Plan, candidate: Candidate) -> None:
        progress = self._train(plan.jobs(candidate))
        if epochs := [own.n_epochs for own in progress if own.diverged]:
            raise ValueError(
                f"Training diverged in epoch {min(epochs)}: the loss or weights ran away. "
                f"Lower learning_rate (now {candidate.learning_rate:g}), or scale the features."
            )
        fitted = plan.finish(progress)
        warn_of_faults(fitted, plan.training, self.classes_, self.view_names_)
        self._adopt(fitted)

    def _adopt(self, fitted: Fitted) -> None:
        self._model, self.held_out_scores_ = fitted.model, fitted.held_out_scores
        self.history_, self.n_epochs_ = fitted.progress.history, fitted.progress.n_epochs
        self._held_out = self._true_scores = None
        if fitted.held_out:
            probability, rows = fitted.held_out
            self._held_out, self._true_scores = HeldOut.of(probability, rows.target, rows.groups)

    def _calibrate_on(self, views: Views, target: np.ndarray, groups: Any) -> Self:
        if groups is not None:
            rows = one_row_per_group(group_codes(groups, len(target)))
            views, target = views[rows], target[rows]
        probability = self._predict_fields(views, ["probability"])["probability"]
        self._held_out, self._true_scores = HeldOut.of(probability, target, np.arange(len(target)))
        return self

    def _calibrated_model(self, method: str) -> Model:
        if self._model.pool is None:
            raise ValueError(f"{method} needs a model that was fitted with calibration='cv'.")
        return self._model

    def _predict_fields(self, X: Any, names: Sequence[str]) -> dict[str, np.ndarray]:
        views, model = self._inputs(X), self._model
        if views.n_rows > _ROWS_TO_CONSIDER_A_GPU:
            costs = model.cost(views), self.n_jobs, cost_of_prediction(model, views)
            if gpu := choose_gpu_if_large(self.device, *costs):
                from ._torch import predict

                return predict(model, views, names, gpu)
        return model.predict(views, names, self.n_jobs)

    def _fitted_state(self) -> dict[str, Any]:
        return {
            "model": model_to_state(self._model),
            "takes_roots": self._takes_roots,
            "history": dict(self.history_),
            "n_epochs": self.n_epochs_,
            "held_out_scores": self.held_out_scores_,
            "held_out": self._held_out and self._held_out._asdict(),
            "true_scores": self._true_scores and self._true_scores._asdict(),
            "training_sample": self._training_sample,
        }

    def _restore_fitted_state(self, state: dict[str, Any]) -> None:
        self._held_out = state["held_out"] and HeldOutAnswers(**state["held_out"])
        self._model, self._takes_roots = model_from_state(state["model"]), state["takes_roots"]
        self.history_, self.n_epochs_ = dict(state["history"]), state["n_epochs"]
        self.held_out_scores_ = state["held_out_scores"]
        self._true_scores = state["true_scores"] and TrueScores(**state["true_scores"])
        self._training_sample = state.get("training_sample")


def _fingerprint_of_sample(views: Views) -> str:
    return views[:: 1 + views.n_rows // 200].fingerprint()


def _frame(values: np.ndarray, columns: list[str], X: Any) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(values, index=index_of_rows(X), columns=columns)
