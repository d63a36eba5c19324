"""CISFClassifier: one fit, from rows in memory, in chunks or on a Dask cluster."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from .._common.checks import require
from .._common.messages import listing
from .._data.names import Selector, ViewSelectors
from .._data.rows import check_same_order
from .._data.views import Views
from ._base import BaseCISF
from ._dask import DaskRows, holds_dask
from ._model import Model
from ._moments import Moments
from ._plan import choose_form
from ._problem import Problem
from ._rows import TrainingRows, count_scores
from ._settings import Settings


def _has_linear_kernel(estimator: Any) -> bool:
    if estimator.kernel != "linear":
        raise AttributeError("partial_fit needs kernel='linear': landmarks come from all the rows.")
    return True


class CISFClassifier(BaseCISF):
    """Multi-label classification from several views, by common-individual semantic fusion.

    Each view predicts the labels with a low-rank *common* map, which is rewarded for agreeing with
    the other views, and these scores are averaged with learned weights. Each view's *individual*
    map then adds what that average misses. The method is that of Lyu et al., IJCAI 2024;
    docs/cisf-method.md gives the objective and our departures from the paper.

    The weights below are not in the paper's units. Every term of the objective is a mean over the
    samples, on views scaled to a total variance of 1 and relative to nu, the largest eigenvalue of
    the labels' covariance. So a value means the same for any number of rows and any feature scale.

    Parameters
    ----------
    view_sizes : sequence of int, optional
        The number of columns in each view of a matrix X. One of them may be -1, for the rest.
    views : dict, optional
        Each view's name and its columns: names, patterns or positions. Without this or
        `view_sizes`, a matrix is one view.
    categorical : "auto" or columns, default="auto"
        Columns of words are categories. Name the columns whose numbers are categories too.
    text : columns, optional
        Columns of free text. Each becomes a view of TF-IDF weights.
    group_column : column, optional
        Names each row's subject. It is no feature, and a search keeps a subject's rows in one fold.
    absent_columns : {"error", "unknown", "zero"}, default="error"
        What a column that a later X lacks counts as. An unknown one takes its training mean.
    objective : {"joint", "separate"}, default="joint"
        "joint" fits the individual maps together, to the error of the fused common scores. With
        "separate", our reading of the paper, each view must explain the labels by itself. Only
        that objective has the terms of `beta`, `kappa` and `label_correlation`.
    alpha : float, default=0.1
        Reward for HSIC between two views' common scores, in units of 1 / nu. Useful up to 1.
    beta : float or "auto", default="auto"
        Penalty on the covariance of two views' individual scores, in units of squared error.
        "auto" is ``min(0.1, 2 * eta / n_views)``. Any value below ``4 * eta / n_views`` is valid.
    gamma : float, default=0.05
        Nuclear-norm penalty on the common scores, in units of sqrt(nu). Useful up to 0.5.
    eta : float, default=1.0
        Ridge penalty on the individual maps: in units of the views' own ridges if they are joint,
        and of a view's total variance if separate. Useful from 0.1 to 10.
    kappa : float, default=0.1
        Pull of the label correlation towards the identity, in units of nu.
    ridge : float or "auto", default="auto"
        Ridge penalty on each view's own fit, in units of its total variance. "auto" chooses one
        for each view by generalised cross-validation.
    gain : float or "auto", default="auto"
        Factor on the averaged scores. "auto" fits it by least squares; 1 is the paper's rule.
    common, individual, label_correlation : bool, default=True
        False leaves that part out: the paper's ablations nC, nI and nL.
    standardize : bool, default=True
        Give every feature the same variance. Features are centred either way.
    unit_length : bool, default=False
        First scale each row of each view to length 1. If no training row of a view was all zeros,
        such a row counts as missing at prediction. That holds for `scaling` too.
    scaling : {None, "sqrt"}, default=None
        "sqrt" is for histograms and other counts. It replaces each row of each view by the square
        roots of its shares, in place of `standardize` and `unit_length`. No value may be negative.
    class_weight : dict or "balanced", optional
        For classes, it multiplies `sample_weight`. A label matrix takes only "balanced", which
        puts each label's threshold midway between the mean training scores with and without it.
    kernel : {"linear", "rbf"}, default="linear"
        "rbf" gives each view a Gaussian kernel, and adds a view of all the features joined. It is
        slower, and usually more accurate, but not on sparse words.
    n_components : int or "auto", default="auto"
        The most training rows that "rbf" takes as landmarks for each view. "auto" takes every row
        if there are at most 4,096, and otherwise 1,024.
    solver : {"bcd", "alm"}, default="bcd"
        Block coordinate descent, or the paper's augmented Lagrangian method, which has the same
        fixed points and needs more sweeps.
    form : {"auto", "statistics", "samples"}, default="auto"
        Whether `fit` works on covariances or on the samples. The model is the same, and "auto"
        takes the cheaper that fits in memory. `partial_fit` and Dask always use statistics,
        and a fit with gaps, or with every row as a landmark, always uses samples.
    max_iter : int, default=50
        The most sweeps. Reaching it gives a `ConvergenceWarning`.
    tol : float, default=1e-4
        Stop once a sweep changes the view weights, and the maps relative to their size, by less.
    random_state : int or RandomState, optional
        Draws the landmarks of "rbf". Nothing else is random.

    Attributes
    ----------
    common_coef_, individual_coef_ : list of (n_labels, width) arrays
        Each view's two maps, label correlation included, on centred features in their own units.
        With "rbf" they act on the kernel's values at the landmarks, and the joined view comes last.
    coef_ : (n_labels, n_features) array
    intercept_ : (n_labels,) array
        The whole model, for complete rows: ``decision_function(X) = X @ coef_.T + intercept_``.
        Absent with "rbf", `unit_length` or `scaling`. A category has one feature per level, and
        text one per word.
    label_correlation_ : (n_labels, n_labels) array
        The solver's matrix S, which is no finding about the labels. The identity if joint.
    view_weights_ : (n_views,) array
        They sum to 1. A view without variance has weight 0, as have all if no label varies.
    ridge_ : (n_views,) array
    gain_ : float
    objective_history_ : (n_iter_,) array
        The objective after each sweep, before any joint fit. A change of weights may raise it.
    n_iter_ : int
    classes_ : array
        The classes of a 1-D y, or the column numbers of a label matrix.
    label_names_ : list of str, or None
        The names of y's columns, if it had any.
    view_names_ : list of str
    view_sizes_ : tuple of int
        Each view's number of input columns.
    n_features_in_ : int
    feature_names_in_ : array of str, if X had column names
    """

    _moments: Moments | None  # what partial_fit adds to
    _settings: Settings  # as of the last rows, for the solve that partial_fit puts off
    _row_scaling: str | None  # of the rows in the moments

    def __init__(
        self,
        view_sizes: Sequence[int] | None = None,
        *,
        views: ViewSelectors = None,
        categorical: Selector | None = "auto",
        text: Selector | None = None,
        group_column: Selector | None = None,
        absent_columns: str = "error",
        objective: str = "joint",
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
        n_components: int | str = "auto",
        solver: str = "bcd",
        form: str = "auto",
        max_iter: int = 50,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : (n_samples, n_features) matrix or frame, or a list or a dict of views
            Views may be missing from rows, and a blank cell takes its feature's mean. Dask arrays
            and frames must hold numbers, and no NaN.
        y : (n_samples, n_labels) of 0, 1 and NaN for an unknown label, or (n_samples,) classes
        sample_weight : (n_samples,), optional
            If all are whole numbers, they count repeats of the rows. Otherwise only their ratios
            matter. A row without weight, without a view or without a known label is left out.
        """
        settings = Settings.of(self)
        with self._unchanged_on_error():
            self._moments, self._row_scaling = None, settings.row_scaling
            if holds_dask(X):
                if sample_weight is not None or settings.class_weight is not None:
                    raise ValueError(
                        "sample_weight and class_weight need rows in memory, not Dask."
                    )
                self._moments = self._measure_on_cluster(DaskRows(X, y), settings, first=True)
            else:
                rows = self._usable(self._read_rows(X, y, sample_weight))
                self._warn_of_unseen_views(rows)
                # These moments span the constant columns too, in which later chunks may vary.
                is_plain = rows.are_plain(settings)
                if is_plain and choose_form(rows, rows.shapes, settings) == "statistics":
                    self._moments = rows.moments(settings)
            if self._moments:
                self._solve(Problem.from_moments(self._moments, settings), settings)
            else:
                self._solve(Problem.from_rows(rows, settings), settings, rows)
        return self

    @available_if(_has_linear_kernel)
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add rows. The model is the one that `fit` would give on all the rows so far.

        Only the rows' moments are kept, and the solver runs when a prediction or a fitted attribute
        is next wanted. A chunk that is refused changes nothing. The first chunk fixes the
        categories and words, and a blank cell takes its feature's mean over the rows so far.
        Missing views, unknown labels and `class_weight` need all the rows at once, and so `fit`.

        Parameters
        ----------
        X, y
            As in `fit`.
        classes : array, optional
            Every class that will occur. The first call needs it if y is 1-D.
        """
        settings = Settings.of(self)
        if settings.class_weight is not None:
            raise ValueError("partial_fit does not take class_weight. Call fit on all the rows.")
        first = not hasattr(self, "classes_")
        if not first:
            self._refuse_changes(settings, classes)
        with self._unchanged_on_error():
            if holds_dask(X):
                moments = self._measure_on_cluster(DaskRows(X, y), settings, first, classes)
            else:
                rows = self._usable(self._read_chunk(X, y, settings, first, classes), self._means)
                self._refuse_gaps(rows)
                moments = rows.moments(settings)
            if first and classes is None and self._target.is_exclusive:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            if not np.isfinite(moments.scatter.diagonal()).all():
                raise ValueError("A feature of this chunk is too large: its variance overflows.")
            self._moments = self._moments + moments if not first and self._moments else moments
            self._model, self._settings = None, settings
            self._row_scaling = settings.row_scaling
        return self

    def _read_chunk(
        self, X: Any, y: Any, settings: Settings, first: bool, classes: Any
    ) -> TrainingRows:
        if first:
            rows, self._means = self._read_rows(X, y, classes=classes), None
        else:
            check_same_order(X, y=y)
            rows = TrainingRows(self._read(X), self._target, self._target.encode(y), None)
            check_consistent_length(rows.views.present, rows.codes)
        choose_form(rows, rows.shapes, replace(settings, form="statistics"))  # it checks the memory
        return rows

    def _refuse_gaps(self, rows: TrainingRows) -> None:
        if rows.has_gaps:
            lacking = np.compress(~rows.views.present.all(axis=0), self.view_names_)
            gap = f"some lack {listing(lacking)}" if len(lacking) else "y contains NaN"
            raise ValueError(
                f"partial_fit needs rows with every view and every label, but {gap}. Drop those "
                "rows, or call fit, which takes gaps."
            )
        # Zeros in place of a feature's blanks would stay in the moments, whatever came later.
        if self._means and (is_unseen := np.concatenate(self._means.counts) == 0).any():
            column = self._schema.describe(self._schema.input_columns[is_unseen.argmax()])
            raise ValueError(
                f"The column {column} is blank throughout the first chunk, so there is no mean to "
                "fill it with. Start with a chunk that has values for it, or leave it out."
            )

    def _refuse_changes(self, settings: Settings, classes: Any) -> None:
        if self._moments is None:
            raise ValueError(
                "partial_fit cannot continue this fit, which kept no moments. Fit with "
                "kernel='linear' and form='statistics' on rows without gaps or weights, or use "
                "partial_fit from the start."
            )
        if settings.row_scaling != self._row_scaling:
            raise ValueError("scaling and unit_length cannot change between calls to partial_fit.")
        named = classes is not None and self._target.is_exclusive
        if named and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} differs from the earlier {self.classes_!r}.")

    def _measure_on_cluster(
        self, rows: DaskRows, settings: Settings, first: bool, classes: Any = None
    ) -> Moments:
        if settings.kernel != "linear":
            raise ValueError("Dask data needs kernel='linear'. Fit 'rbf' on rows in memory.")
        if first and classes is None:
            classes = rows.distinct_values()
        X, y = rows.first_row
        self._read_chunk(X, y, settings, first, classes)
        means, moments = rows.measure(self._schema, self._target, settings)
        self._means = self._means + means if self._means else means
        return moments

    def _solved(self) -> Model:
        check_is_fitted(self)
        if self._model is None and self._moments:
            self._solve(Problem.from_moments(self._moments, self._settings), self._settings)
        return super()._solved()

    def _fitted_state(self) -> dict[str, Any]:
        if self._moments is None or self._moments.count >= 2:
            self._solved()
        return super()._fitted_state() | {
            "moments": self._moments and self._moments.to_state(),
            "row_scaling": self._row_scaling,
        }

    def _restore_fitted_state(self, state: dict[str, Any]) -> None:
        super()._restore_fitted_state(state)
        self._moments, self._row_scaling = None, state["row_scaling"]
        if state["moments"] is not None:
            widths = (*self._schema.widths, count_scores(self._target))
            self._moments = Moments.from_state(state["moments"], widths)
        if self._model is None:
            require(self._moments, "model")
            self._settings = Settings.of(self)

    def _try_out(self, views: Views) -> None:
        if self._model is not None:  # there is none after one row, which is too few to solve
            super()._try_out(views)
