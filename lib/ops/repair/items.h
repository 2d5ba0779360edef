// An item is a tensor or a copied file: the unit for which a repair decides what it knows.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "ops/repair/recorded_digests.h"

namespace checkpoint {

struct Item {
  FileRole role = FileRole::kShard;
  std::set<FileId> sources;         // the plan's sources that it is made from
  bool is_offered = false;          // the donor supplies it
  bool is_wrong = false;            // some of it is missing, damaged, or differs from the donor's
  bool differs_throughout = false;  // as a fine-tuned tensor would, and a damaged one seldom does
  bool is_shared =
      false;  // its file is the donor's own, through a link, so comparing shows nothing
  // Its digests, wherever the checksums have them. They say whether the bytes that the repair
  // leaves are the recorded ones, and are nullopt if that is not known.
  std::optional<Grounds> recorded;
  std::optional<bool> matches_record;
  bool is_bound = false;  // those digests bind

  [[nodiscard]] bool is_proven() const { return matches_record == true; }
};

using Items = std::map<std::string, Item, std::less<>>;

// The name of the item that the region holds; null for padding and headers.
const std::string* item_name(const FileLayout& layout, const Region& region);

// Sums up the survey by item.
Items list_items(const Target& target, const RecordedDigests& recorded, const Survey& survey);

// For tensors whose digests the survey did not reach, because they are recorded at another place or
// do not bind: makes the recorded blocks from the donor, and compares their digests.
void check_against_other_records(const Target& target, const Checksums& stored,
                                 const RecordedDigests& recorded, const Controls& controls,
                                 const Tuning& tuning, Items& items);

}  // namespace checkpoint
