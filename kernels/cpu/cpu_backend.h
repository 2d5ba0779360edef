// The CPU back end.
#pragma once

#include "kernels/backend.h"
#include "kernels/cpu/instruction_set.h"

namespace checkpoint::kernels {

struct CpuOptions {
  unsigned threads = 0;  // 0 for one per processor
  // The budget for weights that stay in memory. The others are read again for each use.
  std::size_t kept_bytes = std::size_t{512} << 20;
  InstructionSet instructions = usable_instruction_sets().front();
};

std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options, Poll poll);

}  // namespace checkpoint::kernels
