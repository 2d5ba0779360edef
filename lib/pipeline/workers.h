// A few threads working through numbered tasks, watched by the calling thread.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

#include "base/findings.h"

namespace checkpoint {

// A counter of the bytes that a job's tasks have processed.
class Meter {
 public:
  // Adds `bytes`. Returns false once the job is being abandoned: a long task should then return.
  bool advance(std::uint64_t bytes) {
    done_ += bytes;
    return !abandoned_;
  }
  void abandon() { abandoned_ = true; }
  [[nodiscard]] std::uint64_t done() const { return done_; }

 private:
  std::atomic<std::uint64_t> done_ = 0;
  std::atomic<bool> abandoned_ = false;
};

using Worker = std::function<void(std::size_t task, Meter& meter)>;

struct Job {
  Progress start;
  std::size_t tasks = 0;
  // Called once on each thread, so that a worker can own its buffers.
  std::function<Worker()> make_worker;
  std::size_t threads = kIoThreads;
};

// Hands out tasks in order. Rethrows the first failure, or throws run.interrupted, once every
// thread has stopped.
void run_job(const Job& job, const Context& context);

}  // namespace checkpoint
