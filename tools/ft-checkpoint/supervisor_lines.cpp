#include "ft-checkpoint/supervisor_lines.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/platform.h"

namespace checkpoint::cli {

SupervisorLines::SupervisorLines(std::FILE* stream)
    : stream_(stream),
      enabled_(platform::environment_variable("FREETOKEN_CONVERT_PROGRESS") == "1") {}

// The total is always 0, as in the lines that the engine's own converter prints.
void SupervisorLines::print(const char* phase, std::uint64_t done) const {
  std::fputs(fmt::format("FTCONVERT {} {} 0\n", phase, done).c_str(), stream_);
  std::fflush(stream_);
}

void SupervisorLines::start(const ConvertPlan& plan) {
  running_ = enabled_;
  bank_bytes_ = plan.bank_bytes;
  if (running_) print("dense", 0);
}

void SupervisorLines::update(const Progress& progress) {
  if (!running_) return;
  // The banks are written last, so all that comes before them counts as dense.
  const std::uint64_t dense = progress.total_bytes - bank_bytes_;
  const std::uint64_t done = progress.done_bytes;
  if (done > reported_bytes_ && reported_bytes_ < dense) print("dense", std::min(done, dense));
  if (done > reported_bytes_ && done > dense) print("experts", done - dense);
  reported_bytes_ = done;
  if (done == progress.total_bytes) {
    print("finalize", 0);
    running_ = false;
  }
}

}  // namespace checkpoint::cli
