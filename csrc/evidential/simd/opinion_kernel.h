// The fields of an opinion, and the gradient of any of them.
#pragma once

#include "evidential/simd/consistency.h"
#include "evidential/simd/fusion.h"

namespace viewfuse::evidential {
namespace {

// Infinite where Dempster's rule overflows.
VIEWFUSE_INLINE Vec unscale(const Dirichlet& opinion, int64_t k, Vec x) {
  if (!opinion.scaled()) return x;
  return opinion.exponent[k] > kMaxExponent ? x * kInfinity : x * power_of_two(opinion.exponent[k]);
}

// Opinion `slot` of the `count` that a row has in these two fields.
struct BeliefFields {
  void *belief, *uncertainty;
  int64_t count, slot;
};

void write_beliefs(const Tile& tile, const Dirichlet& opinion, BeliefFields out) {
  if (out.belief) {
    const Vec inverse = tile.poison / opinion.strength;
    tile.write_classes(
        out.belief, out.count * tile.classes, out.slot * tile.classes, [&](int64_t k) {
          const Vec belief = opinion.evidence[k] * inverse;
          return opinion.scaled()
                     ? belief * power_of_two(opinion.exponent[k] - opinion.top_exponent)
                     : belief;
        });
  }
  if (out.uncertainty) {
    const Vec uncertainty = tile.poison * Real(tile.classes) / opinion.strength;
    tile.write_rows(out.uncertainty, out.count, out.slot,
                    uncertainty * power_of_two(-opinion.top_exponent));
  }
}

// belief = p - 1/S and uncertainty = K/S.
void add_belief_gradient(const Tile& tile, const Dirichlet& opinion, BeliefFields upstream) {
  if (!upstream.belief && !upstream.uncertainty) return;
  std::memset(tile.scratch, 0, sizeof(Vec) * tile.steps);
  if (upstream.belief) {
    tile.read_classes(upstream.belief, upstream.count * tile.classes, upstream.slot * tile.classes,
                      tile.scratch);
  }
  Vec by_inverse =
      -tile.sum([&](int64_t k) { return Sums<1>{tile.scratch[k] * tile.is_class[k]}; }).value[0];
  if (upstream.uncertainty) {
    by_inverse +=
        Real(tile.classes) * tile.read_rows(upstream.uncertainty, upstream.count, upstream.slot);
  }
  const Expectation h = expect(tile, opinion);
  add_gradient(tile, opinion, h, splat(1), -by_inverse * opinion.inverse_strength);
}

// The mean under p_m of log(2 p_m / (p_m + p_v)): view m's half of their divergence, in nats.
Expectation expect_log_ratio(const Tile& tile, int m, int v) {
  for (int64_t k = 0; k < tile.steps; ++k) {
    const Vec p = padded_probability(tile, tile.views[m], k);
    tile.scratch[k] = -log1p((tile.views[v].probability[k] - p) / (p + p));
  }
  return expect(tile, tile.views[m]);
}

void write_pairs(const Tile& tile, void* out) {
  const int views = tile.view_count;
  for (int m = 0; m < views; ++m) {
    tile.write_rows(out, views * views, m * views + m, tile.poison - 1);
    for (int v = 0; v < m; ++v) {
      const Vec nats = expect_log_ratio(tile, m, v).mean() + expect_log_ratio(tile, v, m).mean();
      const Vec bits = min(max(nats * (kHalf / kLn2), kZero), splat(1));
      const Vec pair = keep(tile.views[m].present & tile.views[v].present, bits) * tile.poison;
      tile.write_rows(out, views * views, m * views + v, pair);
      tile.write_rows(out, views * views, v * views + m, pair);
    }
  }
}

void add_pairs_gradient(const Tile& tile, const void* upstream) {
  const int views = tile.view_count;
  for (int m = 0; m < views; ++m) {
    for (int v = 0; v < views; ++v) {
      if (v == m) continue;
      const Vec weight = tile.read_rows(upstream, views * views, m * views + v) +
                         tile.read_rows(upstream, views * views, v * views + m);
      add_gradient(tile, tile.views[m], expect_log_ratio(tile, m, v),
                   keep(tile.views[v].present, weight * (kHalf / kLn2)));
    }
  }
}

void add_evidence_gradient(const Tile& tile, const void* upstream) {
  const Dirichlet& fused = tile.fused;
  tile.read_classes(upstream, tile.classes, 0, tile.scratch);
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

void opinion_kernel(const OpinionJob& job, int64_t begin, int64_t end, void* workspace) {
  Tile tile(job.batch, workspace);
  void* const* fields = job.fields;
  const bool needs_fusion = fields[kEvidence] || fields[kBelief] || fields[kUncertainty];
  const auto visit_beliefs = job.gradient ? add_belief_gradient : write_beliefs;

  for (int64_t first = begin; first < end; first += tile.rows) {
    tile.move_to(first, end);
    tile.load(~Mask{});
    if (job.gradient) tile.clear_gradients();
    if (needs_fusion) fuse(tile);
    visit_beliefs(tile, tile.fused, {fields[kBelief], fields[kUncertainty], 1, 0});
    for (int v = 0; v < tile.view_count; ++v) {
      visit_beliefs(tile, tile.views[v],
                    {fields[kViewBelief], fields[kViewUncertainty], tile.view_count, v});
    }
    if (job.gradient) {
      if (fields[kPairs]) add_pairs_gradient(tile, fields[kPairs]);
      if (fields[kEvidence]) add_evidence_gradient(tile, fields[kEvidence]);
      if (needs_fusion) spread_fused_gradient(tile);
      tile.store_gradients(job.gradient, splat(1));
      continue;
    }
    if (fields[kPairs]) write_pairs(tile, fields[kPairs]);
    if (fields[kEvidence]) {
      tile.write_classes(fields[kEvidence], tile.classes, 0, [&](int64_t k) {
        return unscale(tile.fused, k, tile.fused.evidence[k]) * tile.poison;
      });
    }
  }
}

}  // namespace
}  // namespace viewfuse::evidential
