// The stored checksums, looked up by the blocks of a target.
#pragma once

#include <vector>

#include "ops/target/survey.h"

namespace checkpoint {

class RecordedDigests {
 public:
  // `stored` is null for a directory without checksums. Both must outlive this.
  RecordedDigests(const Target& target, const Checksums* stored);

  // One for each segment of the block. Null where the checksums have no digest for the same region
  // at the same place, and for all of a copied file, which the user may have edited.
  [[nodiscard]] std::vector<const Digest*> of(const Block& block) const;
  [[nodiscard]] bool covers(const Block& block) const;
  // Whether the block, as it would be written, has a tensor's bytes with another digest than
  // recorded.
  [[nodiscard]] bool contradicts(const BlockState& state) const;

 private:
  const Plan& plan_;
  std::vector<const FileChecksums*> files_;  // by the plan's files
};

}  // namespace checkpoint
