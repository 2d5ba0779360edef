#include "inputs/directory/remedies.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "formats/safetensors/scan.h"
#include "formats/safetensors/weight_map.h"
#include "inputs/hub/metadata.h"
#include "model/config.h"

namespace checkpoint {

namespace {

// People free the space by deleting only the weights.
bool is_usable_download(FileSystem& fs, const Path& folder) {
  if (!fs.info(folder / kConfigName, Links::kFollow).is_file() ||
      fs.info(folder / kIndexName, Links::kFollow).exists())
    return false;
  return std::ranges::any_of(list_tree(fs, folder).files, [](const ListedFile& file) {
    return is_safetensors_name(file.name) && file.info.is_file();
  });
}

}  // namespace

Remedies::Remedies(FileSystem& fs, Path folder, Provenance provenance, const std::string& source)
    : folder_(std::move(folder)), provenance_(std::move(provenance)), source_(source) {
  const Path recorded = provenance_.source_path;
  if (source_.empty() && recorded.is_absolute()) {
    // A path from another machine may be closed to us, which is as good as gone.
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

std::string Remedies::with_source(const std::vector<std::string>& before,
                                  const std::vector<std::string>& after,
                                  const std::vector<std::string>& needed,
                                  const std::string& preparation) const {
  const auto command = [&](const std::string& quoted_source) {
    return preparation + shell_command(before) + " " + quoted_source +
           (after.empty() ? "" : " " + shell_command(after));
  };
  if (!source_.empty()) return command(shell_command({source_}));
  if (provenance_.repository.empty()) {
    const std::string variable = "\"${SRC:?set it to the download}\"";
    return preparation.empty() ? command(variable)
                               : "ls -d " + variable + " && " + command("\"$SRC\"");
  }
  const std::string download = folder_.string() + "-download";
  return download_command({provenance_.repository, provenance_.revision}, needed, download) +
         " && " + command(shell_command({download}));
}

std::string Remedies::repair_after(const std::string& preparation) const {
  return with_source({"ft-checkpoint", "--repair", folder_, "--model"}, {}, {}, preparation);
}

std::string Remedies::repair() const { return repair_after({}); }

std::string Remedies::repair_bytes(const Listing& listing) const {
  if (!listing.has_file(kRepairLogName)) return repair();
  return repair_after(shell_command({"rm", "-f", folder_ / kRepairLogName}) + " && ");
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
  return with_source({"ft-pack-ple"}, {"--into", folder_}, {needed.begin(), needed.end()});
}

std::string Remedies::revert(const std::vector<std::string>& files) const {
  std::string moves;
  for (const std::string& file : files) {
    const std::string path = folder_ / file;
    moves += shell_command({"mv", "--backup=numbered", path, path + ".edited"}) + " && ";
  }
  return repair_after(moves);
}

std::string Remedies::compare() const {
  return with_source({"ft-verify", folder_, "--no-smoke", "--source"}, {}, {});
}

FixMaker Remedies::always_repair() const {
  return [command = repair()](const std::vector<std::string>& /*files*/) { return command; };
}

}  // namespace checkpoint
