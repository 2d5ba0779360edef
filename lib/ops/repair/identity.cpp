#include "ops/repair/identity.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/limits.h"
#include "base/text.h"
#include "inputs/directory/entry_check.h"

namespace checkpoint {
namespace {

constexpr std::size_t kSampledTensors = 64;
constexpr std::uint64_t kSampledBytes = 64 << 10;

std::set<std::string> outline_of(const Schema& schema) {
  std::set<std::string> lines = {"family " + schema.family};
  for (const TensorSpec& spec : schema.tensors) {
    if (!spec.optional) lines.insert(fmt::format("{} {}", spec.name, describe(spec.shape)));
  }
  if (const std::optional<TableSpec>& table = schema.table) {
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

const Digest* recorded_digest(const Checksums& stored, const FileLayout& layout, const Block& block,
                              const Segment& segment) {
  if (layout.regions[segment.region].kind != RegionKind::kTensor) return nullptr;
  const FileChecksums* file = stored.find(layout.name);
  if (file == nullptr) file = stored.find(base_name(layout.name));
  if (file == nullptr || block.number >= file->blocks.size()) return nullptr;
  const std::vector<Segment> segments = segments_of(file->layout, block.offset, stored.block_bytes);
  const auto same = std::ranges::find(segments, segment.offset, &Segment::offset);
  if (same == segments.end() ||
      file->layout.regions[same->region] != layout.regions[segment.region])
    return nullptr;
  return &file->blocks[block.number][static_cast<std::size_t>(same - segments.begin())];
}

// Older converters stored these otherwise, from the very same download.
bool may_be_an_old_form(std::string_view name) {
  return name.find("_global") != std::string_view::npos ||
         name.find(".experts.") != std::string_view::npos || name.ends_with(".input_scale");
}

}  // namespace

void Identity::refuse(std::vector<std::string> evidence) const {
  evidence.emplace_back("To replace the directory instead, convert with --force.");
  fail(code::kRepairOtherModel,
       {.message = fmt::format("{} is a different model or revision from the one in {}",
                               download_.folder().string(), directory_.folder().string()),
        .details = std::move(evidence),
        .fix = "give the download that the directory was converted from"});
}

bool Identity::config_is_as_converted(FileSystem& fs) const {
  const FileChecksums* recorded = stored_ ? stored_->find(kConfigName) : nullptr;
  return recorded != nullptr &&
         matches(*recorded, stored_->block_bytes,
                 read_file(fs, directory_.folder() / kConfigName, limit::kJsonBytes));
}

bool Identity::check_config(FileSystem& fs) const {
  if (!directory_.schema || !directory_.config || !download_.schema) return true;
  const std::vector<std::string> keys =
      differing_keys(directory_.config->root, download_.config.root);
  if (!keys.empty() && config_is_as_converted(fs))
    refuse({"Their config.json differs in: " + abridged(keys)});

  const std::set<std::string> ours = outline_of(*directory_.schema);
  const std::set<std::string> theirs = outline_of(*download_.schema);
  if (ours == theirs) {
    if (directory_.census && download_.census && !directory_.census->tensors().empty() &&
        !download_.census->tensors().empty()) {
      const auto is_fp8 = [](const Census& census) { return census.form == TableForm::kFp8; };
      if (is_fp8(*directory_.census) != is_fp8(*download_.census))
        refuse({"Only one of the two has an FP8 table."});
    }
    return false;
  }
  if (const std::optional<FtwIndex>& index = directory_.index) {
    const bool table_misfits =
        directory_.census && std::ranges::any_of(directory_.census->shards, [&](const Slot& slot) {
          const TableSpec& spec = directory_.census->spec;
          return slot.tensor != nullptr &&
                 *slot.tensor->shape != Shape{spec.shard_rows, spec.width};
        });
    if (check_contents(*index, *download_.schema).faults() <
        check_contents(*index, *directory_.schema).faults() + (table_misfits ? 1 : 0)) {
      return true;
    }
  }
  std::vector<std::string> unlike;
  std::ranges::set_symmetric_difference(ours, theirs, std::back_inserter(unlike));
  refuse({"Their configs call for different tensors: " + abridged(unlike, 3)});
}

void Identity::judge(std::size_t alike, const std::vector<std::string>& unlike,
                     std::string_view what) {
  if (unlike.size() > alike) {
    refuse({fmt::format("{} of the {} {} that could be compared differ: {}",
                        with_commas(unlike.size()), with_commas(unlike.size() + alike), what,
                        abridged(unlike, 3))});
  }
  confirmed_ |= alike > 0;
}

void Identity::check_sample(FileSystem& fs) {
  if (!directory_.index) return;
  const std::vector<BoundTensor>& bound = download_.binding.tensors;
  Plan plan = start_plan(download_.catalog);
  plan.block_bytes = kSampledBytes;
  SharedOperands shared(plan.block_bytes);
  Gatherer gatherer(fs, plan, shared);
  std::size_t alike = 0;
  std::vector<std::string> unlike;
  for (std::size_t i = 0; i < bound.size(); i += divide_up(bound.size(), kSampledTensors)) {
    const PlannedTensor& tensor = bound[i].tensor;
    const FtwTensor* entry = directory_.find(tensor.name);
    // Hash constants follow from the config, so they are alike in every model of this shape.
    if (entry == nullptr || entry->dtype != tensor.dtype || entry->shape != tensor.shape ||
        tensor.dtype == DType::kI64)
      continue;
    FtwTensor start = *entry;
    start.bytes = std::min(tensor.content->size(), kSampledBytes);
    const std::optional<std::string> found =
        read_tensor(fs, directory_.folder(), *directory_.index, start);
    if (!found || found->find_first_not_of('\0') == std::string::npos) continue;
    plan.files.emplace_back().append(RegionKind::kTensor, tensor.name, tensor.content);
    if (std::ranges::equal(gatherer.gather({plan.files.size() - 1, 0, 0, start.bytes}),
                           bytes_of(*found))) {
      ++alike;
    } else {
      unlike.push_back(tensor.name);
    }
  }
  judge(alike, unlike, "sampled weights");
}

bool Identity::is_shared_with_download(const Existing& file) const {
  return std::ranges::any_of(download_.catalog.files(), [&](const CatalogFile& source) {
    return source.info.is_same_as(file.info);
  });
}

bool Identity::objects_to(const Survey& survey, const Block& block) const {
  if (!stored_) return false;
  const FileChecksums& file = survey.checksums.files[block.file];
  const std::vector<Segment> segments = segments_of(file.layout, block.offset, block.bytes);
  for (std::size_t i = 0; i < segments.size(); ++i) {
    const Digest* recorded = recorded_digest(*stored_, file.layout, block, segments[i]);
    if (recorded != nullptr && *recorded != file.blocks[block.number][i]) return true;
  }
  return false;
}

void Identity::check_digests(const Target& target, const Survey& survey) {
  if (!stored_) return;
  std::set<std::string> unlike;
  std::set<std::string> beyond_help;
  survey.for_each_segment(
      [&](const Block& block, const Segment& segment, Verdict verdict, const Digest& digest) {
        const FileLayout& layout = survey.checksums.files[block.file].layout;
        const Region& region = layout.regions[segment.region];
        const Digest* recorded = recorded_digest(*stored_, layout, block, segment);
        if (recorded == nullptr) return;
        if (*recorded != digest) {
          const bool has_no_other_copy =
              verdict == Verdict::kUnknown || is_shared_with_download(target.existing[block.file]);
          (has_no_other_copy ? beyond_help : unlike).insert(region.name);
        } else if (verdict != Verdict::kUnknown) {
          proven_.insert(layout.role);
          confirmed_ = true;
        }
      });
  if (!unlike.empty()) {
    refuse(
        {fmt::format("What it gives for {} is not what the directory's checksums record: {}",
                     counted(unlike.size(), "tensor"), abridged({unlike.begin(), unlike.end()}, 3)),
         "If those are few, the download may be damaged: check it with ft-verify."});
  }
  if (beyond_help.empty()) return;
  std::set<std::string> files;
  for (const std::string& name : beyond_help) {
    if (const StoredTensor* tensor = download_.catalog.find(name))
      files.insert(download_.catalog.file_of(*tensor).name);
  }
  fail(code::kRepairSourceLacks,
       {.message = fmt::format("{} of the table under {} is damaged, and {} has no other copy",
                               counted(beyond_help.size(), "tensor"), directory_.folder().string(),
                               download_.folder().string()),
        .details = {abridged({beyond_help.begin(), beyond_help.end()}, 3)},
        .files = {files.begin(), files.end()},
        .fix = download_.hub.refetch_command({files.begin(), files.end()})});
}

void Identity::check_survivors(const Target& target, const Survey& survey) {
  std::map<FileRole, std::map<std::string, bool>> differs;
  for (const std::string& name : target.unlike) {
    if (!may_be_an_old_form(name)) differs[FileRole::kShard][name] = true;
  }
  survey.for_each_segment(
      [&](const Block& block, const Segment& segment, Verdict verdict, const Digest&) {
        const FileLayout& layout = target.plan.files[block.file].layout;
        const Region& region = layout.regions[segment.region];
        const bool telling = verdict == Verdict::kSame ||
                             (verdict == Verdict::kDiffers && target.existing[block.file].in_place);
        if (!telling || region.kind != RegionKind::kTensor) return;
        differs[layout.role][region.name] |= verdict == Verdict::kDiffers;
        if (verdict == Verdict::kDiffers && !proven_.contains(layout.role))
          disputed_.insert(region.name);
      });
  for (const auto& [role, tensors] : differs) {
    if (proven_.contains(role)) continue;
    std::vector<std::string> unlike;
    for (const auto& [name, is_unlike] : tensors) {
      if (is_unlike) unlike.push_back(name);
    }
    judge(tensors.size() - unlike.size(), unlike,
          role == FileRole::kTable ? "table tensors" : "tensors");
  }
}

}  // namespace checkpoint
