// A few small pieces of the weights, read from both the directory and the download.
#pragma once

#include <vector>

#include "ops/target/survey.h"

namespace checkpoint {

struct SamplePiece {
  Block piece;  // part of the block of that number
  std::string tensor;
  bool is_same = false;
  bool is_zeros = false;  // in the directory
};

// Compares the first bytes of up to 48 tensors of the shards and 48 of the tables, evenly spread:
// at most 3 MiB of the download. Pieces come only from blocks that are `usable`.
std::vector<SamplePiece> take_sample(ReadOnlyFileSystem& fs, const Target& target,
                                     const Survey& survey,
                                     const std::function<bool(const BlockState&)>& usable,
                                     const Controls& controls, const Tuning& tuning);

}  // namespace checkpoint
