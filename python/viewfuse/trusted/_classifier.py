"""TrustedClassifier."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from .._evidential.presets import preset
from .._members.settings import Candidate
from ._base import OneClassPerRow
from ._parameters import CANDIDATE_CONSTRAINTS, CONSTRAINTS


@dataclass(kw_only=True, eq=False, repr=False)
class TrustedClassifier(Candidate, OneClassPerRow):
    """Classify from several views, and say how far to trust each answer.

    Each view has a small network that turns its features into evidence for each class. A joined
    network, a linear model and boosted trees read all views together. These members' opinions are
    fused into one, by weights that `fit` learns on rows that the members did not see.

    X is one (n_samples, n_features) matrix or frame, or a list or dict of views. A view whose row
    is all NaN is missing from that sample. Any other NaN is a blank cell.

    Parameters
    ----------
    view_sizes : list of int, optional
        Each view's width, for at most 32 views. Without it, a matrix is one view.
    views, categorical, text
        As in `CISFClassifier`: named views, and the columns that hold categories or free text.
    group_column : str or int, optional
        The column of X that names each row's subject. It does what `groups` does in `fit`, and
        also travels through pipelines and searches. It is no feature, and prediction needs none.
    absent_columns : "error", "unknown" or "zero"
        What to do if a later X lacks some of a view's columns. An unknown column pushes the answer
        neither way. "zero" is for counts.
    calibration : "cv" or None
        "cv" learns the fusion from up to five folds, which makes the probabilities calibrated, and
        gives `held_out_scores_`, sets, error bounds, `typicality`, `check_views` and `explain`.
        None trains one set of networks, with no other member, and fuses them by a fixed rule.
    trees : bool or "auto"
        Add boosted trees, which read all but the sparse columns. "auto" does so with `joined_view`,
        unless the classes and columns are so many that the trees would take most of the time.
    view_estimators : classifier, or dict of them by view name, optional
        scikit-learn classifiers to use in place of the views' networks. Each gets its view's
        columns as X has them. Such a model pickles, but cannot be saved or exported.
    panel_size : int, optional
        Choose this many input columns by stability selection, and fit a model that needs no other.
    hidden_layer_sizes : list of int, or "auto"
        Of every network. Empty for linear networks. "auto" is one layer whose size follows the
        table, and lets a view with more columns than rows train in the span of its rows.
    layer_norm : bool
        Normalise each hidden layer before its ReLU.
    dropout : float in [0, 1)
        The share of hidden units dropped in training. Unless it is 0, a view that has more features
        than there are rows also loses up to half of its inputs.
    scaling : "rank", "capped", "sqrt", "standard", "minmax", None, or a dict of them by view name
        "rank" maps each value to the normal score of its training rank, so skew and outliers do no
        harm; a view that a dict leaves out gets it. "capped" standardises, but shrinks a feature
        further if a training value would still lie beyond 6. "sqrt" is for histograms: it replaces
        each row of a view by the square roots of its shares, and then does as "capped".
    compact_wide_views : bool
        A network on over 4,096 features gets fewer units in its first layer. A view of at least
        1,024 features that is 95% zeros is not centred, and a step changes only the weights of the
        features in its batch.
    joined_view : bool
        Add a network on all features, which learns what views show only together; it needs 2 to 31
        views. Calibration also adds a linear model on all features. Linear members and the trees
        still count in a sample that lacks a view; a joined network with hidden layers does not.
    discount : bool
        In prediction, give less weight to a view that lies far from the training data, and none to
        one that is stuck.
    agreement : bool
        In prediction, give less weight to a view that the others contradict. Without this and
        without calibration, prediction uses `fusion` as training does.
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
    batch_size : int or "auto"
        The most rows in a batch. An epoch's batches are of equal size, to within one row. "auto"
        is 128, or 64 for a small table with many classes.
    max_epochs : int, optional
        By default 20: fewer on many rows, and more if that would make under 120 steps (up to 400
        for many classes). Without calibration, 30 epochs or 400 steps.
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
    device : "cpu", "auto", "cuda" or "cuda:N"
        Where the networks train. "auto" takes a GPU if there is a usable one. The GPU path has
        never run on a GPU.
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
        "copies" counts the rows that repeat another, which the other figures count once.
    held_out_probabilities_ : (n_samples, n_classes) DataFrame, or None without calibration
        What the members that had not seen a training row answered. NaN where a row was never held
        out. A model file does not keep it.
    panel_ : DataFrame, or None without `panel_size`
        For each chosen column: its "view", the "frequency" with which halves of the rows chose it,
        and its "direction". With two classes that is 1 if high values go with the second class,
        and otherwise -1. With more, it names the class. A category or a text has none.
    has_typicality_ : bool
    n_calibration_rows_ : int
        The held-out rows on which sets and bounds rest.
    n_epochs_ : int
        The epochs that were run.
    history_ : dict of arrays with one row per epoch
        "loss", "error" and "view_error" (n_epochs, n_views), over the training batches. With
        validation rows, also "validation_brier", "validation_error" and "validation_view_error".
        They describe one set of networks before calibration: the first fold's, on under 1,000 rows.
    """

    _parameter_constraints: ClassVar[dict[str, list]] = CONSTRAINTS | CANDIDATE_CONSTRAINTS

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

        Give `groups` or set `group_column` if several rows come from one subject: rows that are
        held out then come from other subjects than those trained on. `X_val` and `y_val` are
        scored after each epoch, for `history_` and for early stopping. A fit that diverges raises
        ValueError. One that fails leaves the estimator as it was.
        """
        return self._fit(X, y, sample_weight, groups, X_val, y_val, self)
