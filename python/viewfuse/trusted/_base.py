"""What both estimators share: settings, the final fit and prediction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import torch
from scipy import sparse
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from .._estimator import MultiViewClassifier
from .._opinion import NamedOpinion
from .._options import CHOICES, MAX_VIEWS, Activation, Consistency, Fusion, Loss
from .._views import Matrix
from ._device import own_modes, prediction_device, training_device
from ._diagnosis import warn_of_faults
from ._job import Job
from ._model import FIELDS
from ._samples import Samples
from ._state import model_from_state, model_to_state
from ._table import row_blocks
from ._training import train

POSITIVE = Interval(Real, 0, None, closed="neither")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
_COUNT = Interval(Integral, 1, None, closed="left")


class BaseTrusted(MultiViewClassifier):
    hidden_layer_sizes: Sequence[int]
    layer_norm: bool
    dropout: float
    scaling: str | None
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
    device: str | torch.device
    random_state: int | np.random.RandomState | None

    _parameter_constraints: ClassVar[dict[str, list]] = {
        "hidden_layer_sizes": ["array-like"],
        "layer_norm": ["boolean"],
        "dropout": [Interval(Real, 0, 1, closed="left")],
        "scaling": [StrOptions({"capped", "standard", "minmax"}), None],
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
        "device": [str, torch.device],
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
        return NamedOpinion.of(self._predict_fields(X, FIELDS), self.view_names_, self.classes_)

    @contextmanager
    def _fitting(self) -> Iterator[torch.device]:
        """Check the settings. If the fit fails, the estimator stays as it was."""
        self._validate_params()
        if not all(isinstance(size, Integral) and size > 0 for size in self.hidden_layer_sizes):
            raise ValueError(
                f"hidden_layer_sizes must list positive integers, got {self.hidden_layer_sizes!r}."
            )
        device = training_device(self.device)
        with self._unchanged_on_error(), own_modes(device, grad=True):
            yield device

    def _read_training_data(
        self, X: Any, y: Any, sample_weight: Any, device: torch.device, groups: Any = None
    ) -> tuple[list[Matrix], Samples]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        encoded = self._fit_schema(X, y=y, sample_weight=sample_weight, groups=groups)
        views = encoded.with_nan_rows()
        if len(views) > MAX_VIEWS:
            raise ValueError(f"At most {MAX_VIEWS} views are supported, got {len(views)}.")
        self.classes_, target = np.unique(check_labels(y), return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, but a classifier needs at least 2.")
        samples = Samples.from_views(views, target, sample_weight, device)
        self._note_labels(encoded, target)
        return views, samples

    def _draw_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _fit_job(self, job: Job) -> None:
        (progress,) = train([job], verbose=bool(self.verbose))
        if progress.diverged:
            raise ValueError(
                f"Training diverged in epoch {progress.n_epochs}: the loss or weights ran away. "
                f"Lower learning_rate (now {job.learning_rate:g}), or scale the features."
            )
        warn_of_faults(job, self.classes_, self.view_names_)
        self._adopt(job)
        self.history_, self.n_epochs_ = progress.history, progress.n_epochs

    def _adopt(self, job: Job) -> None:
        self._model = job.model.cpu().requires_grad_(False).eval()

    def _predict_fields(self, X: Any, names: Sequence[str]) -> dict[str, np.ndarray]:
        views = self._read(X)
        n_rows, model = views.n_rows, self._model
        blocks = row_blocks(n_rows, model.values_per_row)
        # One block is done on the CPU sooner than the model could be sent to a GPU.
        device = prediction_device(self.device if len(blocks) > 1 else "cpu")
        fields: dict[str, np.ndarray] = {}
        with own_modes(device, grad=False):
            if device.type != "cpu":
                model = deepcopy(model).to(device)
            for block in blocks:
                parts = views[block].with_nan_rows()
                batch = np.hstack([p.toarray() if sparse.issparse(p) else p for p in parts])
                found = model(torch.from_numpy(batch).to(device), bool(np.isnan(batch.min())))
                for name in names:
                    if name not in fields:
                        fields[name] = np.empty((n_rows, *found[name].shape[1:]), np.float32)
                    fields[name][block] = found[name].cpu().numpy()
        return fields

    def _fitted_state(self) -> dict[str, Any]:
        """Everything fitted but the classes and features, as JSON values and NumPy arrays."""
        check_is_fitted(self)
        model = model_to_state(self._model)
        return {"model": model, "history": dict(self.history_), "n_epochs": self.n_epochs_}

    def _restore_fitted_state(self, state: dict[str, Any], version: int) -> None:
        self._model = model_from_state(state["model"], self._schema.widths)
        self.history_, self.n_epochs_ = dict(state["history"]), state["n_epochs"]


def check_labels(y: Any) -> np.ndarray:
    labels = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
    check_classification_targets(labels)
    return labels
