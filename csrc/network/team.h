// Threads that share out the parts of each training step.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace viewfuse::network {

// Treats denormal numbers as zero in this thread while it lives. Adam's moments decay into them,
// and some processors are a hundred times slower there.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;

 private:
  uint64_t before_ = 0;
};

// A team lives for a short run of steps, so no thread outlasts a call and a fork finds none.
// A step's parts follow each other within microseconds, so idle members yield and do not sleep.
class Team {
 public:
  using Work = std::function<void(int64_t task, int member)>;

  // The caller is member 0. If no more threads can start, the team is smaller.
  explicit Team(int size);
  ~Team();

  // Runs the tasks from 0 to count - 1, and returns when all are done. Rethrows what one threw.
  void share(int64_t count, const Work& work);

 private:
  bool take_task(int member);

  FlushDenormals flush_;
  // Tasks are numbered through the team's life, so that a late member cannot take an old one.
  std::atomic<int64_t> offered_{0}, taken_{0}, finished_{0};
  std::atomic<bool> disbanded_{false};
  const Work* work_ = nullptr;
  int64_t first_task_ = 0;
  std::mutex failure_lock_;
  std::exception_ptr failure_;
  std::vector<std::thread> helpers_;
};

}  // namespace viewfuse::network
