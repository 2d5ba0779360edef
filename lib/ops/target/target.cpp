#include "ops/target/target.h"

#include <algorithm>

#include "ops/target/parts.h"
#include "plan/files.h"

namespace checkpoint {
namespace {

// Adds the files that are copied from the download: its config, tokenizer and other companions.
void add_target_copies(const Directory& directory, const Download& download, bool restore_config,
                       Target& target) {
  ReadOnlyFileSystem& fs = *directory.fs;
  std::vector<std::string> names = target.index.copied_files.value_or(std::vector<std::string>());
  for (const ListedFile& file : download.companions.copied) {
    // A file whose only fault is a byte-order mark is copied from itself, to keep the user's edits.
    const ListedFile* own = directory.listing.find(file.name);
    const Path path = directory.folder() / file.name;
    const bool only_marked = own != nullptr && !(restore_config && file.name == kConfigName) &&
                             file.name.ends_with(".json") && has_byte_order_mark(fs, path) &&
                             !input_fault([&] { read_json(fs, path); });
    add_target_file(directory,
                    only_marked ? plan_copy(fs, target.plan, directory.folder(), *own)
                                : plan_copy(*download.fs, target.plan, download.folder(), file),
                    /*in_place=*/false, target);
    if (std::ranges::count(names, file.name) == 0) names.push_back(file.name);
  }
  target.index.copied_files = std::move(names);
}

}  // namespace

void add_target_file(const Directory& directory, OutputFile file, bool in_place, Target& target) {
  ExistingFile& found = target.existing.emplace_back();
  const Path path = directory.folder() / file.layout.name;
  for (const Path& candidate : {temporary_name(path), path}) {
    const FileInfo info = directory.fs->info(candidate, Links::kFollow);
    // A file that is too long may have had bytes inserted, so its tensors are not known to be in
    // place.
    if (info.is_file())
      found = {candidate, info, in_place && candidate == path && info.size <= file.layout.size()};
  }
  target.plan.files.push_back(std::move(file));
}

Target make_target(const Directory& directory, const Download& download,
                   const TargetOptions& options) {
  Target target{.plan = start_plan(download.catalog, options.block_bytes),
                .index = directory.index.value_or(FtwIndex())};
  if (options.tables) add_target_tables(directory, download, options.stored, target);
  if (options.copies) add_target_copies(directory, download, options.restore_config, target);
  if (options.shards) add_target_shards(directory, download, options, target);
  // An index can name any file as a shard. Only what a converter would have written may be removed.
  std::erase_if(target.obsolete, [&](const std::string& name) {
    return !is_converter_file_name(name) ||
           !directory.fs->info(directory.folder() / name, Links::kKeep).exists();
  });
  return target;
}

}  // namespace checkpoint
