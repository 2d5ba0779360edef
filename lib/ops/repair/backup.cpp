#include "ops/repair/backup.h"

#include <algorithm>

namespace checkpoint {
namespace {

void append_range(std::vector<SavedRange>& ranges, const SavedRange& next) {
  if (!ranges.empty() && ranges.back().is_zeros == next.is_zeros &&
      ranges.back().offset + ranges.back().bytes == next.offset) {
    ranges.back().bytes += next.bytes;
  } else {
    ranges.push_back(next);
  }
}

bool is_all_proven(const FileLayout& layout, const Ledger& ledger) {
  return std::ranges::all_of(layout.regions, [&](const Region& region) {
    const std::string* name = item_name(layout, region);
    return name == nullptr || !ledger.decision(*name).needs_backup;
  });
}

}  // namespace

Backup::Backup(const Directory& directory) : directory_(directory) {
  const std::optional<Checksums>& stored = directory.checksums().value;
  record_.repair = hex_digest_of(stored ? serialize_checksums(*stored) : "");
  if (directory.index) record_.fingerprint = directory.index->provenance.fingerprint;
  const std::vector<std::size_t> numbers = undo_file_numbers(directory.listing);
  file_name_ = undo_file_name(numbers.empty() ? 0 : numbers.back() + 1);
  for (const std::size_t number : numbers) {
    // A damaged undo file must not stand in the way of a repair.
    input_fault([&] {
      UndoRecord earlier =
          read_undo_record(*directory.fs, directory.folder() / undo_file_name(number));
      trusted_earlier_.merge(earlier.trusted);
    });
  }
}

void Backup::set_aside(const std::string& name, std::string_view suffix) {
  record_.set_aside[name] = unused_name(*directory_.fs, directory_.folder(), name, suffix);
}

void Backup::save_whole(std::string_view name) {
  const ListedFile* file = directory_.listing.find(name);
  if (file == nullptr || !file->info.is_file()) {
    record_.created.emplace(name);
    return;
  }
  record_.saved.push_back({file->name, file->info.size, {{0, file->info.size}}, /*is_whole=*/true});
}

void Backup::plan_file(const FileLayout& layout, const ExistingFile& existing, const FileStep& step,
                       std::vector<SavedRange> unproven, bool is_proven) {
  const std::uint64_t size = existing.info.size;
  if (!is_proven && size > layout.size())
    append_range(unproven, {layout.size(), size - layout.size()});
  const bool has_final_name = existing.path == directory_.folder() / step.name;
  switch (step.action) {
    case FileAction::kPatch:
    case FileAction::kComplete:
      // Zeros in a .part file are what an earlier run had not written yet.
      if (!has_final_name)
        std::erase_if(unproven, [](const SavedRange& range) { return range.is_zeros; });
      if (has_final_name ? !is_proven : !unproven.empty()) {
        record_.saved.push_back({.name = step.name,
                                 .size = size,
                                 .ranges = std::move(unproven),
                                 .is_part = !has_final_name});
      }
      break;
    case FileAction::kWrite:
    case FileAction::kLink:
      if (has_final_name && (step.keep_old || (!is_proven && layout.role != FileRole::kCopy))) {
        set_aside(step.name, layout.role == FileRole::kCopy ? ".edited" : ".unused");
      } else if (!has_final_name && !is_proven && !record_.set_aside.contains(step.name)) {
        record_.created.insert(step.name);
      }
      break;
    default:
      break;
  }
}

void Backup::plan(const Donor& donor, const Target& target, const Survey& survey,
                  const Steps& steps, const Ledger& ledger) {
  std::vector<std::vector<SavedRange>> unproven(steps.files.size());
  for_each_segment(
      target, survey, [&](const BlockState& state, std::size_t number, const Segment& segment) {
        const FileLayout& layout = target.plan.files[state.block.file].layout;
        const ExistingFile& existing = target.existing[state.block.file];
        const std::string* name = item_name(layout, layout.regions[segment.region]);
        const SegmentState found = state.segments[number];
        if (!needs_mending(found) || found == SegmentState::kDamaged ||
            segment.offset >= existing.info.size ||
            (name != nullptr && !ledger.decision(*name).needs_backup))
          return;
        const std::uint64_t bytes = std::min(segment.bytes, existing.info.size - segment.offset);
        const bool is_zeros = found == SegmentState::kBlank && bytes == segment.bytes;
        append_range(unproven[state.block.file], {segment.offset, bytes, is_zeros});
      });
  for (const std::string& name : target.misleading_files) set_aside(name, ".unused");
  for (const std::string& name : target.unused_shards) set_aside(name, ".unused");
  for (std::size_t i = 0; i < steps.files.size(); ++i) {
    const FileLayout& layout = target.plan.files[i].layout;
    plan_file(layout, target.existing[i], steps.files[i], std::move(unproven[i]),
              is_all_proven(layout, ledger));
  }
  for (const std::string& name : ledger.restored_small_files()) {
    record_.copies[name] =
        donor.model.rewrites(name)
            ? hex_digest_of(donor.model.text_of_copy(name))
            : copy_digest(*donor.model.fs, donor.folder() / donor.model.original_of(name));
  }
  record_.layouts.insert(layout_digest(steps.index));
  if (directory_.index) record_.layouts.insert(layout_digest(*directory_.index));
  record_.trusted = ledger.taken_on_trust();
  // Part of a damaged record may still be readable, and be all that is left of it.
  const bool replaces_record =
      directory_.checksums().fault || (directory_.index_fault && !directory_.checksums().value);
  is_needed_ = !record_.saved.empty() || !record_.set_aside.empty() || !record_.trusted.empty() ||
               replaces_record;
  save_whole(kIndexName);
  save_whole(kChecksumsName);
}

}  // namespace checkpoint
