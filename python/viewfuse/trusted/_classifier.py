"""TrustedClassifier."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from .._data.names import Selector, ViewSelectors
from .._evidential.options import Activation, Consistency, Fusion, Loss
from .._evidential.presets import preset
from ._base import NOT_NEGATIVE, POSITIVE, BaseTrusted
from ._device import Device
from ._one_class import OneClassPerRow
from ._planning import Candidate


class TrustedClassifier(OneClassPerRow):
    """Classify from several views, and say how far to trust each answer.

    Each view has a small network that turns its features into evidence for each class. The views'
    opinions are fused into one, by weights that `fit` learns on rows that the networks did not see.
    Its uncertainty grows when views are missing or unlike the training data.

    X is one (n_samples, n_features) matrix or frame, or a list or dict of views. A view whose row
    is all NaN is missing from that sample. Any other NaN takes the feature's training mean.

    Parameters
    ----------
    view_sizes : list of int, optional
        Each view's width, for at most 32 views. Without it, a matrix is one view.
    views, categorical, text
        As in `CISFClassifier`: named views, and the columns that hold categories or free text.
    calibration : "cv" or None
        "cv" learns the fusion from five folds, which makes the probabilities calibrated, and gives
        `held_out_scores_`, sets, error bounds, `check_views` and `explain`. None trains one set of
        networks in about a third of the time, and fuses them by a fixed rule.
    hidden_layer_sizes : list of int
        Of every view's network. Empty for linear networks.
    layer_norm : bool
        Normalise each hidden layer before its ReLU.
    dropout : float in [0, 1)
        The share of hidden units dropped in training. Unless it is 0, a view that has more features
        than there are rows also loses up to half of its inputs.
    scaling : "capped", "sqrt", "standard", "minmax" or None
        "capped" standardises, but shrinks a feature further if a training value would still lie
        beyond 6, as a rare word's count does. "sqrt" is for histograms and other counts: it first
        replaces each row of each view by the square roots of its shares.
    compact_wide_views : bool
        A network on over 4,096 features gets fewer units in its first layer. A view of at least
        1,024 features that is 95% zeros is scaled by each feature's largest value and not centred,
        and a step changes only the weights of the features in its batch.
    joined_view : bool
        Add a network on all features, which learns what views show only together; it needs 2 to 31
        views. Calibration also adds a linear model on all features. Both count only in samples
        that have every view.
    discount : bool
        In prediction, give less say to a view that lies far from the training data. With
        calibration, a view that is stuck has none.
    agreement : bool
        In prediction, give less say to a view that the others contradict. Without this and without
        calibration, prediction uses `fusion` as training does.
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
        By default 20, or as many as make 200 steps if that is more (up to 400 for many classes).
        Without calibration, 30 epochs or 400 steps.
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
    n_jobs : int, optional
        The threads on the CPU; no result depends on their number. By default, the cores that this
        process may use, within OMP_NUM_THREADS. Negative values count back from all cores.
    device : "auto", "cpu", "cuda" or "cuda:N"
        "auto" takes a GPU only for a job that is large enough to repay starting one.
    random_state : int or RandomState, optional
        Repeats a fit, and leaves the global generators of NumPy and torch alone.

    Attributes
    ----------
    classes_ : (n_classes,)
    view_sizes_ : tuple of int
    n_features_in_ : int
    feature_names_in_ : (n_features,), if X had column names
    held_out_scores_ : dict, or None without calibration
        "accuracy", "macro_f1", "log_loss", "calibration_error" and "mean_uncertainty" on the
        folds' "rows", and the "baseline_accuracy" and "baseline_log_loss" of the class frequencies.
    n_epochs_ : int
        The epochs that were run.
    history_ : dict of arrays with one row per epoch
        "loss", "error" and "view_error" (n_epochs, n_views), over the training batches. With
        validation rows, also "validation_brier", "validation_error" and "validation_view_error".
        They describe one set of networks before calibration: the first fold's, on under 1,000 rows.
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
        calibration: str | None = "cv",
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
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Train on X and its (n_samples,) classes.

        Give `groups` if several rows come from one subject: rows that are held out then come from
        other subjects than those trained on. `X_val` and `y_val` are scored after each epoch, for
        `history_` and for early stopping. A fit that diverges raises ValueError. One that fails
        leaves the estimator as it was.
        """
        candidate = Candidate(self.learning_rate, self.consistency_weight)
        return self._fit(X, y, sample_weight, groups, X_val, y_val, candidate)
