#include "ops/target/target.h"

#include <algorithm>
#include <set>

#include "inputs/directory/older_forms.h"
#include "inputs/serving_files.h"
#include "plan/draft.h"
#include "plan/plan.h"
#include "plan/tables/table_files.h"
#include "values/tensor_map.h"

namespace checkpoint {
namespace {

// Adds the files that are copied from the download: its config, tokenizer and other companions.
void add_target_copies(const Directory& directory, const Donor& donor, const TargetOptions& options,
                       Target& target) {
  ReadOnlyFileSystem& fs = *directory.fs;
  const std::optional<std::vector<std::string>> recorded = directory.recorded_copies();
  std::vector<std::string> names = recorded.value_or(std::vector<std::string>());
  const std::set<std::string> known(names.begin(), names.end());
  // A name that only the index knows can only be a slip in it, unless serving needs that file.
  std::erase_if(names, [&](const std::string& name) {
    return !is_read_when_serving(name) && !is_draft_file(name) &&
           !donor.model.listing.has_file(name) &&
           (options.stored == nullptr || options.stored->find(name) == nullptr) &&
           !fs.info(directory.folder() / name, Links::kKeep).exists();
  });
  const bool lacks_tokenizer =
      input_fault([&] { require_tokenizer(fs, directory.listing); }).has_value();
  const std::vector<std::string>& served = donor.model.schema->served_files;
  for (const ListedFile& file : donor.copies) {
    if (file.name == kDraftConfigName && !known.contains(file.name)) {
      if (!target.has_draft || directory.is_accepted(file.name)) continue;
    } else if (recorded && !known.contains(file.name) && !directory.listing.has_file(file.name)) {
      // Another revision may have more files, such as a chat template. Those would change the
      // model.
      const bool is_needed = file.name == kConfigName ||
                             std::ranges::count(served, file.name) > 0 ||
                             (lacks_tokenizer && may_matter_when_serving(file.name));
      if (!is_needed && !options.must_restore(file.name)) continue;
      target.added_copies.insert(file.name);
    }
    if (!known.contains(file.name)) names.push_back(file.name);
    // A file whose only fault is a byte-order mark is copied from itself, to keep the user's edits.
    const ListedFile* own = directory.listing.find(file.name);
    const Path path = directory.folder() / file.name;
    const bool only_marked = own != nullptr && !options.must_restore(file.name) &&
                             file.name.ends_with(".json") && has_byte_order_mark(fs, path) &&
                             !input_fault([&] { read_json(fs, path); });
    add_target_file(directory,
                    only_marked ? plan_copy(fs, target.plan, directory.folder(), *own)
                                : donor.model.plan_copy_of(file, target.plan),
                    /*in_place=*/false, target);
  }
  // With no list left, a file that a partial donor lacks must not come to look added.
  for (const ListedFile& file : recorded ? std::vector<ListedFile>() : directory.copied_files()) {
    if (std::ranges::count(names, file.name) == 0) names.push_back(file.name);
  }
  if (target.has_draft && std::ranges::count(names, kDraftWeightsName) == 0)
    names.emplace_back(kDraftWeightsName);
  target.index.copied_files = std::move(names);
}

}  // namespace

TensorForm form_of(const PlannedTensor& tensor) {
  const std::string_view kind = std::string_view(tensor.name).substr(tensor.name.rfind('.') + 1);
  const auto is_kind = [&](const char* word) { return kind.find(word) != std::string_view::npos; };
  return {value_type(tensor.name, tensor.dtype),
          tensor.shape.size() < 2 || is_kind("scale") || is_kind("global") || is_kind("bias")};
}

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
  for (const BoundTensor& bound : donor.tensors) {
    const std::string& name = bound.tensor.name;
    TensorForm& form = target.forms[name] = form_of(bound.tensor);
    form.may_have_one_added = donor.model.schema && may_have_one_added(*donor.model.schema, name);
  }
  for (const TableTensor& table : table_tensors(donor.model.tables))
    target.forms[table.tensor.name] = form_of(table.tensor);
  if (options.tables) add_target_tables(directory, donor, options.stored, target);
  if (options.tables && donor.has_unknown_family())
    add_target_side_files(directory, donor, options.stored, target);
  if (options.draft) add_target_draft(directory, donor, options, target);
  if (options.copies) add_target_copies(directory, donor, options, target);
  if (options.shards) add_target_shards(directory, donor, options, target);
  // An index can name any file as a shard. Only what a converter would have written may be renamed.
  std::erase_if(target.unused_shards, [&](const std::string& name) {
    return !is_converter_file_name(name) ||
           !directory.fs->info(directory.folder() / name, Links::kKeep).exists();
  });
  return target;
}

}  // namespace checkpoint
