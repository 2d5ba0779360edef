// The CPU kernels, compiled once for each instruction set and chosen at run time.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "kernels/matrix.h"

// Functions defined between BEGIN_TARGET and END_TARGET are compiled for the given extensions.
// Standard headers must be included before that. Otherwise their inline functions would be compiled
// for those extensions too, and the linker could pick these copies for the whole program.
#define CHECKPOINT_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define CHECKPOINT_BEGIN_TARGET(features) \
  CHECKPOINT_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define CHECKPOINT_END_TARGET CHECKPOINT_PRAGMA(clang attribute pop)
#else
#define CHECKPOINT_BEGIN_TARGET(features) \
  CHECKPOINT_PRAGMA(GCC push_options) CHECKPOINT_PRAGMA(GCC target(features))
#define CHECKPOINT_END_TARGET CHECKPOINT_PRAGMA(GCC pop_options)
#endif

// Put before a loop whose iterations are independent, so that it is vectorized even though its
// input and output may be the same array.
#ifdef __clang__
#define CHECKPOINT_INDEPENDENT
#else
#define CHECKPOINT_INDEPENDENT CHECKPOINT_PRAGMA(GCC ivdep)
#endif

namespace checkpoint::kernels {

inline constexpr std::size_t kCacheLine = 64;

struct InstructionSet {
  std::string_view name;
  void (*perform)(const Operation& operation, std::size_t first_item, std::size_t end_item);
  // `scales` is scratch memory for slab.rows * scales_per_row floats.
  void (*multiply)(const Product& product, float* scales);
};

InstructionSet portable_instructions();
InstructionSet avx2_instructions();
InstructionSet avx512_instructions();

// The instruction sets that this processor supports, the fastest first.
std::vector<InstructionSet> usable_instruction_sets();

}  // namespace checkpoint::kernels
