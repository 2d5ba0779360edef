// How a caller watches and stops a long operation. These rules hold for the whole library:
//
// - Failures, a lack of memory included, are findings in the result's Report. A function throws
//   only what one of your callbacks threw, or std::bad_alloc if not even the report fits. The
//   operation has then ended as after an interruption, and calling it again resumes it.
// - Callbacks run on the calling thread.
// - Any functions may run at the same time on several threads. Of two that would write to one
//   output, the second gets the finding output.locked. Each starts threads of its own, and joins
//   them before it returns. Do not change the environment meanwhile.
// - No function changes a signal handler, the working folder or the environment.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string_view>

namespace checkpoint {

struct Progress {
  std::string_view activity;  // "converting", "checking", ...
  std::uint64_t done_bytes = 0;
  std::uint64_t total_bytes = 0;
  // Only the ratio of the two counts has a meaning, as in an inference, which reads the same
  // weights for each token.
  bool is_ratio_only = false;
};

struct Controls {
  // Called on the calling thread about ten times a second, and when an activity starts and ends.
  std::function<void(const Progress&)> on_progress{};
  // May be set from a signal handler. The operation then ends with Status::kInterrupted.
  const std::atomic<bool>* stop = nullptr;
};

}  // namespace checkpoint
