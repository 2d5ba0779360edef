// Tells the zeros that damage leaves from those that real models have.
//
// Real releases hold zero biases, and whole rows of zeros: unused vocabulary, padding, and dead
// neurons, whose quantized scales underflow. Padded or dead columns put a short run into every row,
// and a dying row is mostly zeros. None of that is a fault. What no training or quantizer leaves is
// a whole matrix of zeros, or a long run that starts or stops in the middle of a dense row.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "values/value_fault.h"

namespace checkpoint {

// A range of a tensor's bytes that are all zero. More zeros may lie on either side.
struct ZeroRun {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  [[nodiscard]] std::uint64_t size() const { return end - begin; }
};

// For a tensor of weight scales, the bytes that scale one matrix: all of them, or one expert's. If
// those are zero, so is the matrix, however few they are. 0 for any other tensor.
std::uint64_t scale_bytes_per_matrix(const MappedTensor& tensor);
// Reads the scales of the matrices that begin at `offsets`, and reports the first that are all
// zero.
std::optional<ValueFault> judge_scales(const TensorMap& map, const MappedTensor& tensor,
                                       const std::set<std::uint64_t>& offsets);

// Whether runs of zeros can be a fault in it. A vector or a bias may be all zeros.
bool is_matrix(const MappedTensor& tensor);

// For a matrix. `runs` may be in any order, and may touch each other. Reads a few rows around the
// longest ones.
std::vector<ValueFault> judge_zero_runs(const TensorMap& map, const MappedTensor& tensor,
                                        std::vector<ZeroRun> runs);

}  // namespace checkpoint
