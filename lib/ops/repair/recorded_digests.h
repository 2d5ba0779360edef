// The stored checksums, looked up by the blocks of a target.
//
// A digest binds if the repair must reproduce it. All do, except that one which was merely sealed
// gives way to a donor with better grounds: the bytes may have been wrong when they were sealed.
#pragma once

#include <vector>

#include "ops/target/survey.h"

namespace checkpoint {

struct RecordedDigest {
  const Digest* digest = nullptr;  // null if the checksums lack the segment
  Grounds grounds = Grounds::kSealed;
  bool binds = false;
};

class RecordedDigests {
 public:
  // `stored` is null for a directory without checksums. `target` and `stored` must outlive this
  // object.
  RecordedDigests(const Target& target, const Checksums* stored, const Donor& donor);

  // One element for each segment of the block. The checksums have a segment if they have the same
  // region at the same offset. The digests of a copied file never bind, since the user may edit it.
  [[nodiscard]] std::vector<RecordedDigest> digests_of(const Block& block) const;
  // The binding digest of each segment, or null.
  [[nodiscard]] std::vector<const Digest*> binding_digests(const Block& block) const;
  // Whether every segment of the block has a binding digest.
  [[nodiscard]] bool covers(const Block& block) const;
  // The tensors to which writing this block would give other bytes than a binding digest records.
  [[nodiscard]] std::set<std::string> refuted_tensors(const BlockState& state) const;
  // The checksums stored under the name of this file of the plan, or null.
  [[nodiscard]] const FileChecksums* file(std::size_t number) const { return files_[number]; }
  [[nodiscard]] bool binds(Grounds grounds) const {
    return grounds > Grounds::kSealed || !donor_overrules_seals_;
  }

 private:
  const Plan& plan_;
  std::vector<const FileChecksums*> files_;
  bool donor_overrules_seals_;
};

}  // namespace checkpoint
