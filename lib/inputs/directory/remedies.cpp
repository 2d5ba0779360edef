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

}  // namespace

Remedies::Remedies(ReadOnlyFileSystem& fs, Path folder, Provenance provenance,
                   const std::string& source)
    : folder_(std::move(folder)), provenance_(std::move(provenance)), source_(source) {
  const Path recorded = provenance_.source_path;
  if (source_.empty() && recorded.is_absolute()) {
    // The recorded path may come from another machine and be unreadable here. Treat any error as
    // "the download is gone".
    Report ignored;
    attempt(ignored, [&] {
      if (is_usable_download(fs, recorded)) source_ = recorded;
    });
  }
  if (provenance_.repository.empty()) {
    const Origin origin = origin_of_snapshot(recorded);
    provenance_.repository = origin.repository;
    provenance_.revision = origin.revision;
  }
}

command::Source Remedies::find_source(const std::vector<std::string>& needed) const {
  if (!source_.empty() || provenance_.repository.empty()) return {source_};
  const std::string download = folder_.string() + "-download";
  return {download,
          command::download({{provenance_.repository, provenance_.revision}, needed, download})};
}

std::string Remedies::repair() const { return command::repair(folder_, find_source()); }

std::string Remedies::repair_bytes(const Listing& listing) const {
  if (!listing.has_file(kRepairLogName)) return repair();
  return command::repair(folder_, find_source(), {command::remove(folder_ / kRepairLogName)});
}

std::string Remedies::restore_table(const std::vector<std::string>& files) const {
  std::set<std::string> needed;
  for (const std::string& file : files) {
    if (const auto known = provenance_.table_sources.find(file);
        known != provenance_.table_sources.end()) {
      needed.insert(known->second.begin(), known->second.end());
    } else if (!is_converter_file_name(file)) {
      needed.insert(file);
    } else {
      needed.clear();
      break;
    }
  }
  if (!needed.empty()) needed.insert({std::string(kConfigName), std::string(kWeightMapName)});
  return command::restore_table(folder_, find_source({needed.begin(), needed.end()}));
}

std::string Remedies::revert(const std::vector<std::string>& files) const {
  std::vector<std::string> moves;
  for (const std::string& file : files)
    moves.push_back(command::set_aside(folder_ / file, ".edited"));
  return command::repair(folder_, find_source(), moves);
}

std::string Remedies::compare() const {
  return command::compare_with_source(folder_, find_source());
}

FixMaker Remedies::restore_table_fix_maker() const {
  return [this](const std::vector<std::string>& files) { return restore_table(files); };
}

FixMaker Remedies::repair_fix_maker() const {
  return [command = repair()](const std::vector<std::string>& /*files*/) { return command; };
}

}  // namespace checkpoint
