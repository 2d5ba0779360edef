// Bytes done, rate and time left on stderr: redrawn on a terminal, else a line now and then.
#pragma once

#include <chrono>
#include <string>

#include "checkpoint/controls.h"

namespace checkpoint::cli {

class ProgressLine {
 public:
  void update(const Progress& progress);
  // Makes way for other output.
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  std::string activity_;
  Clock::time_point started_;
  Clock::time_point last_shown_;
  std::uint64_t first_bytes_ = 0;
  std::uint64_t last_bytes_ = 0;
  std::size_t drawn_columns_ = 0;
};

std::string duration_text(std::chrono::duration<double> duration);

// "13.1 GiB in 20.0 s (670.7 MiB/s)"
std::string throughput_text(std::uint64_t bytes, std::chrono::duration<double> elapsed);

}  // namespace checkpoint::cli
