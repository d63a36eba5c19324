// Checks a job, picks a build of the kernels, and shares the rows among threads.
#include <algorithm>
#include <atomic>
#include <memory>
#include <new>
#include <stdexcept>

#include "evidential/kernel_table.h"

namespace viewfuse::evidential {
namespace {

struct Build {
  std::string name;
  const KernelTable *float32, *float64;
};

const std::vector<Build>& runnable_builds() {
  static const std::vector<Build> builds = [] {
    std::vector<Build> found;
#ifdef VIEWFUSE_X86
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#ifdef VIEWFUSE_AVX512_ON_AVX2
    const bool avx512 = avx2;
#else
    const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512vl");
#endif
    if (avx512) found.push_back({"avx512", &avx512_32, &avx512_64});
    if (avx2) found.push_back({"avx2", &avx2_32, &avx2_64});
#endif
    found.push_back({"portable", &portable_32, &portable_64});
    return found;
  }();
  return builds;
}

const KernelTable& select_kernels(const Batch& batch, const std::string& instruction_set) {
  if (batch.views < 1 || batch.views > kMaxViews || batch.classes < 2) {
    throw std::invalid_argument("The kernels need 1 to 32 views and at least 2 classes.");
  }
  for (const Build& build : runnable_builds()) {
    if (build.name != instruction_set) continue;
    return batch.storage == Storage::kFloat64 ? *build.float64 : *build.float32;
  }
  throw std::invalid_argument("This processor cannot run the " + instruction_set + " kernels.");
}

struct AlignedDelete {
  void operator()(void* memory) const {
    ::operator delete(memory, std::align_val_t{kWorkspaceAlignment});
  }
};

constexpr int64_t kElementsPerChunk = 1 << 14;

template <class Kernel>
void share_rows(const KernelTable& kernels, const Batch& batch, Threads threads, Kernel kernel) {
  if (batch.rows == 0) return;
  const int64_t row_elements = batch.views * batch.classes;
  const int64_t tile_rows = kernels.tile_rows(batch);
  // Whole tiles, so that a row has the same neighbours with any number of threads.
  const int64_t chunk_rows = tile_rows * (1 + kElementsPerChunk / (tile_rows * row_elements));
  const int64_t chunks = (batch.rows + chunk_rows - 1) / chunk_rows;
  const int64_t workers = std::min(chunks, threads.count_for(batch.rows * row_elements));

  std::vector<std::unique_ptr<void, AlignedDelete>> workspaces(workers);
  for (auto& workspace : workspaces) {
    workspace.reset(
        ::operator new(kernels.workspace_bytes(batch), std::align_val_t{kWorkspaceAlignment}));
  }
  if (workers == 1) return kernel(0, batch.rows, workspaces[0].get());  // sets up only once
  std::atomic<int64_t> next{0};
  threads.run(workers, [&](int64_t worker) {
    for (int64_t begin; (begin = next.fetch_add(chunk_rows)) < batch.rows;) {
      kernel(begin, std::min(begin + chunk_rows, batch.rows), workspaces[worker].get());
    }
  });
}

int64_t count_targets(const LossJob& job) {
  if (!job.target) return job.batch.rows;
  int64_t count = 0;
  for (int64_t row = 0; row < job.batch.rows; ++row) {
    const int64_t target = job.target[row];
    if (target == job.ignore_index) continue;
    if (target < 0 || target >= job.batch.classes) {
      throw std::invalid_argument("target " + std::to_string(target) + " in row " +
                                  std::to_string(row) + " is out of range for " +
                                  std::to_string(job.batch.classes) + " classes.");
    }
    ++count;
  }
  return count;
}

template <class Real>
double run_loss(LossJob job, const KernelTable& kernels, Threads threads) {
  std::vector<Real> own_losses(job.losses ? 0 : job.batch.rows);
  if (!job.losses) job.losses = own_losses.data();
  share_rows(kernels, job.batch, threads, [&](int64_t begin, int64_t end, void* workspace) {
    kernels.loss(job, begin, end, workspace);
  });
  double sum = 0;
  for (int64_t row = 0; row < job.batch.rows; ++row) sum += static_cast<Real*>(job.losses)[row];
  return sum;
}

}  // namespace

const std::vector<std::string>& instruction_sets() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> found;
    for (const Build& build : runnable_builds()) found.push_back(build.name);
    return found;
  }();
  return names;
}

LossTotal compute_loss(LossJob job, const std::string& instruction_set, Threads threads) {
  const KernelTable& kernels = select_kernels(job.batch, instruction_set);
  const int64_t count = count_targets(job);
  const auto run = job.batch.storage == Storage::kFloat64 ? run_loss<double> : run_loss<float>;
  return {run(job, kernels, threads), count};
}

void compute_opinion(const OpinionJob& job, const std::string& instruction_set, Threads threads) {
  const KernelTable& kernels = select_kernels(job.batch, instruction_set);
  share_rows(kernels, job.batch, threads, [&](int64_t begin, int64_t end, void* workspace) {
    kernels.opinion(job, begin, end, workspace);
  });
}

}  // namespace viewfuse::evidential
