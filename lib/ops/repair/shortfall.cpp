#include "ops/repair/shortfall.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "formats/safetensors/weight_map.h"
#include "inputs/serving_files.h"
#include "plan/draft.h"

namespace checkpoint {

std::vector<std::string> drop_unknowable_files(const Checksums* stored, Target& target) {
  std::vector<std::string> dropped;
  std::vector<OutputFile> files;
  std::vector<ExistingFile> existing;
  for (std::size_t i = 0; i < target.plan.files.size(); ++i) {
    OutputFile& file = target.plan.files[i];
    const ExistingFile& found = target.existing[i];
    const bool looks_whole = found.in_place && found.info.size == file.layout.size();
    if (looks_whole && (stored == nullptr || stored->find_shard(file.layout.name) == nullptr) &&
        std::ranges::none_of(file.fills,
                             [](const Fill& fill) { return fill.content != nullptr; })) {
      dropped.push_back(file.layout.name);
    } else {
      files.push_back(std::move(file));
      existing.push_back(found);
    }
  }
  target.plan.files = std::move(files);
  target.existing = std::move(existing);
  return dropped;
}

Shortfall::Shortfall(const Directory& directory, const Donor& donor, const RepairOptions& options,
                     const Target& target, const Ledger& ledger)
    : directory_(directory), donor_(donor), options_(options), target_(target), ledger_(ledger) {
  for (const auto& [tensor, files] : target.unobtainable) {
    tensors_.insert(tensor);
    files_.insert(files.begin(), files.end());
    knows_files_ &= !files.empty();
  }
  for (const std::string& name : ledger.names_with(Action::kNoGoodCopy))
    note_lacking(name, ledger.items.at(name));
}

void Shortfall::note_lacking(const std::string& tensor, const Item& item) {
  if (!tensors_.insert(tensor).second) return;
  std::vector<std::string> files;
  for (const FileId source : item.sources)
    files.push_back(donor_.model.name_of(target_.plan.sources[source]));
  if (const auto known = donor_.unavailable.find(tensor); known != donor_.unavailable.end())
    files = known->second;
  const Catalog& catalog = donor_.model.catalog;
  if (const StoredTensor* stored = catalog.find(tensor); stored != nullptr && files.empty())
    files.push_back(catalog.file_of(*stored).name);
  knows_files_ &= !files.empty();
  files_.insert(files.begin(), files.end());
}

std::vector<std::string> Shortfall::lost_copies() const {
  std::vector<std::string> names;
  if (options_.table_only || !target_.index.copied_files) return names;
  for (const std::string& name : *target_.index.copied_files) {
    if (is_safe_name_here(name) && !name.starts_with('.') && !is_draft_file(name) &&
        !directory_.listing.has_file(name))
      names.push_back(name);
  }
  return names;
}

std::vector<std::string> Shortfall::needed_files() const {
  std::set<std::string> files = files_;
  for (const std::string& name : lost_copies()) {
    if (!donor_.model.listing.has_file(name)) files.insert(name);
  }
  return {files.begin(), files.end()};
}

Fix Shortfall::fetch_afresh() const {
  if (donor_.download->remote) return "name the revision that the directory was converted from";
  Origin origin = directory_.remedies.origin();
  if (origin.repository.empty()) origin = donor_.origin();
  if (!origin.repository.empty()) return command::repair(options_, {hub_address(origin)});
  std::vector<std::string> files = lost_copies();
  files.emplace_back(kConfigName);
  for (const std::string_view sidecar : kSidecarNames) {
    if (directory_.listing.has_file(sidecar)) files.emplace_back(sidecar);
  }
  files.insert(files.end(), files_.begin(), files_.end());
  files.insert(files.end(), options_.revert.begin(), options_.revert.end());
  if (donor_.model.catalog.has_index()) files.emplace_back(kWeightMapName);
  for (const auto& [name, item] : ledger_.items) {
    const Found found = item.facts.found;
    if ((found == Found::kPassesChecksum || found == Found::kEqualsDonor ||
         found == Found::kUnchecked) &&
        item.facts.offer != Offer::kSameFile && !item.needs_copy)
      continue;
    for (const FileId source : item.sources) {
      if (item.role != FileRole::kCopy || is_read_when_serving(name))
        files.push_back(donor_.model.name_of(target_.plan.sources[source]));
    }
  }
  const std::set<std::string> distinct(files.begin(), files.end());
  files.assign(distinct.begin(), knows_files_ ? distinct.end() : distinct.begin());
  // The folder must be new: any that exists may hold somebody's only copy.
  const Path& folder = directory_.folder();
  const std::string beside = parent_of(folder) / unused_name(*directory_.fs, parent_of(folder),
                                                             base_name(folder), "-download");

  return command::repair(options_, {beside, command::Download{origin, files, beside}});
}

Fix Shortfall::fix() const {
  // What a move has deleted from its source is in the directory, and only the move knows where.
  if (const auto begun = directory_.unfinished_conversion();
      directory_.remedies.can_resume_move(begun))
    return directory_.remedies.resume(begun);
  if (donor_.has_unknown_family()) return "give another copy of the directory";
  if (donor_.download == nullptr) return "give another copy of the directory, or its download";
  const HubMetadata& hub = donor_.download->hub;
  // A file that the Hub's records do not show to be a download's may be the only copy.
  const auto may_be_fetched = [&](const std::string& name) { return hub.may_fetch(name); };
  const std::vector<std::string> files = needed_files();
  if (hub.is_remote() || !knows_files_ || !std::ranges::all_of(files, may_be_fetched))
    return fetch_afresh();
  command::Download fetch = hub.refetch(files);
  const Origin recorded = directory_.remedies.origin();
  if (fetch.origin.repository.empty()) {
    fetch.origin.repository = recorded.repository;
    if (!recorded.revision.empty()) fetch.origin.revision = recorded.revision;
  }
  return command::repair(options_, {donor_.folder(), std::move(fetch)});
}

void Shortfall::require_none() const {
  if (tensors_.empty()) return;
  Wording wording{.message = fmt::format("{} has lost or damaged {}, of which {} has no good copy",
                                         directory_.folder(), counted(tensors_.size(), "tensor"),
                                         donor_.folder()),
                  .details = {abridged({tensors_.begin(), tensors_.end()}, 3)},
                  .files = {files_.begin(), files_.end()},
                  .fix = fix()};
  for (const CatalogFile& file : donor_.model.catalog.files()) {
    if (!files_.contains(file.name)) continue;
    wording.details.push_back(fmt::format(
        "{}: {}", file.name,
        file.fault ? file.fault->cause : "is the same file through a link, or has a NaN there"));
  }
  fail(code::kRepairSourceLacks, std::move(wording));
}

}  // namespace checkpoint
