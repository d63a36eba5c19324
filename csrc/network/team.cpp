#include "network/team.h"

#include <system_error>
#include <utility>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace viewfuse::network {

#if defined(__SSE__)
FlushDenormals::FlushDenormals() : before_(_mm_getcsr()) {
  constexpr unsigned kFlushToZero = 1 << 15, kDenormalsAreZero = 1 << 6;
  _mm_setcsr(unsigned(before_) | kFlushToZero | kDenormalsAreZero);
}
FlushDenormals::~FlushDenormals() { _mm_setcsr(unsigned(before_)); }
#elif defined(__aarch64__)
FlushDenormals::FlushDenormals() {
  constexpr uint64_t kFlushToZero = 1 << 24;
  asm volatile("mrs %0, fpcr" : "=r"(before_));
  asm volatile("msr fpcr, %0" : : "r"(before_ | kFlushToZero));
}
FlushDenormals::~FlushDenormals() { asm volatile("msr fpcr, %0" : : "r"(before_)); }
#else
FlushDenormals::FlushDenormals() {}
FlushDenormals::~FlushDenormals() { static_cast<void>(before_); }
#endif

Team::Team(int size) {
  helpers_.reserve(size > 1 ? size - 1 : 0);
  try {
    for (int member = 1; member < size; ++member) {
      helpers_.emplace_back([this, member] {
        const FlushDenormals flush;
        while (!disbanded_) {
          if (!take_task(member)) std::this_thread::yield();
        }
      });
    }
  } catch (const std::system_error&) {
    // At the process's thread limit: those that did start do all the work.
  }
}

Team::~Team() {
  disbanded_ = true;
  for (std::thread& helper : helpers_) helper.join();
}

void Team::share(int64_t count, const Work& work) {
  work_ = &work;
  first_task_ = offered_;
  offered_ += count;
  while (finished_ < offered_) {
    if (!take_task(0)) std::this_thread::yield();
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

bool Team::take_task(int member) {
  int64_t task = taken_;
  do {
    if (task >= offered_) return false;
  } while (!taken_.compare_exchange_weak(task, task + 1));
  try {
    (*work_)(task - first_task_, member);
  } catch (...) {
    const std::lock_guard lock(failure_lock_);
    failure_ = std::current_exception();
  }
  ++finished_;
  return true;
}

}  // namespace viewfuse::network
