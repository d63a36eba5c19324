"""TrustedClassifier."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from .._estimator import check_same_order
from .._names import Selector, ViewSelectors
from .._options import Activation, Consistency, Fusion, Loss
from .._presets import preset
from ._base import NOT_NEGATIVE, POSITIVE, BaseTrusted, check_labels
from ._device import Device
from ._samples import Samples


class TrustedClassifier(BaseTrusted):
    """Classify from several views, and say how far to trust each answer.

    A small network a view turns its features into evidence for each class. The views' opinions are
    fused into one, whose uncertainty grows when views are missing or unlike the training data.

    X is one (n_samples, n_features) matrix that `view_sizes` cuts, or a list of 2-D views; arrays,
    DataFrames and sparse matrices all work. A view whose row is all NaN is missing from that
    sample. Any other NaN takes the feature's training mean.

    Parameters
    ----------
    view_sizes : list of int, optional
        Each view's width, for at most 32 views. Without it, a matrix is one view.
    views, categorical, text
        As in `CISFClassifier`: named views, and the columns that hold categories or free text.
    hidden_layer_sizes : list of int
        Of every view's network. Empty for linear networks.
    layer_norm : bool
        Normalise each hidden layer before its ReLU.
    dropout : float in [0, 1)
        The share of hidden units dropped in training. Unless it is 0, a view that has more features
        than there are rows also loses up to half of its inputs.
    scaling : "capped", "standard", "minmax" or None
        "capped" standardises, but shrinks a feature further if a training value would still lie
        beyond 6, as a rare word's count does.
    joined_view : bool
        Add a network on all features, which learns what views show only together. It counts in the
        fused opinion of samples that have every view. It needs 2 to 31 views.
    discount : bool
        In prediction, shrink the evidence of a view that lies far from the training data.
    agreement : bool
        In prediction, fuse by a weighted product that gives less say to a view which the others
        contradict. If False, prediction uses `fusion` as training does.
    activation, fusion, loss, consistency, consistency_weight, view_loss_weight, average_opinions
        The training loss: see `viewfuse.ops.trusted_loss`.
    kl_weight : float
        The weight of the KL term once it has warmed up.
    kl_warmup_epochs : int
        The epochs over which that weight rises linearly.
    learning_rate : float
        Adam's.
    learning_rate_schedule : "cosine" or "constant"
    weight_decay : float or "auto"
        The L2 penalty, as in `torch.optim.Adam`. "auto" is about 1 / n_samples. With
        `layer_norm`, the biases and the output layer take none.
    batch_size : int
        The most rows in a batch. An epoch's batches are of equal size, to within one row.
    max_epochs : int, optional
        By default 30, or as many as make 400 steps if that is more.
    class_weight : dict or "balanced", optional
        Multiplies `sample_weight`.
    early_stopping : bool
        Stop when the Brier score on validation rows has not improved for `n_iter_no_change`
        epochs, and keep the best epoch's weights.
    validation_fraction : float in (0, 1)
        The share of rows that early stopping holds out, unless `fit` is given `X_val`.
    n_iter_no_change : int
    verbose : bool
        Show a progress bar.
    device : "auto", "cpu", "cuda" or "cuda:N"
        "auto" takes a GPU if there is one. The fitted model is kept on the CPU.
    random_state : int or RandomState, optional
        Repeats a fit, and leaves the global generators of NumPy and torch alone.

    Attributes
    ----------
    classes_ : (n_classes,)
    view_sizes_ : tuple of int
    n_features_in_ : int
    feature_names_in_ : (n_features,), if X had column names
    n_epochs_ : int
        The epochs that were run.
    history_ : dict of arrays with one row an epoch
        "loss", "error" and "view_error" (n_epochs, n_views), over the training batches. With
        validation rows, also "validation_brier", "validation_error" and "validation_view_error".
    """

    learning_rate: float
    consistency_weight: float

    _parameter_constraints: ClassVar[dict[str, list]] = BaseTrusted._parameter_constraints | {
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
        hidden_layer_sizes: Sequence[int] = (256,),
        layer_norm: bool = True,
        dropout: float = 0.3,
        scaling: str | None = "capped",
        compact_wide_views: bool = True,
        joined_view: bool = True,
        discount: bool = True,
        agreement: bool = True,
        activation: Activation = "exp",
        fusion: Fusion = "sum",
        loss: Loss = "log",
        consistency: Consistency = "entropy",
        consistency_weight: float = 0.1,
        view_loss_weight: float = 1.0,
        kl_weight: float = 0.0,
        kl_warmup_epochs: int = 0,
        average_opinions: bool = False,
        learning_rate: float = 5e-3,
        learning_rate_schedule: str = "cosine",
        weight_decay: float | str = "auto",
        batch_size: int = 128,
        max_epochs: int | None = None,
        class_weight: dict | str | None = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        verbose: bool = False,
        n_jobs: int | None = None,
        device: Device = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self._store_parameters(locals())

    @classmethod
    def from_preset(cls, name: str, **overrides: Any) -> Self:
        """The method of "tmdl-oa", "tmc" or "ecml" as published, with none of our additions."""
        recipe = preset(name)
        return cls(**recipe.loss | recipe.training | overrides)

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Train on X and its (n_samples,) labels.

        `X_val` and `y_val` are scored after each epoch, for `history_` and for early stopping.
        A fit that diverges raises ValueError. One that fails leaves the estimator as it was.
        """
        with self._fitting():
            samples = self._read_training_data(X, y, sample_weight)
            validation = self._read_validation_data(X_val, y_val)
            rates = {
                "learning_rate": self.learning_rate,
                "consistency_weight": self.consistency_weight,
            }
            self._fit_model(*self._plan(samples, validation, self._draw_seed(), **rates))
        return self

    def _read_validation_data(self, X: Any, y: Any) -> Samples | None:
        if X is None and y is None:
            return None
        if X is None or y is None:
            raise ValueError("Give both X_val and y_val, or neither.")
        labels = check_labels(y)
        if unknown := set(labels.tolist()) - set(self.classes_.tolist()):
            raise ValueError(f"y_val holds the class {unknown.pop()!r}, which y does not.")
        check_same_order(X, y_val=y)
        samples = Samples.from_views(self._read(X), np.searchsorted(self.classes_, labels), None)
        return samples.weighted(self.class_weight, self.classes_)
