#include "ops/repair/identity.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/limits.h"
#include "base/text.h"
#include "inputs/directory/entry_check.h"
#include "inputs/directory/older_forms.h"
#include "ops/repair/sample.h"

namespace checkpoint {
namespace {

// Lists the family, the required tensors' names and shapes, and the PLE table's geometry. A
// directory can be repaired from a download only if these are the same for both.
std::set<std::string> signature_of(const Schema& schema) {
  std::set<std::string> lines = {"family " + schema.family};
  for (const TensorSpec& spec : schema.tensors) {
    if (!spec.optional) lines.insert(fmt::format("{} {}", spec.name, describe(spec.shape)));
  }
  if (const TableSpec* table = schema.ple()) {
    lines.insert(fmt::format("a PLE table of {} x {}", table->shards,
                             describe({table->shard_rows, table->width})));
  }
  return lines;
}

std::vector<std::string> differing_keys(const Json& ours, const Json& theirs) {
  std::vector<std::string> keys = ours.keys_differing_from(theirs);
  std::erase(keys, "_name_or_path");
  std::erase(keys, "transformers_version");
  return keys;
}

struct RecordedSegment {
  std::size_t file = 0;
  std::string_view tensor;
  SegmentState state = SegmentState::kBlank;
  // Whether the bytes that a repair would leave match the checksum.
  bool matches_checksum = false;
};

// Visits the examined segments that lie in tensors and have a stored checksum.
void for_each_recorded_tensor(const Target& target, const RecordedDigests& recorded,
                              const Survey& survey,
                              const std::function<void(const RecordedSegment&)>& visit) {
  std::vector<const Digest*> digests;
  for_each_segment(
      target, survey, [&](const BlockState& state, std::size_t number, const Segment& segment) {
        if (number == 0) digests = recorded.of(state.block);
        const Region& region = target.plan.files[state.block.file].layout.regions[segment.region];
        if (region.kind == RegionKind::kTensor && digests[number] != nullptr)
          visit({state.block.file, region.name, state.segments[number],
                 *digests[number] == state.digests[number]});
      });
}

}  // namespace

void IdentityCheck::refuse(std::vector<std::string> evidence) const {
  evidence.emplace_back("To replace the directory instead, convert with --force.");
  fail(code::kRepairOtherModel,
       {.message = fmt::format("{} is a different model or revision from the one in {}",
                               download_.folder().string(), directory_.folder().string()),
        .details = std::move(evidence),
        .fix = "give the download that the directory was converted from"});
}

bool IdentityCheck::config_is_as_converted() const {
  const std::optional<Checksums>& stored = directory_.checksums().value;
  const FileChecksums* recorded = stored ? stored->find(kConfigName) : nullptr;
  return recorded != nullptr &&
         matches(*recorded, stored->block_bytes,
                 read_file(*directory_.fs, directory_.folder() / kConfigName, limit::kJsonBytes));
}

bool IdentityCheck::compare_configs() const {
  if (!directory_.schema || !directory_.config || !download_.schema) return true;
  const std::vector<std::string> keys =
      differing_keys(directory_.config->root, download_.config->root);
  if (!keys.empty() && config_is_as_converted())
    refuse({"Their config.json differs in: " + abridged(keys)});

  const std::set<std::string> ours = signature_of(*directory_.schema);
  const std::set<std::string> theirs = signature_of(*download_.schema);
  const Census* our_table = directory_.ple();
  if (ours == theirs) {
    const auto has_shards = [](const Census* table) {
      return table != nullptr && !table->present_tensors().empty();
    };
    if (has_shards(our_table) && has_shards(download_.ple()) &&
        (our_table->form == TableForm::kFp8) != (download_.ple()->form == TableForm::kFp8))
      refuse({"Only one of the two has an FP8 table."});
    return false;
  }
  if (const std::optional<FtwIndex>& index = directory_.index) {
    const bool table_has_wrong_shape =
        our_table != nullptr && std::ranges::any_of(our_table->shards(), [](const Slot& slot) {
          return slot.tensor != nullptr && !fits(slot.expected, *slot.tensor->shape);
        });
    if (check_entries(*index, *download_.schema).faults() <
        check_entries(*index, *directory_.schema).faults() + (table_has_wrong_shape ? 1 : 0)) {
      return true;
    }
  }
  std::vector<std::string> differing;
  std::ranges::set_symmetric_difference(ours, theirs, std::back_inserter(differing));
  refuse({"Their configs call for different tensors: " + abridged(differing, 3)});
}

void IdentityCheck::require_majority(std::size_t matching,
                                     const std::vector<std::string>& differing,
                                     std::string_view what) const {
  if (differing.size() > matching) {
    refuse({fmt::format("{} of the {} {} that could be compared differ: {}",
                        with_commas(differing.size()), with_commas(differing.size() + matching),
                        what, abridged(differing, 3))});
  }
}

bool IdentityCheck::compare_sample_of_shards(const Controls& controls, const Tuning& tuning) const {
  const Target shards = make_target(directory_, download_, {.shards = true});
  const auto is_whole_file = [&](const BlockState& state) {
    const ExistingFile& existing = shards.existing[state.block.file];
    return existing.in_place &&
           existing.info.size == shards.plan.files[state.block.file].layout.size();
  };
  std::size_t matching = 0;
  std::vector<std::string> differing;
  for (const SamplePiece& each :
       take_sample(*directory_.fs, shards, blank_survey(shards), is_whole_file, controls, tuning)) {
    // Zeros prove nothing: they may be a hole in the file, or a bias that any model could have.
    if (each.is_zeros) continue;
    if (each.is_same) {
      ++matching;
    } else {
      differing.push_back(each.tensor);
    }
  }
  require_majority(matching, differing, "sampled weights");
  return matching > 0;
}

bool IdentityCheck::is_shared_with_download(const ExistingFile& file) const {
  return std::ranges::any_of(download_.catalog.files(), [&](const CatalogFile& source) {
    return source.info.is_same_as(file.info);
  });
}

void IdentityCheck::require_recorded_bytes(const Target& target, const RecordedDigests& recorded,
                                           const Survey& survey) const {
  std::set<std::string> differing;
  std::set<std::string> unrecoverable;
  for_each_recorded_tensor(target, recorded, survey, [&](const RecordedSegment& segment) {
    if (segment.matches_checksum) return;
    const bool has_no_other_copy = segment.state == SegmentState::kNotInSource ||
                                   is_shared_with_download(target.existing[segment.file]);
    (has_no_other_copy ? unrecoverable : differing).emplace(segment.tensor);
  });
  if (!differing.empty()) {
    refuse({fmt::format("In at least {}, the download does not match the directory's checksums: {}",
                        counted(differing.size(), "tensor"),
                        abridged({differing.begin(), differing.end()}, 3)),
            "If those are few, the download may be damaged: check it with ft-verify."});
  }
  if (unrecoverable.empty()) return;
  std::set<std::string> files;
  for (const std::string& name : unrecoverable) {
    if (const StoredTensor* tensor = download_.catalog.find(name))
      files.insert(download_.catalog.file_of(*tensor).name);
  }
  fail(code::kRepairSourceLacks,
       {.message = fmt::format("{} of the table under {} is damaged, and {} has no other copy",
                               counted(unrecoverable.size(), "tensor"),
                               directory_.folder().string(), download_.folder().string()),
        .details = {abridged({unrecoverable.begin(), unrecoverable.end()}, 3)},
        .files = {files.begin(), files.end()},
        .fix = download_.hub.refetch_command({files.begin(), files.end()})});
}

Evidence IdentityCheck::weigh_evidence(const Target& target, const RecordedDigests& recorded,
                                       const Examination& examination) const {
  require_recorded_bytes(target, recorded, examination.survey);
  // That call did not throw, so every segment read from the download matches its checksum. One such
  // match confirms the download for its kind of file, and no majority is needed.
  std::set<FileRole> proven = examination.matched_by_sample;
  for_each_recorded_tensor(
      target, recorded, examination.survey, [&](const RecordedSegment& segment) {
        if (segment.state == SegmentState::kSame || segment.state == SegmentState::kDiffers ||
            segment.state == SegmentState::kBlank)
          proven.insert(target.plan.files[segment.file].layout.role);
      });

  Evidence evidence{.confirms_source = !proven.empty()};
  std::map<FileRole, std::map<std::string, bool>> differs;
  for (const std::string& name : target.mismatched) {
    if (!has_older_form(name)) differs[FileRole::kShard][name] = true;
  }
  for_each_segment(target, examination.survey,
                   [&](const BlockState& state, std::size_t number, const Segment& segment) {
                     const FileLayout& layout = target.plan.files[state.block.file].layout;
                     const Region& region = layout.regions[segment.region];
                     const bool is_different = state.segments[number] == SegmentState::kDiffers &&
                                               target.existing[state.block.file].in_place;
                     if (region.kind != RegionKind::kTensor ||
                         (!is_different && state.segments[number] != SegmentState::kSame))
                       return;
                     differs[layout.role][region.name] |= is_different;
                     if (is_different && !proven.contains(layout.role))
                       evidence.disputed.insert(region.name);
                   });
  for (const auto& [role, tensors] : differs) {
    if (proven.contains(role)) continue;
    std::vector<std::string> differing;
    for (const auto& [name, is_differing] : tensors) {
      if (is_differing) differing.push_back(name);
    }
    require_majority(tensors.size() - differing.size(), differing,
                     role == FileRole::kTable ? "table tensors" : "tensors");
    evidence.confirms_source |= tensors.size() > differing.size();
  }
  return evidence;
}

}  // namespace checkpoint
