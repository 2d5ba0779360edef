#include "ops/seal/seal.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/limits.h"
#include "inputs/serving_files.h"
#include "ops/verify/verify.h"
#include "ops/verify/whole_files.h"
#include "pipeline/destination.h"

namespace checkpoint {
namespace {

// Hashes the very blocks that the verification reads, so that what is sealed is what was checked.
class Sealer {
 public:
  explicit Sealer(const Directory& directory)
      : directory_(directory),
        stored_(directory.checksums().value.value_or(Checksums())),
        added_{stored_.block_bytes} {
    for (FileLayout& layout : whole_weight_files(directory)) {
      if (stored_.find_shard(layout.name) == nullptr)
        added_.add_blank(std::move(layout)).set_grounds(Grounds::kSealed);
    }
  }

  // May be called from any thread.
  void add_block(const std::string& name, std::uint64_t offset, Bytes block) {
    const auto place = added_.positions.find(name);
    if (place == added_.positions.end()) return;
    FileChecksums& file = added_.files[place->second];
    file.blocks[offset / added_.block_bytes] = digest_block(file.layout, offset, block);
  }

  // Returns the names of the files that got checksums.
  std::vector<std::string> publish(FileSystem& fs, Report& report) {
    add_copies();
    if (added_.files.empty()) return {};
    Checksums checksums{stored_.block_bytes};
    for (const FileChecksums& file : stored_.files) {
      if (file.layout.role != FileRole::kIndex) checksums.add(file);
    }
    std::vector<std::string> names;
    for (const FileChecksums& file : added_.files) names.push_back(checksums.add(file).layout.name);
    checksums.sort_shards(directory_.index.value());
    checksums.add_index(read_file(fs, directory_.folder() / kIndexName, limit::kJsonBytes));
    if (!directory_.has_recorded_index()) checksums.files.back() = *stored_.find(kIndexName);
    const std::string text = serialize_checksums(checksums);
    if (!attempt(report, [&] { check_space(fs, directory_.folder(), text.size(), report); }))
      return {};
    publish_file(fs, directory_.folder() / kChecksumsName, text);
    return names;
  }

 private:
  void add_copies() {
    std::vector<ListedFile> files = directory_.copied_files();
    std::ranges::copy_if(directory_.listing.files, std::back_inserter(files),
                         [](const ListedFile& file) {
                           return file.info.is_file() && is_read_when_serving(file.name);
                         });
    for (const ListedFile& file : files) {
      if (stored_.find(file.name) != nullptr || added_.find(file.name) != nullptr) continue;
      FileLayout layout{file.name, FileRole::kCopy};
      layout.append(RegionKind::kContent, "", file.info.size);
      added_
          .add(hash_file(*directory_.fs, directory_.folder() / file.name, std::move(layout),
                         added_.block_bytes))
          .set_grounds(Grounds::kSealed);
    }
  }

  const Directory& directory_;
  Checksums stored_;
  Checksums added_;
};

// Whether every file of weights can be hashed. --allow can pass a directory that lacks some, and a
// seal of the rest would claim too much.
bool has_all_weights(const Directory& directory) {
  if (!directory.index || !std::ranges::all_of(directory.tables, &Census::is_complete))
    return false;
  std::set<std::string> whole;
  for (const FileLayout& layout : whole_weight_files(directory)) whole.insert(layout.name);
  const auto is_whole = [&](const std::string& name) { return whole.contains(name); };
  return std::ranges::all_of(directory.index->shards, is_whole, &FtwShard::file) &&
         (directory.schema || std::ranges::all_of(directory.index->side_files, is_whole));
}

void seal_directory(FileSystem& fs, const SealOptions& options, const Controls& controls,
                    SealResult& result) {
  refuse_usage_if(options.directory.empty(), "no directory is given", "name the one to seal");
  const Location location = classify(fs, options.directory);
  if (location.kind != InputKind::kFtw) {
    fail(code::kUsageInvalid,
         {.message = fmt::format("{} is no FTW directory", location.path.string()),
          .fix = "to make one, run: " + command::convert_to_new_folder(location.path)});
  }
  const std::unique_ptr<Lock> lock = lock_output(fs, location.path);
  const OpenedInput input = open_input(location);
  Sealer sealer(*input.directory);
  result.verification = verify_opened(
      fs, input, {.allow = options.allow},
      [&](const std::string& name, std::uint64_t offset, Bytes block) {
        sealer.add_block(name, offset, block);
      },
      controls);
  Report& report = result.verification.report;
  if (!report.ok()) return;
  const Directory& directory = *input.directory;
  if (!has_all_weights(directory) || directory.checksums().fault) {
    fail(code::kUsageInvalid,
         {.message = fmt::format("{} cannot be sealed, even with --allow", location.path.string()),
          .details = {"Sealing needs a sound index, all the weights, and no damaged checksums."},
          .fix = directory.journal ? directory.remedies.resume(directory.unfinished_conversion())
                                   : directory.remedies.repair()});
  }
  result.files = sealer.publish(fs, report);
  // An earlier run may have been stopped between renaming the file and syncing the folder.
  if (result.files.empty()) fs.sync_directory(location.path);
  if (!report.ok()) return;
  std::erase_if(report.findings, [](const Finding& finding) {
    return finding.code == code::kChecksumsMissing.name;
  });
}

}  // namespace

SealResult seal(FileSystem& fs, const SealOptions& options, const Controls& controls) {
  SealResult result;
  Report failure;
  attempt(failure, [&] { seal_directory(fs, options, controls, result); });
  std::ranges::move(failure.findings, std::back_inserter(result.verification.report.findings));
  return result;
}

SealResult seal(const SealOptions& options, const Controls& controls) {
  return seal(real_file_system(), options, controls);
}

}  // namespace checkpoint
