#include "inputs/directory/remedies.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "formats/safetensors/scan.h"
#include "formats/safetensors/weight_map.h"
#include "inputs/hub/metadata.h"
#include "inputs/location.h"
#include "model/config.h"

namespace checkpoint {

namespace {

// Requires weights as well as a config: to free space, people often delete only the weights.
bool is_usable_download(ReadOnlyFileSystem& fs, const Path& folder) {
  if (!fs.info(folder / kConfigName, Links::kFollow).is_file() ||
      classify_resolved(fs, folder).kind != InputKind::kDownload)
    return false;
  return std::ranges::any_of(list_tree(fs, folder).files, [](const ListedFile& file) {
    return is_safetensors_name(file.name) && file.info.is_file();
  });
}

// A recorded path may come from another machine and be unreadable here. Any error counts as "the
// download is gone".
bool is_at_hand(ReadOnlyFileSystem& fs, const Path& recorded) {
  bool is_usable = false;
  Report ignored;
  attempt(ignored, [&] { is_usable = recorded.is_absolute() && is_usable_download(fs, recorded); });
  return is_usable;
}

}  // namespace

Remedies::Remedies(ReadOnlyFileSystem& fs, const Listing& listing, Provenance provenance,
                   const std::string& source)
    : fs_(&fs), listing_(&listing), provenance_(std::move(provenance)), source_(source) {
  const Path recorded = provenance_.source_path;
  if (source_.empty() && is_at_hand(fs, recorded)) source_ = recorded;
  if (provenance_.repository.empty()) {
    const Origin origin = origin_of_snapshot(recorded);
    provenance_.repository = origin.repository;
    provenance_.revision = origin.revision;
  }
}

command::Source Remedies::fetch_beside(std::vector<std::string> files) const {
  files.emplace_back(kConfigName);
  for (const std::string_view sidecar : kSidecarNames) {
    if (listing_->has_file(sidecar)) files.emplace_back(sidecar);
  }
  const std::set<std::string> distinct(files.begin(), files.end());
  const std::string path = folder().string() + "-download";
  return {path, command::Download{origin(), {distinct.begin(), distinct.end()}, path}};
}

command::Source Remedies::whole_source() const {
  if (!must_fetch()) return {source_};
  command::Source source = fetch_beside({});
  source.fetch = command::Download{origin(), {}, source.path};
  return source;
}

command::Source Remedies::source_of_needs() const {
  if (!must_fetch()) return {source_};
  command::Source source = fetch_beside({std::string(kWeightMapName)});
  source.fetches_needs = true;
  return source;
}

command::Source Remedies::source_of_copies(const std::vector<std::string>& files) const {
  const auto is_in_source = [&](const std::string& name) {
    return !source_.empty() && fs_->info(Path(source_) / name, Links::kFollow).is_file();
  };
  if (!source_.empty() && std::ranges::all_of(files, is_in_source)) return {source_};
  return origin().repository.empty() ? command::Source() : fetch_beside(files);
}

std::string Remedies::repair() const { return command::repair(folder(), source_of_needs()); }

std::string Remedies::repair_from_whole() const {
  return command::repair(folder(), whole_source());
}

std::string Remedies::repair_bytes() const {
  std::vector<std::string> first;
  if (listing_->has_file(kRepairLogName)) first = {command::remove(folder() / kRepairLogName)};
  return command::repair(
      folder(), listing_->has_file(kChecksumsName) ? source_of_needs() : whole_source(), first);
}

std::string Remedies::restore_table(const std::vector<std::string>& files) const {
  if (!must_fetch() || files.empty()) return command::restore_table(folder(), source_of_needs());
  std::vector<std::string> needed = {std::string(kWeightMapName)};
  for (const std::string& file : files) {
    if (const auto known = provenance_.table_sources.find(file);
        known != provenance_.table_sources.end()) {
      needed.insert(needed.end(), known->second.begin(), known->second.end());
    } else if (is_converter_file_name(file)) {
      return command::restore_table(folder(), source_of_needs());
    } else {
      needed.push_back(file);
    }
  }
  return command::restore_table(folder(), fetch_beside(std::move(needed)));
}

std::string Remedies::restore_copies(const std::vector<std::string>& files) const {
  return command::repair(folder(), source_of_copies(files));
}

std::string Remedies::revert(const std::vector<std::string>& files) const {
  return command::revert(folder(), source_of_copies(files), files);
}

std::string Remedies::compare() const {
  return command::compare_with_source(folder(), whole_source());
}

std::string Remedies::resume(const command::Words& conversion) const {
  const std::string source = command::source_of_conversion(conversion);
  if (source.empty() && listing_->files.size() <= 1) return "run the conversion again";
  if (source.empty()) return repair();
  return command::resume(conversion, {is_at_hand(*fs_, source) ? source : ""}, folder());
}

FixMaker Remedies::restore_table_fix_maker() const {
  return [this](const std::vector<std::string>& files) { return restore_table(files); };
}

FixMaker Remedies::repair_fix_maker() const {
  return [command = repair()](const std::vector<std::string>& /*files*/) { return command; };
}

}  // namespace checkpoint
