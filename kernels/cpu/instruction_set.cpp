#include "kernels/cpu/instruction_set.h"

namespace checkpoint::kernels {

std::vector<InstructionSet> usable_instruction_sets() {
  std::vector<InstructionSet> sets;
#ifdef __x86_64__
  // Every processor with these two also has F16C.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f")) sets.push_back(avx512_instructions());
    sets.push_back(avx2_instructions());
  }
#endif
  sets.push_back(portable_instructions());
  return sets;
}

}  // namespace checkpoint::kernels
