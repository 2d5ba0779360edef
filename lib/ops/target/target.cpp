#include "ops/target/target.h"

#include <algorithm>
#include <set>

#include "inputs/serving_files.h"
#include "ops/target/parts.h"
#include "plan/files.h"

namespace checkpoint {
namespace {

// The index's list of copied files, completed from the checksums and the donor. A name that nothing
// else knows of can only be a slip in the index, unless it is one that serving needs.
std::vector<std::string> list_copies(const Directory& directory, const Donor& donor,
                                     const Checksums* stored) {
  std::vector<std::string> known;
  for (const FileChecksums& file :
       stored != nullptr ? std::span(stored->files) : std::span<const FileChecksums>()) {
    if (file.layout.role == FileRole::kCopy) known.push_back(file.layout.name);
  }
  for (const ListedFile& file : donor.copies) known.push_back(file.name);

  std::set<std::string_view> unlisted(known.begin(), known.end());
  std::vector<std::string> names;
  if (directory.index && directory.index->copied_files) {
    for (const std::string& name : *directory.index->copied_files) {
      if (unlisted.erase(name) > 0 || is_read_when_serving(name) ||
          directory.fs->info(directory.folder() / name, Links::kKeep).exists())
        names.push_back(name);
    }
  }
  for (const std::string& name : known) {
    if (unlisted.erase(name) > 0) names.push_back(name);
  }
  return names;
}

// Adds the files that are copied from the download: its config, tokenizer and other companions.
void add_target_copies(const Directory& directory, const Donor& donor, const TargetOptions& options,
                       Target& target) {
  ReadOnlyFileSystem& fs = *directory.fs;
  for (const ListedFile& file : donor.copies) {
    // A file whose only fault is a byte-order mark is copied from itself, to keep the user's edits.
    const ListedFile* own = directory.listing.find(file.name);
    const Path path = directory.folder() / file.name;
    const bool only_marked = own != nullptr && !options.must_restore(file.name) &&
                             file.name.ends_with(".json") && has_byte_order_mark(fs, path) &&
                             !input_fault([&] { read_json(fs, path); });
    add_target_file(directory,
                    only_marked ? plan_copy(fs, target.plan, directory.folder(), *own)
                                : plan_copy(*donor.model.fs, target.plan, donor.folder(), file),
                    /*in_place=*/false, target);
  }
  target.index.copied_files = list_copies(directory, donor, options.stored);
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

Target make_target(const Directory& directory, const Donor& donor, const TargetOptions& options) {
  Target target{.plan = {.sources = donor.sources, .block_bytes = options.block_bytes},
                .index = directory.index.value_or(FtwIndex())};
  if (options.tables) add_target_tables(directory, donor, options.stored, target);
  if (options.copies) add_target_copies(directory, donor, options, target);
  if (options.shards) add_target_shards(directory, donor, options, target);
  // An index can name any file as a shard. Only what a converter would have written may be renamed.
  std::erase_if(target.obsolete, [&](const std::string& name) {
    return !is_converter_file_name(name) ||
           !directory.fs->info(directory.folder() / name, Links::kKeep).exists();
  });
  return target;
}

}  // namespace checkpoint
