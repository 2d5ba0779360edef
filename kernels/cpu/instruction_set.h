// The CPU kernels, compiled once for each instruction set and chosen at run time.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "kernels/matrix.h"

// Functions defined between these two may use the given extensions. Standard headers must be
// included before, or the linker could pick such a copy of a function for all its callers.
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

// Before a loop whose rounds do not depend on each other, though its arrays may be the same.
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
  // `scales` has room for a float for each row and block of the slab.
  void (*multiply)(const Product& product, float* scales);
};

InstructionSet portable_instructions();
InstructionSet avx2_instructions();
InstructionSet avx512_instructions();

// Those that this processor has, the fastest first.
std::vector<InstructionSet> usable_instruction_sets();

}  // namespace checkpoint::kernels
