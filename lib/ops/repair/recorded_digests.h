// The stored checksums, looked up by the blocks of a target.
#pragma once

#include <vector>

#include "ops/target/survey.h"

namespace checkpoint {

class RecordedDigests {
 public:
  // `stored` is null for a directory without checksums. `target` and `stored` must outlive this
  // object.
  RecordedDigests(const Target& target, const Checksums* stored);

  // The stored digest of each segment of the block. An element is null if the checksums do not have
  // the same region at the same offset. All are null for a copied file, which the user may have
  // edited.
  [[nodiscard]] std::vector<const Digest*> of(const Block& block) const;
  // Whether every segment of the block has a stored digest.
  [[nodiscard]] bool covers(const Block& block) const;
  // Whether writing this block would give some tensor other bytes than the checksums record.
  [[nodiscard]] bool contradicts(const BlockState& state) const;

 private:
  const Plan& plan_;
  std::vector<const FileChecksums*> files_;  // one for each file of the plan; may be null
};

}  // namespace checkpoint
