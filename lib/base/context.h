// What every step of an operation is given: the caller's controls, and the sizes to work in.
#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <thread>
#include <utility>

#include "checkpoint/controls.h"

namespace checkpoint {

inline constexpr std::uint64_t kDefaultBlockBytes = std::uint64_t{4} << 20;
// Enough requests in flight to keep a disk busy while some threads hash or copy.
inline constexpr std::size_t kIoThreads = 8;

// Tests lower these values, so that even a tiny model has many blocks and commits, in a
// deterministic order.
struct Tuning {
  std::uint64_t block_bytes = kDefaultBlockBytes;
  std::size_t threads = kIoThreads;
  std::chrono::milliseconds commit_interval{2000};
  std::uint64_t spool_memory_bytes = std::uint64_t{192} << 20;
  std::size_t processors = std::thread::hardware_concurrency();
};

struct Context : Controls {
  Context() = default;
  Context(Controls controls, Tuning sizes = {}) : Controls(std::move(controls)), tuning(sizes) {}

  Tuning tuning;
};

// What a caller's callback threw. It is no std::exception, so that nothing on its way out turns it
// into a finding.
struct CallerError {
  std::exception_ptr thrown;
};

// Every callback of the public API is called through this. An empty one is passed over.
template <typename Callback, typename... Arguments>
void call_back(const Callback& callback, const Arguments&... arguments) {
  try {
    if (callback) callback(arguments...);
  } catch (...) {
    throw CallerError{std::current_exception()};
  }
}

// The body of a public function. It gives the caller its own exception back.
template <typename Operation>
auto run_for_caller(const Operation& operation) {
  try {
    return operation();
  } catch (const CallerError& error) {
    std::rethrow_exception(error.thrown);
  }
}

}  // namespace checkpoint
