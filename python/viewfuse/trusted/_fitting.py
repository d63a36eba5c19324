"""An estimator's side of a fit: from X and y to samples, and from the result to attributes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from .._common.checks import require_array
from .._common.messages import warn
from .._common.threads import one_blas_thread
from .._data.copies import TrainingSketch, merge_groups
from .._data.rows import check_same_order, index_of_rows, read_weights
from .._data.views import Views, root_shares, spans
from .._estimator import MultiViewClassifier
from .._features.panel import restricted
from .._features.samples import Samples, ViewsWithTables
from .._fusion.folds import copies_among, hold_out, without_copies
from .._members.descent import Diverged
from .._members.settings import Candidate
from ._diagnosis import FEWEST_VIEW_ROWS, warn_of_faults
from ._fit import fit_models
from ._parameters import Parameters, Settings, check_parameters, settings_for
from ._state import Fitted


class FittingTrusted(Parameters, MultiViewClassifier):
    _fixed_settings: ClassVar[dict[str, Any]] = {}  # fields of NetworkSettings

    _fitted: Fitted
    _takes_roots: list[bool]  # by view
    _views_with_estimators: list[int]
    # What lets `calibrate` refuse rows. A file of version 2 has a digest, and no sketch.
    _was_grouped: bool
    _sketches: list[TrainingSketch]
    _digest: str | None

    @property
    def _is_calibrated(self) -> bool:
        return getattr(self, "calibration", "cv") is not None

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
            if (X_val is None) != (y_val is None):
                raise ValueError("Give both X_val and y_val, or neither.")
            samples, copies, settings = self._read_training_data(X, y, sample_weight, groups)
            validation = None
            if X_val is not None:
                check_same_order(X_val, y_val=y_val)
                validation = Samples.of(
                    self._inputs(X_val), self._target, self._target.encode(y_val, "y_val")
                )
                if self.early_stopping:
                    self._sketches.append(TrainingSketch.of(self._read(X_val)))
                validation = validation.weighted(getattr(self, "class_weight", None))
            self._run(X, samples, validation, copies, settings, candidate)
        return self

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Check the parameters. If the fit fails, the estimator stays as it was."""
        self._validate_params()
        check_parameters(self, self._is_calibrated)
        with self._unchanged_on_error(), one_blas_thread():
            yield

    def _read_training_data(
        self, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[Samples, np.ndarray, Settings]:
        """All rows of X, the codes that its copies share, and the settings."""
        views = self._fit_schema(X, y=y, sample_weight=sample_weight, groups=groups)
        codes = self._fit_target(y, views)
        weight = None if sample_weight is None else read_weights(sample_weight, views.n_rows)
        groups = self._read_groups(X, groups, views)
        self._was_grouped = groups is not None
        if groups is not None and groups.max() == 0:
            if self._is_calibrated and len(groups) > 1:
                warn(
                    "All training rows are of one group, so the calibration holds out rows of that "
                    "group. It may be too sure of other groups."
                )
            groups = None
        settings = settings_for(
            self, self._schema, self._is_calibrated, groups is not None, **self._fixed_settings
        )
        self._takes_roots = [scaling == "sqrt" for scaling in settings.scalings]
        self._views_with_estimators = list(settings.estimators)
        self._sketches, self._digest = [TrainingSketch.of(views)], None
        samples = Samples.of(self._as_inputs(views, X), self._target, codes, weight, groups)
        return samples, copies_among(views, groups), settings

    def _prepare(
        self, samples: Samples, validation: Samples | None, copies: np.ndarray, settings: Settings
    ) -> tuple[Samples, Samples | None, np.ndarray]:
        """The training and validation rows, and for each row of X the one that stands for it."""
        training = samples.weighted(getattr(self, "class_weight", None))
        if self._is_calibrated:
            counts = training.present.sum(axis=0)
            if (is_rare := (counts > 0) & (counts < min(FEWEST_VIEW_ROWS, counts.max() / 2))).any():
                training = training.without_views(is_rare)
        grouped = (
            merge_groups(training.groups, copies[training.rows])
            if copies.max() + 1 < len(copies)
            else training.groups
        )
        training, stands_for = replace(training, groups=grouped), np.full(len(copies), -1)
        if self.early_stopping and validation is None:
            training, validation = hold_out(training, self.validation_fraction, settings.fold_seed)
        rows = training.rows
        if self._is_calibrated:
            training, stands_for[rows] = without_copies(training, copies[rows])
        return training, validation, stands_for

    def _run(
        self,
        X: Any,
        samples: Samples,
        validation: Samples | None,
        copies: np.ndarray,
        settings: Settings,
        candidate: Candidate,
    ) -> None:
        training, validation, stands_for = self._prepare(samples, validation, copies, settings)
        (fitted,) = fit_models(training, validation, settings, [candidate])
        if isinstance(fitted, Diverged):
            raise fitted
        if fitted.panel:
            columns = fitted.panel.columns_by_view(settings.input_columns, samples.views.widths)
            training = training.on(restricted(training.views, columns, keeps_empty=False))
            seen = [samples, validation][: len(self._sketches)]
            self._sketches = [
                TrainingSketch.of(restricted(own.views, columns, False)) for own in seen if own
            ]
        if fitted.held_out_scores is not None:
            fitted.held_out_scores["copies"] = int(len(copies) - copies.max() - 1)
        self._adopt(replace(fitted, held_out=None))
        self._report(fitted, training)
        if fitted.held_out:
            import pandas as pd

            rows, probability = fitted.held_out
            table = np.full((len(training) + 1, len(self.classes_)), np.nan, np.float32)
            table[rows] = self._target.outputs(probability)
            self.held_out_probabilities_ = pd.DataFrame(
                table[stands_for], index_of_rows(X), self._target.output_names
            )

    def _report(self, fitted: Fitted, training: Samples) -> None:
        warn_of_faults(fitted, training, self.view_names_)

    def _adopt(self, fitted: Fitted) -> Self:
        self._fitted, self.history_, self.n_epochs_ = fitted, fitted.history, fitted.n_epochs
        self.held_out_scores_, self.held_out_probabilities_ = fitted.held_out_scores, None
        self.panel_ = None
        if fitted.panel:
            self._adopt_schema(self._schema.restricted(fitted.panel.positions))
            self._takes_roots = [False] * len(self.view_names_)
            self.panel_ = fitted.panel.table(self._schema, self._target)
        return self

    def _inputs(self, X: Any) -> Views:
        """X as the model reads it."""
        return self._as_inputs(self._read(X), X)

    def _as_inputs(self, views: Views, X: Any) -> Views:
        if any(self._takes_roots):
            named = zip(views.matrices, self.view_names_, self._takes_roots, strict=True)
            roots = [
                root_shares(m, f"the view {name!r}") if takes else m for m, name, takes in named
            ]
            views = Views(roots, views.mask, views.unknown)
        if not (estimated := self._views_with_estimators):
            return views
        if views.unknown is not None:
            # A user's estimator would take an unknown column for blanks, so its view is left out.
            is_unknown = [
                v in estimated and views.unknown[s].any() for v, s in enumerate(spans(views.widths))
            ]
            views = Views(views.matrices, views.present & ~np.array(is_unknown), views.unknown)
        return ViewsWithTables(views, self._schema.given_views(X, self.absent_columns))

    def _groups_of_fresh_rows(self, X: Any, groups: Any, views: Views) -> np.ndarray:
        """Codes that calibration rows share with their group and copies. It refuses unfit rows."""
        groups = self._read_groups(X, groups, views)
        if self._was_grouped and groups is None:
            raise ValueError(
                "The model was fitted with groups, so calibrate needs them too: the bounds count "
                "one row per subject. Pass groups, or keep the group column in X."
            )
        is_same = self._digest == views[:: 1 + views.n_rows // 200].fingerprint()
        if is_same or any(sketch.overlaps(views) for sketch in self._sketches):
            raise ValueError(
                "The model was fitted on many of these rows. It is too sure of them, so its sets "
                "and bounds would not hold. Calibrate it on new rows."
            )
        return merge_groups(groups, copies_among(views, groups))

    def _fitted_state(self) -> dict[str, Any]:
        return self._fitted.to_state() | {
            "takes_roots": self._takes_roots,
            "was_grouped": self._was_grouped,
            "sketches": list(map(vars, self._sketches)),
            "digest": self._digest,
        }

    def _restore_fitted_state(self, state: dict[str, Any]) -> None:
        self._adopt(Fitted.from_state(state))
        self._takes_roots, self._views_with_estimators = state["takes_roots"], []
        require_array(np.array(self._takes_roots), "takes_roots", (len(self.view_names_),), "b")
        self._was_grouped, self._digest = state["was_grouped"], state["digest"]
        self._sketches = [TrainingSketch(**own) for own in state["sketches"]]
