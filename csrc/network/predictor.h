// A prediction: the members' scores and then their fusion, a block of rows at a time.
#pragma once

#include "network/opinions.h"
#include "network/scorer.h"

namespace viewfuse::network {

// Contiguous arrays for all rows, of which a null one is not written.
struct Answers : OpinionFields {
  // See `Scores`.
  float *member_evidence = nullptr, *familiarity = nullptr;
  float *distance = nullptr, *coordinates = nullptr;
};

// Answers the rows from `first` to `end`. Without a fusion, it writes no field of the opinion.
// Several threads may call it at once, and a row's answer does not depend on the rows around it.
void predict(const Scorer& scorer, const Fusion* fusion, const RawViews& raw, const float* given,
             int64_t first, int64_t end, const Answers& out);

// The second half alone, from the `member_evidence` and `familiarity` of so many rows.
void fuse(const Fusion& fusion, const float* evidence, const float* familiarity, int64_t rows,
          const OpinionFields& out);

}  // namespace viewfuse::network
