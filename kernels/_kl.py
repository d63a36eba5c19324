"""KL divergence to the uniform Dirichlet, from an opinion without its evidence for the target.

With f(e, c) the `gamma_remainder` at c + e:  KL = f(sum_wrong e, K) - sum_wrong f(e, 1).
"""

import triton
import triton.language as tl

from ._evidence import Dirichlet, Strength
from ._gamma import gamma_remainder, inverse_and_belief, trigamma_excess
from ._math import at_least, power_of_two, reciprocal
from ._spec import Spec, real
from ._tile import sum_where


@triton.jit
def _to_common_scale(x: tl.tensor, opinion: Dirichlet) -> tl.tensor:
    """The wrong classes have a scale of their own, since the target's may dwarf them."""
    return x * power_of_two(opinion.exponent - opinion.strength.wrong_exponent, x.dtype)


@triton.jit
def kl_sums(opinion: Dirichlet, is_wrong: tl.tensor) -> tl.tuple:
    total = sum_where(is_wrong, _to_common_scale(opinion.evidence, opinion), 0)
    return total, sum_where(is_wrong, gamma_remainder(opinion.evidence, opinion.exponent, 1), 0)


@triton.jit
def kl_value(sums: tl.tuple, strength: Strength, spec: Spec) -> tl.tensor:
    total, parts = sums
    return at_least(gamma_remainder(total, strength.wrong_exponent, spec.classes) - parts, 0)


@triton.jit
def kl_gradient(
    sums: tl.tuple, opinion: Dirichlet, is_wrong: tl.tensor, scaled: tl.constexpr, spec: Spec
) -> tl.tensor:
    total, top = sums[0], opinion.strength.wrong_exponent
    whole_inverse, whole_belief = inverse_and_belief(total, top, spec.classes)
    whole_excess = whole_belief * trigamma_excess(whole_inverse)

    inverse, belief = inverse_and_belief(opinion.evidence, opinion.exponent, 1)
    alpha = _to_common_scale(
        opinion.evidence + power_of_two(-opinion.exponent, real(spec)), opinion
    )
    share = alpha * reciprocal(total + spec.classes * power_of_two(-top, real(spec)))
    by_log_alpha = share * (spec.classes * belief - whole_excess) - whole_belief
    by_log_alpha += belief * trigamma_excess(inverse)
    return tl.where(is_wrong, by_log_alpha if scaled else by_log_alpha * inverse, 0)
