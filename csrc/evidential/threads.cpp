#include "evidential/threads.h"

#include <algorithm>
#include <cfenv>
#include <system_error>
#include <thread>
#include <vector>

namespace viewfuse::evidential {

// Starting a thread costs tens of microseconds, and waking one of a pool a few.
int64_t Threads::count_for(int64_t elements) const {
  return std::max<int64_t>(1, std::min<int64_t>(limit, elements / (pool ? 1 << 15 : 1 << 17)));
}

void Threads::run(int64_t count, std::function<void(int64_t)> work) const {
  if (pool && count > 1) {
    // A new thread inherits the caller's treatment of denormals. A borrowed one has to be told.
    std::fenv_t callers;
    std::fegetenv(&callers);
    auto as_the_caller = [&](int64_t worker) {
      std::fenv_t own;
      std::fegetenv(&own);
      std::fesetenv(&callers);
      work(worker);
      std::fesetenv(&own);
    };
    const Task task = [](int64_t begin, int64_t, void* context) {
      (*static_cast<decltype(as_the_caller)*>(context))(begin);
    };
    if (pool(0, count, 1, task, &as_the_caller) == 0) return;
  }
  std::vector<std::thread> helpers;
  helpers.reserve(count - 1);
  try {
    for (int64_t i = 1; i < count; ++i) helpers.emplace_back(std::cref(work), i);
  } catch (const std::system_error&) {
    // At the process's thread limit: those that did start do all the work.
  }
  work(0);
  for (std::thread& helper : helpers) helper.join();
}

}  // namespace viewfuse::evidential
