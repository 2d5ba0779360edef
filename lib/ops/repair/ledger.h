// All that a repair knows of each tensor and small file, and so what it decides for each.
#pragma once

#include <map>
#include <set>
#include <string>

#include "ops/repair/decision.h"
#include "ops/repair/recorded_digests.h"

namespace checkpoint {

struct Item {
  FileRole role = FileRole::kShard;
  std::set<FileId> sources;  // the plan's sources that it is made from
  Facts facts;
  bool needs_copy = false;        // only the donor's copy can show that it is right
  bool differs_in_donor = false;  // it passes its checksum, and the donor was seen to differ
  std::string fault;              // why a small file that is there counts as lost
};

struct Ledger {
  std::map<std::string, Item, std::less<>> items;
  Standing standing;

  [[nodiscard]] Decision decision(const std::string& name) const {
    return decide(items.at(name).facts, standing);
  }
  [[nodiscard]] std::set<std::string> names_with(Action action) const;
  [[nodiscard]] std::set<std::string> restored_small_files() const;
  [[nodiscard]] std::set<std::string> taken_on_trust() const;
  // Whether the donor is seen to hold other weights than the directory, as its base model would.
  [[nodiscard]] bool shows_other_model() const;
};

// The name of the item that the region holds; null for padding and headers.
const std::string* item_name(const FileLayout& layout, const Region& region);

struct LedgerInputs {
  const Directory& directory;
  const Donor& donor;
  const Target& target;
  const RecordedDigests& recorded;
  // Why this small file is to be replaced even if the user has edited it; empty if it is not.
  std::function<std::string(const std::string& name)> why_restored;
};

// Sums up the survey by item. It reads the donor's copy of each tensor whose checksums the survey
// could not use. The caller fills in Standing::kinship and Facts::vouched.
Ledger make_ledger(const LedgerInputs& inputs, const Survey& survey, const Context& context);

// Whether bytes match their checksums, and the grounds of those.
struct RecordMatch {
  Grounds grounds = Grounds::kSealed;
  bool is_same = true;
};

// Compares the donor's copies of these tensors with the checksums, at whatever offsets those
// record. A tensor without a checksum is left out of the result.
std::map<std::string, RecordMatch> match_with_checksums(const Target& target,
                                                        const Checksums& stored,
                                                        const std::set<std::string>& tensors,
                                                        const Context& context);

}  // namespace checkpoint
