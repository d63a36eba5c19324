"""What both estimators share: settings, the final fit and prediction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import check_classification_targets

from .._estimator import MultiViewClassifier
from .._opinion import NamedOpinion
from .._options import CHOICES, MAX_VIEWS, Activation, Consistency, Fusion, Loss
from ._device import Device, check_device, choose_gpu_if_large
from ._diagnosis import warn_of_little_evidence, warn_of_untrained_views
from ._job import Job, Progress
from ._model import OPINION_FIELDS, Model
from ._planning import hold_out, plan_job, plan_model, with_networks
from ._samples import Samples
from ._state import model_from_state, model_to_state, upgrade_version_1
from ._threads import one_blas_thread
from ._training import train

POSITIVE = Interval(Real, 0, None, closed="neither")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
_COUNT = Interval(Integral, 1, None, closed="left")


class BaseTrusted(MultiViewClassifier):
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

    _parameter_constraints: ClassVar[dict[str, list]] = {
        "hidden_layer_sizes": ["array-like"],
        "layer_norm": ["boolean"],
        "dropout": [Interval(Real, 0, 1, closed="left")],
        "scaling": [StrOptions({"capped", "standard", "minmax"}), None],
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

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each sample, (n_samples,)."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities, (n_samples, n_classes) float32, in the order of `classes_`."""
        return self._predict_fields(X, ["probability"])["probability"]

    def predict_opinion(self, X: Any) -> NamedOpinion[np.ndarray]:
        """The fused opinion with its uncertainty, each view's own, and their conflict."""
        return NamedOpinion.of(
            self._predict_fields(X, OPINION_FIELDS), self.view_names_, self.classes_
        )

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
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        views = self._fit_schema(X, y=y, sample_weight=sample_weight, groups=groups)
        if len(views.widths) > MAX_VIEWS:
            raise ValueError(f"At most {MAX_VIEWS} views are supported, got {len(views.widths)}.")
        self.classes_, target = np.unique(check_labels(y), return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, but a classifier needs at least 2.")
        samples = Samples.from_views(views, target, sample_weight)
        self._note_labels(views, target)
        return samples

    def _draw_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _plan(
        self, samples: Samples, validation: Samples | None, seed: int, **candidate: float
    ) -> tuple[Model, Job]:
        training = samples.weighted(self.class_weight, self.classes_)
        if self.early_stopping and validation is None:
            training, validation = hold_out(training, self.validation_fraction, seed)
        model = plan_model(self, training, seed)
        return model, plan_job(self, model, training, validation, seed=seed, **candidate)

    def _train(self, jobs: Sequence[Job]) -> list[Progress]:
        return train(jobs, device=self.device, n_jobs=self.n_jobs, verbose=bool(self.verbose))

    def _fit_model(self, model: Model, job: Job) -> None:
        (progress,) = self._train([job])
        if progress.diverged:
            raise ValueError(
                f"Training diverged in epoch {progress.n_epochs}: the loss or weights ran away. "
                f"Lower learning_rate (now {job.learning_rate:g}), or scale the features."
            )
        self._model = with_networks(model, progress.networks)
        warn_of_little_evidence(self._model, job.training, self.classes_)
        warn_of_untrained_views(self._model, self.view_names_)
        self.history_, self.n_epochs_ = progress.history, progress.n_epochs

    def _predict_fields(self, X: Any, names: Sequence[str]) -> dict[str, np.ndarray]:
        views = self._read(X)
        model = self._model
        if views.n_rows > 10_000 and (
            gpu := choose_gpu_if_large(self.device, model.cost(views), self.n_jobs)
        ):
            from ._torch import predict

            return predict(model, views, names, gpu)
        return model.predict(views, names, self.n_jobs)

    def _fitted_state(self) -> dict[str, Any]:
        model = model_to_state(self._model)
        return {"model": model, "history": dict(self.history_), "n_epochs": self.n_epochs_}

    def _restore_fitted_state(self, state: dict[str, Any], version: int) -> None:
        model = state["model"]
        if version == 1:
            model, self.compact_wide_views = upgrade_version_1(model, self._schema.widths), False
        self._model = model_from_state(model)
        self.history_, self.n_epochs_ = dict(state["history"]), state["n_epochs"]


def check_labels(y: Any) -> np.ndarray:
    labels = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
    check_classification_targets(labels)
    return labels
