// Looks at the values of all tensors while something else reads or writes their files.
//
// It works in two steps, so that it costs no pass of its own. `scan` is handed each block, in any
// order, while that block is in the processor's cache for hashing. It notes the first NaN or
// infinity of each tensor in the block, and which pages are all zeros. `finish` then joins those
// notes across blocks and judges them, for which it reads a few rows of each suspect place.
#pragma once

#include <mutex>

#include "base/context.h"
#include "pipeline/file_pass.h"
#include "values/zero_runs.h"

namespace checkpoint {

class ValueScan {
 public:
  // What a block holds. Each is worse than the one before.
  enum class Seen { kNothing, kZeros, kNotFinite };

  // `map` must outlive the scan and its faults.
  explicit ValueScan(const TensorMap& map) : map_(map) {}

  // `block` is the content of `file` from `offset` on.
  // Files that the map lacks are ignored, and so are the first `seen` bytes, which an earlier call
  // was given. May be called from any thread.
  Seen scan(const std::string& file, std::uint64_t offset, Bytes block, std::size_t seen = 0);
  // Calls `scan`. It must not outlive this object.
  [[nodiscard]] BlockObserver observer();
  // For a block in which an earlier run saw nothing. A value that its start cuts in two is still
  // checked, since no block holds that one whole.
  void skip(const std::string& file, std::uint64_t offset);
  // Reads and scans each file of which `scan` has not seen all tensors.
  void scan_remaining_files(const Context& context);

  // The NaNs and infinities that `scan` has met so far, in the order of the tensors.
  [[nodiscard]] std::vector<ValueFault> non_finite() const;
  // All faults, in the order of the tensors. The files must be complete.
  [[nodiscard]] std::vector<ValueFault> finish(const Context& context);

 private:
  using Position = std::pair<std::size_t, std::uint64_t>;  // a tensor, and an offset in it

  // Each returns whether it has noted anything.
  bool scan_numbers(Position start, Bytes bytes);
  bool scan_scales(Position start, Bytes bytes);
  bool scan_zeros(Position start, std::uint64_t file_offset, Bytes bytes);

  const TensorMap& map_;

  mutable std::mutex mutex_;                            // guards the members below
  std::map<std::string, std::uint64_t> scanned_bytes_;  // by file
  std::map<Position, bool> non_finite_;                 // true for an infinity
  std::vector<Position> cut_values_;
  std::map<std::size_t, std::vector<ZeroRun>> zero_runs_;  // by tensor
  // By tensor, the offsets of matrices whose scales begin with zeros.
  std::map<std::size_t, std::set<std::uint64_t>> zero_scales_;
};

}  // namespace checkpoint
