"""The result of fusing views."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Array = TypeVar("Array")


@dataclass(frozen=True, eq=False, kw_only=True)
class Opinion(Generic[Array]):
    """What N samples' V views say about K classes, and how sure they are.

    Operators fill it with tensors, estimators with NumPy arrays. It may gain fields.
    A missing view has the vacuous opinion (uncertainty 1) and is in no pair.

    Attributes
    ----------
    evidence : (N, K)
        Fused evidence e. Dempster's rule can overflow it to infinity; no other field does.
    belief : (N, K)
        e / S, with S = K + sum(e).
    probability : (N, K)
        belief + base_rate * uncertainty. Rows sum to 1.
    uncertainty : (N,)
        K / S: 1 without evidence, towards 0 with much.
    entropy : (N,)
        Shannon entropy of `probability`, in bits.
    conflict : (N,)
        Mean of `pairwise_conflict` over the pairs of present views; 0 without a pair.
    view_probability : (N, V, K)
        Each view's own probability.
    view_uncertainty : (N, V)
        Each view's own uncertainty.
    pairwise_conflict : (N, V, V)
        Jensen-Shannon divergence between two views, in bits: 0 if they agree, at most 1.
    """

    evidence: Array
    belief: Array
    probability: Array
    uncertainty: Array
    entropy: Array
    conflict: Array
    view_probability: Array
    view_uncertainty: Array
    pairwise_conflict: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class NamedOpinion(Opinion[Array]):
    """An estimator's opinion, which also knows the names of its rows, views and classes."""

    view_names: list[str]
    classes: Any
    index: Any  # of X, if pandas gave it one

    def to_frame(self) -> Any:
        """A DataFrame with one row per sample, and the index of X if it had one.

        Its columns are label, confidence, uncertainty and conflict, then probability_CLASS for each
        class, and label_VIEW and uncertainty_VIEW for each view. A view without evidence, such as a
        missing one, has no label.
        """
        import pandas as pd

        arrays: Any = self
        columns = {
            "label": self.classes[arrays.probability.argmax(axis=1)],
            "confidence": arrays.probability.max(axis=1),
            "uncertainty": self.uncertainty,
            "conflict": self.conflict,
        }
        for name, probability in zip(self.classes, arrays.probability.T, strict=True):
            columns[f"probability_{name}"] = probability
        for i, name in enumerate(self.view_names):
            labels = pd.Series(
                self.classes[arrays.view_probability[:, i].argmax(axis=1)], dtype=object
            )
            columns[f"label_{name}"] = labels.where(arrays.view_uncertainty[:, i] < 1)
            columns[f"uncertainty_{name}"] = arrays.view_uncertainty[:, i]
        frame = pd.DataFrame(columns)
        return frame if self.index is None else frame.set_axis(self.index)
