// Who does the work: a pool that the caller lends, or threads that live for one call.
#pragma once

#include <cstdint>
#include <functional>

namespace viewfuse::evidential {

struct Threads {
  // The signature of torch_parallel_for, in PyTorch's stable C interface. It returns 0 if it ran.
  using Task = void (*)(int64_t begin, int64_t end, void* context);
  using Pool = int32_t (*)(int64_t begin, int64_t end, int64_t grain, Task, void* context);

  int limit = 1;
  Pool pool = nullptr;

  // How many a job of this size repays.
  int64_t count_for(int64_t elements) const;

  // Calls work(0), and side by side with it as many of work(1) to work(count - 1) as it can.
  void run(int64_t count, std::function<void(int64_t)> work) const;
};

}  // namespace viewfuse::evidential
