// KL divergence to the uniform Dirichlet, from an opinion without its evidence for the target.
//
// With F(x, c) = lgamma(x) - (x - c) psi(x) + x, which grows only as log x, and f = F(x, c) - F(c,
// c):
//   KL = f(K + sum_wrong e, K) - sum_wrong f(1 + e, 1).
#pragma once

#include "evidential/simd/gamma_series.h"
#include "evidential/simd/tile.h"

namespace viewfuse::evidential {
namespace {

// x = c + evidence * 2^exponent
struct GammaArgument {
  Vec inverse;   // 1 / x
  Vec belief;    // (x - c) / x
  Vec log_rise;  // log((x + kShift) / (c + kShift))

  VIEWFUSE_INLINE GammaArgument(Vec evidence, Vec exponent, Vec unit, Real c) {
    const Vec scaled_inverse = 1 / (evidence + c * unit), rise = evidence * (1 / (c + kShift));
    inverse = unit * scaled_inverse;
    belief = evidence * scaled_inverse;
    log_rise = log(rise + unit, rise + (unit - 1)) + exponent * kLn2;
  }

  // F(x, c), up to a term in c alone.
  VIEWFUSE_INLINE Vec remainder(Real c) const {
    const Vec ratio = 1 / (Real(kShift) * inverse + 1), inverse_z = inverse * ratio;
    Vec product = ratio, steps = splat(1);  // prod_j (x + j) / z and sum_j x / (x + j)
    for (int j = 1; j < kShift; ++j) {
      const Vec growth = Real(j) * inverse + 1;
      product *= growth * ratio;
      steps += 1 / growth;
    }
    const Vec square = inverse_z * inverse_z;
    steps += ratio * (inverse_z * polynomial<kSeriesTerms>(square, kDigammaTerm) + kHalf);
    return (c - kHalf) * log_rise - log(product) + belief * steps +
           inverse_z * polynomial<kSeriesTerms>(square, kLgammaTerm);
  }
};

class KlTerm {
 public:
  explicit KlTerm(const Tile& tile)
      : tile_(tile),
        classes_(Real(tile.classes)),
        class_origin_(origin(1)),
        whole_origin_(origin(classes_)) {}

  // Returns the divergence and, given a `weight`, adds its gradient times that weight.
  Vec operator()(const Dirichlet& opinion, const Vec* weight) const {
    return opinion.scaled() ? evaluate<true>(opinion, weight) : evaluate<false>(opinion, weight);
  }

 private:
  static Vec origin(Real c) { return GammaArgument(kZero, kZero, splat(1), c).remainder(c); }

  template <bool kScaled>
  Vec evaluate(const Dirichlet& opinion, const Vec* weight) const {
    const Vec* is_wrong = tile_.is_wrong;
    // The wrong classes get a scale of their own: the target's may dwarf them.
    const auto exponent = [&](int64_t k) {
      return kScaled ? opinion.exponent[k] * is_wrong[k] : kZero;
    };
    const Vec top = kScaled ? tile_.largest(exponent) : kZero, top_unit = power_of_two(-top);
    const auto rescale = [&](int64_t k) {
      return kScaled ? power_of_two(exponent(k) - top) : splat(1);
    };
    const Vec total =
        tile_
            .sum([&](int64_t k) { return Sums<1>{opinion.evidence[k] * is_wrong[k] * rescale(k)}; })
            .value[0];
    const GammaArgument whole(total, top, top_unit, classes_);
    const Vec scaled_inverse = 1 / (total + classes_ * top_unit);
    const Vec whole_excess = whole.belief * trigamma_excess(whole.inverse);

    const auto [parts] =
        tile_
            .sum([&](int64_t k) {
              const Vec evidence = opinion.evidence[k] * is_wrong[k];
              const Vec unit = kScaled ? power_of_two(-exponent(k)) : splat(1);
              const GammaArgument part(evidence, exponent(k), unit, 1);
              if (weight) {
                const Vec share = (evidence + unit) * rescale(k) * scaled_inverse;
                const Vec by_log_alpha = share * (classes_ * part.belief - whole_excess) -
                                         whole.belief + part.belief * trigamma_excess(part.inverse);
                opinion.gradient[k] +=
                    *weight * is_wrong[k] * (kScaled ? by_log_alpha : by_log_alpha * part.inverse);
              }
              return Sums<1>{(part.remainder(1) - class_origin_) * is_wrong[k]};
            })
            .value;
    return max(whole.remainder(classes_) - whole_origin_ - parts, kZero);
  }

  const Tile& tile_;
  const Real classes_;
  const Vec class_origin_, whole_origin_;
};

}  // namespace
}  // namespace viewfuse::evidential
