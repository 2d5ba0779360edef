#include "ops/repair/trust.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "formats/ftw/placement.h"
#include "inputs/download/hub_hashes.h"
#include "inputs/hub/hub_file_system.h"
#include "pipeline/file_pass.h"

namespace checkpoint {
namespace {

// The grounds that the donor's own records give each of its files. Files without any are left out.
using Vouched = std::map<std::string, Grounds>;

Vouched vouch_by_hub(const Download& download, const std::set<std::string>& files,
                     const Controls& controls, Report& report) {
  Vouched vouched;
  const HashResults results = hash_files(download, files, controls);
  if (results.empty()) return vouched;
  record_hash_check(download, results, {}, SavedOver::kIsMismatch, report);
  for (const auto& [name, is_met] : results) {
    if (is_met) vouched[name] = Grounds::kHub;
  }

  return vouched;
}

// Hashing a second fetch of a large file would say nothing of the ranges that are written. So only
// those count that the directory holds whole, where they can be hashed once they have arrived.
Vouched vouch_on_arrival(const Donor& donor, const Target& target,
                         const std::set<std::string>& files, Trust& trust) {
  Vouched vouched;
  for (const std::string& name : files) {
    if (donor.download->remote->is_checked_when_read(name)) vouched[name] = Grounds::kHub;
  }
  for (std::size_t i = 0; i < target.plan.files.size(); ++i) {
    const std::optional<FileId>& source = target.plan.files[i].identical_source;
    const std::string name = source ? donor.model.name_of(target.plan.sources[*source]) : "";
    if (!files.contains(name)) continue;
    vouched[name] = Grounds::kHub;
    trust.files_to_hash.push_back(i);
  }
  return vouched;
}

// The donor's shards whose entries in its index are not what its checksums record.
std::set<std::string> mislabelled_shards(const FtwIndex& index, const Checksums& stored) {
  std::set<std::string> retyped;
  for (const FtwTensor& tensor : index.tensors) {
    const auto type = stored.tensor_types.find(tensor.name);
    if (type != stored.tensor_types.end() && type->second != tensor.dtype)
      retyped.insert(tensor.name);
  }
  FtwIndex readable = index;
  readable.tensors = readable_entries(index);
  std::set<std::string> names;
  for (const FileLayout& layout : shard_layouts(readable)) {
    const FileChecksums* file = stored.find_shard(layout.name);
    const auto is_retyped = [&](const Region& region) { return retyped.contains(region.name); };
    if (file != nullptr &&
        (file->layout.regions != layout.regions || std::ranges::any_of(layout.regions, is_retyped)))
      names.insert(layout.name);
  }
  return names;
}

Vouched vouch_by_checksums(const Directory& donor, const std::set<std::string>& files,
                           const Items& items, const Controls& controls, Report& report) {
  const std::optional<Checksums>& stored = donor.checksums().value;
  if (!stored) return {};
  const std::set<std::string> mislabelled = mislabelled_shards(*donor.index, *stored);
  Vouched vouched;
  FilePass pass{.block_bytes = stored->block_bytes};
  Wording wording{.message = fmt::format("{} is itself damaged where the repair needs it",
                                         donor.folder().string()),
                  .fix = "give another copy of the directory, or its download"};
  for (const std::string& name : files) {
    const FileChecksums* file =
        name.ends_with(".ftw") ? stored->find_shard(name) : stored->find(name);
    if (file == nullptr) continue;
    if (file->layout.role == FileRole::kCopy) {
      if (donor.is_as_recorded(name) == true)
        vouched[name] = file->weakest_grounds().value_or(Grounds::kSealed);
    } else if (mislabelled.contains(name) ||
               donor.fs->info(donor.folder() / name, Links::kFollow).size != file->layout.size()) {
      wording.details.push_back(name + ": its size or its entries are not the recorded ones");
    } else {
      vouched[name] = file->weakest_grounds().value_or(Grounds::kSealed);
      pass.add_checked(name, *file);
    }
  }
  for (const Damage& damage : read_files(*donor.fs, donor.folder(), pass, controls)) {
    const FileLayout& layout = pass.files[damage.file].stored->layout;

    const Region& region = layout.regions[damage.segment.region];
    const auto item = items.find(region.name);
    if (region.kind == RegionKind::kHeader ||
        (region.kind == RegionKind::kTensor && item != items.end() && !item->second.is_proven()))
      wording.details.push_back(describe(layout, damage.segment));
  }
  if (!wording.details.empty()) add(report, code::kRepairSourceLacks, std::move(wording));
  return vouched;
}

// Whether the item's bytes or its new digests come from the donor, with no digest to hold them to.
bool relies_on_donor(const std::string& name, const Item& item, const TrustFacts& facts) {
  if (!item.is_offered) return false;
  if (item.role == FileRole::kCopy && item.recorded && !facts.written_copies.contains(name))
    return false;
  return !item.is_proven();
}

}  // namespace

Trust assess_trust(const Donor& donor, const Target& target, const Items& items,
                   const TrustFacts& facts, const Controls& controls, Report& report) {
  const auto name_of_source = [&](FileId id) {
    return donor.model.name_of(target.plan.sources[id]);
  };
  std::set<std::string> files;
  for (const auto& [name, item] : items) {
    if (!relies_on_donor(name, item, facts)) continue;
    for (const FileId source : item.sources) files.insert(name_of_source(source));
  }
  Trust trust;
  const Vouched vouched = [&] {
    if (donor.directory != nullptr)
      return vouch_by_checksums(*donor.directory, files, items, controls, report);
    if (donor.download->remote) return vouch_on_arrival(donor, target, files, trust);
    return vouch_by_hub(*donor.download, files, controls, report);
  }();
  const auto vouched_for = [&](const Item& item) {
    std::optional<Grounds> weakest = Grounds::kHub;
    for (const FileId source : item.sources) {
      const auto found = vouched.find(name_of_source(source));
      weakest =
          std::min(weakest, found == vouched.end() ? std::nullopt : std::optional(found->second));
    }
    return weakest;
  };

  for (const auto& [name, item] : items) {
    Grounds& grounds = trust.grounds[name] = item.recorded.value_or(Grounds::kSealed);
    if (!relies_on_donor(name, item, facts)) continue;
    const std::optional<Grounds> donors = vouched_for(item);
    const bool is_written =
        item.role == FileRole::kCopy ? facts.written_copies.contains(name) : item.is_wrong;
    // The donor's records show that it is undamaged, but not that it is this very revision.
    const bool may_be_other_revision =
        !facts.is_same_model || facts.added_copies.contains(name) ||
        (item.role == FileRole::kCopy ? item.recorded.has_value()
                                      : item.differs_throughout && !facts.is_same_revision);
    if (item.sources.empty()) {
      grounds = Grounds::kDownload;  // zeros that follow from the config
    } else if (facts.trusted_earlier.contains(name) ||
               (is_written ? !donors || may_be_other_revision : item.is_shared && !donors)) {
      grounds = Grounds::kSealed;
      trust.trusted.insert(name);
    } else {
      // Two copies that agree are as good as a conversion from the donor would be.
      grounds = donors.value_or(donor.download != nullptr ? Grounds::kDownload : Grounds::kSealed);
    }
  }
  return trust;
}

}  // namespace checkpoint
