// The fields of an opinion, and the gradient of any of them.
#pragma once

#include "evidential/simd/fusion.h"
#include "evidential/simd/pairs.h"

namespace viewfuse::evidential {
namespace {

// Infinite where Dempster's rule overflows.
VIEWFUSE_INLINE Vec unscale(const Dirichlet& opinion, int64_t k, Vec x) {
  if (!opinion.scaled()) return x;
  return opinion.exponent[k] > kMaxExponent ? x * kInfinity : x * power_of_two(opinion.exponent[k]);
}

// Beliefs and uncertainties of `count` opinions per row: the fused one, or the views. Their
// gradient arrays, which are adjacent, hold the beliefs on the way out.
template <class Opinion>
void write_beliefs(const Tile& tile, const Opinion* opinions, int count, void* belief,
                   void* uncertainty) {
  for (int i = 0; i < count; ++i) {
    const Dirichlet& opinion = opinions[i];
    const Vec inverse = tile.poison / opinion.strength;
    for (int64_t k = 0; belief && k < tile.steps; ++k) {
      opinion.gradient[k] = opinion.evidence[k] * inverse;
      if (opinion.scaled()) {
        opinion.gradient[k] *= power_of_two(opinion.exponent[k] - opinion.top_exponent);
      }
    }
    if (uncertainty) {
      tile.write_rows(uncertainty, count, i,
                      tile.poison * Real(tile.classes) / opinion.strength *
                          power_of_two(-opinion.top_exponent));
    }
  }
  if (belief) tile.write_views(belief, count, opinions[0].gradient);
}

// Starts the gradients of the same opinions. belief = p - 1/S and uncertainty = K/S.
template <class Opinion>
void set_belief_gradients(const Tile& tile, const Opinion* opinions, int count, const void* belief,
                          const void* uncertainty) {
  const size_t bytes = sizeof(Vec) * tile.steps;
  if (belief) {
    tile.read_views(belief, count * tile.classes, tile.classes, count, opinions[0].gradient);
  } else {
    tile.clear_gradients(opinions, count);
  }
  for (int i = 0; (belief || uncertainty) && i < count; ++i) {
    const Dirichlet& opinion = opinions[i];
    std::memcpy(tile.scratch, opinion.gradient, bytes);
    tile.clear_gradients(&opinion, 1);
    Vec by_inverse =
        -tile.sum([&](int64_t k) { return Sums<1>{tile.scratch[k] * tile.is_class[k]}; }).value[0];
    if (uncertainty) by_inverse += Real(tile.classes) * tile.read_rows(uncertainty, count, i);
    const Expectation h = expect(tile, opinion);
    add_gradient(tile, opinion, h, splat(1), -by_inverse * opinion.inverse_strength);
  }
}

void add_evidence_gradient(const Tile& tile, const void* upstream) {
  const Dirichlet& fused = tile.fused;
  tile.read_views(upstream, tile.classes, tile.classes, 1, tile.scratch);
  for (int64_t k = 0; k < tile.steps; ++k) {
    const Vec gradient = tile.scratch[k];
    if (!fused.scaled()) {
      fused.gradient[k] += gradient;
    } else {  // an overflow matters only where the evidence is used
      const Vec alpha = unscale(fused, k, fused.evidence[k] + fused.unit_at(k));
      fused.gradient[k] += keep(gradient != 0, gradient * alpha);
    }
  }
}

void write_evidence(const Tile& tile, void* out) {
  for (int64_t k = 0; k < tile.steps; ++k) {
    tile.scratch[k] = unscale(tile.fused, k, tile.fused.evidence[k]) * tile.poison;
  }
  tile.write_views(out, 1, tile.scratch);
}

void opinion_kernel(const OpinionJob& job, int64_t begin, int64_t end, void* workspace) {
  Tile tile(job.batch, job.gradient, workspace);
  void *evidence = job.fields[kEvidence], *pairs = job.fields[kPairs];
  void *belief = job.fields[kBelief], *uncertainty = job.fields[kUncertainty];
  void *view_belief = job.fields[kViewBelief], *view_uncertainty = job.fields[kViewUncertainty];
  const bool needs_fusion = evidence || belief || uncertainty;
  const bool needs_views = view_belief || view_uncertainty;
  // A sum or a mean is linear, so the gradient of its evidence does not depend on the evidence.
  const bool is_linear =
      job.gradient && !(belief || uncertainty || needs_views || pairs || tile.fused.scaled());

  for (int64_t first = begin; first < end; first += tile.rows) {
    tile.move_to(first, end);
    tile.load(~Mask{}, !is_linear);
    if (pairs || (job.gradient && needs_views)) tile.normalise_views();
    if (needs_fusion && !is_linear) fuse(tile);
    if (job.gradient) {
      set_belief_gradients(tile, &tile.fused, 1, belief, uncertainty);
      if (pairs && read_pair_weights(tile, pairs) && !needs_views) {
        sum_opinion_entropy(tile, tile.pairs);
      } else {
        set_belief_gradients(tile, tile.views, tile.view_count, view_belief, view_uncertainty);
        if (pairs) add_pairs_gradient(tile);
      }
      if (evidence) add_evidence_gradient(tile, evidence);
      if (needs_fusion) store_with_fused_gradient(tile, splat(1));
      if (!needs_fusion) tile.store_gradients(splat(1), nullptr);
    } else {
      if (belief || uncertainty) write_beliefs(tile, &tile.fused, 1, belief, uncertainty);
      if (needs_views) {
        write_beliefs(tile, tile.views, tile.view_count, view_belief, view_uncertainty);
      }
      if (pairs) write_pairs(tile, pairs);
      if (evidence) write_evidence(tile, evidence);
    }
  }
}

}  // namespace
}  // namespace viewfuse::evidential
