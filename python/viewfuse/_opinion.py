"""The result of fusing views."""

from dataclasses import dataclass
from typing import Generic, TypeVar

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
