// KL divergence to the uniform Dirichlet, from an opinion without its evidence for the target.
//
// F(x, c) = lgamma(x) - (x - c) psi(x) + x grows only as log x. With f(x, c) = F(x, c) - F(c, c):
//   KL = f(K + sum_wrong e, K) - sum_wrong f(1 + e, 1).
// For a soft target t, its mean over the classes takes no more than a pass over them:
//   KL = sum_k t_k f(K + sum_{j != k} e_j, K) - sum_k (1 - t_k) f(1 + e_k, 1).
#pragma once

#include "evidential/simd/expectation.h"
#include "evidential/simd/gamma_series.h"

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
  KlTerm(const Tile& tile, bool is_soft)
      : tile_(tile),
        is_soft_(is_soft),
        classes_(Real(tile.classes)),
        class_origin_(origin(1)),
        whole_origin_(origin(classes_)) {}

  // Returns the divergence and, given a `weight`, adds its gradient times that weight.
  Vec operator()(const Dirichlet& opinion, const Vec* weight) const {
    if (is_soft_) {
      return opinion.scaled() ? average<true>(opinion, weight) : average<false>(opinion, weight);
    }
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

  // As the target, class k adds (K e_j - alpha_j excess_k) / A_k - belief_k to the derivative by
  // log(alpha_j) of every other class, where A_k is K plus their evidence. So three sums over k
  // serve all j. A dominant class's A_k is dwarfed by the rest, and has sums and a scale of its
  // own.
  template <bool kScaled>
  Vec average(const Dirichlet& opinion, const Vec* weight) const {
    const auto is_minor = [&](int64_t k) { return opinion.probability[k] <= kDominant; };
    const auto exponent = [&](int64_t k) { return kScaled ? opinion.exponent[k] : kZero; };
    const auto unit = [](Vec scale) { return kScaled ? power_of_two(-scale) : splat(1); };
    const auto evidence = [&](int64_t k, Vec scale) {
      return opinion.evidence[k] * unit(scale - exponent(k));
    };
    const auto pull = [&](int64_t k, Vec scale, const Vec* sums) {
      const Vec e = evidence(k, scale);
      return classes_ * e * sums[0] - (e + unit(scale)) * sums[1] - sums[2];
    };
    const Vec top = opinion.top_exponent;
    const Vec minor_top =
        kScaled ? tile_.largest([&](int64_t k) { return keep(is_minor(k), exponent(k)); }) : kZero;
    const Sums<2> totals = tile_.sum([&](int64_t k) {
      return Sums<2>{evidence(k, top), keep(is_minor(k), evidence(k, minor_top))};
    });

    const Sums<7> sums = tile_.sum([&](int64_t k) {
      const Mask minor = is_minor(k);
      const Vec t = tile_.soft_target[k], scale = minor ? top : minor_top;
      const Vec rest = minor ? max(totals.value[0] - evidence(k, top), kZero) : totals.value[1];
      const GammaArgument whole(rest, kScaled ? scale : kZero, unit(scale), classes_);
      const GammaArgument part(opinion.evidence[k], exponent(k), unit(exponent(k)), 1);
      Sums<7> terms;  // three of the minor classes, three of a dominant one, and the value
      terms.value[6] = t * (whole.remainder(classes_) - whole_origin_) -
                       tile_.is_wrong[k] * (part.remainder(1) - class_origin_);
      if (!weight) return terms;
      const Vec share = t / (rest + classes_ * unit(scale));
      const Vec own[] = {share, share * whole.belief * trigamma_excess(whole.inverse),
                         t * whole.belief};
      for (int i = 0; i < 3; ++i) {
        terms.value[i] = keep(minor, own[i]), terms.value[3 + i] = keep(~minor, own[i]);
      }
      tile_.scratch[k] = tile_.is_wrong[k] * part.belief * trigamma_excess(part.inverse) -
                         pull(k, top, terms.value);
      return terms;
    });
    for (int64_t k = 0; weight && k < tile_.steps; ++k) {
      const Vec by_log_alpha = tile_.scratch[k] + pull(k, top, sums.value) +
                               keep(is_minor(k), pull(k, minor_top, sums.value + 3));
      opinion.gradient[k] +=
          *weight * (kScaled ? by_log_alpha : by_log_alpha / (opinion.evidence[k] + 1));
    }
    return max(sums.value[6], kZero);
  }

  const Tile& tile_;
  const bool is_soft_;
  const Real classes_;
  const Vec class_origin_, whole_origin_;
};

}  // namespace
}  // namespace viewfuse::evidential
