// The `FTCONVERT <phase> <done> <total>` lines that FreeToken's front ends read from its
// converter, under FREETOKEN_CONVERT_PROGRESS=1.
#pragma once

#include <cstdio>

#include "checkpoint/controls.h"
#include "checkpoint/convert.h"

namespace checkpoint::cli {

class SupervisorLines {
 public:
  explicit SupervisorLines(std::FILE* stream);

  void start(const ConvertPlan& plan);
  void update(const Progress& progress);

 private:
  void print(const char* phase, std::uint64_t done) const;

  std::FILE* stream_;
  bool enabled_;
  bool running_ = false;
  std::uint64_t bank_bytes_ = 0;
  std::uint64_t reported_bytes_ = 0;
};

}  // namespace checkpoint::cli
