// The back end that runs everywhere.
#pragma once

#include "kernels/backend.h"
#include "kernels/cpu/instruction_set.h"

namespace checkpoint::kernels {

struct CpuOptions {
  unsigned threads = 0;                             // 0 for one per processor
  std::size_t kept_bytes = std::size_t{512} << 20;  // other weights come from the page cache
  InstructionSet instructions = usable_instruction_sets().front();
};

std::unique_ptr<Backend> make_cpu_backend(const CpuOptions& options, Poll poll);

}  // namespace checkpoint::kernels
