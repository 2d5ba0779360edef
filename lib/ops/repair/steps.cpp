#include "ops/repair/steps.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "base/text.h"
#include "plan/files.h"

namespace checkpoint {
namespace {

class StepChooser {
 public:
  StepChooser(FileSystem& fs, const Directory& directory, const Download& download,
              const StepRules& rules, Target& target, Survey& survey)
      : fs_(fs),
        listing_(directory.listing),
        folder_(directory.folder()),
        download_(download),
        rules_(rules),
        target_(target),
        survey_(survey),
        wrong_bytes_(target.plan.files.size()) {
    for (const BlockSurvey& each : survey.blocks) {
      if (each.is_wrong()) wrong_bytes_[each.block.file] += each.block.bytes;
    }
  }

  FileStep choose(std::size_t i) {
    const OutputFile& file = target_.plan.files[i];
    const Existing& existing = target_.existing[i];
    const std::uint64_t size = file.layout.size();
    const bool has_name = existing.path == folder_ / file.layout.name;
    if (has_name && existing.info.size == size && wrong_bytes_[i] == 0) return {};
    if (file.layout.role == FileRole::kCopy) return for_copy(i, has_name);
    if (!has_name) return for_missing(i);
    if (rules_.keep_unmatched && file.layout.role == FileRole::kShard && !existing.in_place &&
        is_in_folder(i)) {
      FileStep step = anew(i, "matches nothing of the download; the old one is kept as .unused");
      step.keep_old = true;
      return step;
    }

    const std::string fault =
        existing.info.size == size
            ? counted(divide_up(wrong_bytes_[i], target_.plan.block_bytes), "damaged block")
            : (existing.info.size < size ? "too short" : "too long");
    if (!is_our_own(i)) {
      bring_inside(i);
      return anew(i, fault + "; it is linked or lies elsewhere, so it is replaced");
    }
    if (existing.info.size >= size) return {Treatment::kPatch, fault, wrong_bytes_[i]};
    // While it is renamed, what the download cannot give again would be out of sight.
    const bool replaceable =
        file.layout.role == FileRole::kShard ||
        std::ranges::all_of(file.fills, [](const Fill& fill) { return fill.content != nullptr; });
    if (!replaceable) return anew(i, fault);
    return {Treatment::kComplete, fault, wrong_bytes_[i], size - existing.info.size};
  }

 private:
  [[nodiscard]] bool is_in_folder(std::size_t i) const {
    const FileLayout& layout = target_.plan.files[i].layout;
    return is_really_inside(fs_, folder_, layout.name) &&
           (layout.role != FileRole::kShard || layout.name.ends_with(".ftw"));
  }

  // Writing into any other file would change something besides this directory.
  [[nodiscard]] bool is_our_own(std::size_t i) const {
    const FileInfo info = fs_.info(target_.existing[i].path, Links::kKeep);
    return is_in_folder(i) && info.is_file() && info.links == 1;
  }

  void bring_inside(std::size_t i) {
    if (is_in_folder(i)) return;
    std::vector<FtwShard>& shards = target_.index.shards;
    const auto is_taken = [&](const std::string& name) {
      return std::ranges::any_of(shards,
                                 [&](const FtwShard& shard) { return shard.file == name; }) ||
             std::ranges::count(target_.obsolete, name) > 0 ||
             fs_.info(folder_ / name, Links::kKeep).exists();
    };
    std::size_t number = 0;
    while (is_taken(shard_file_name(number))) ++number;
    std::string& name = target_.plan.files[i].layout.name;
    std::ranges::find(shards, name, &FtwShard::file)->file = shard_file_name(number);
    name = survey_.checksums.files[i].layout.name = shard_file_name(number);
  }

  FileStep anew(std::size_t i, std::string reason) {
    const OutputFile& file = target_.plan.files[i];
    if (rules_.link_tables && file.identical_source &&
        target_.plan.sources[*file.identical_source].info.device ==
            fs_.info(folder_, Links::kFollow).device) {
      return {Treatment::kLink, std::move(reason)};
    }
    return {Treatment::kWrite, std::move(reason), file.layout.size(), file.layout.size()};
  }

  FileStep for_missing(std::size_t i) {
    const Existing& partial = target_.existing[i];
    const std::uint64_t size = target_.plan.files[i].layout.size();
    if (!partial.path.empty() && is_our_own(i)) {
      return {Treatment::kComplete, "begun by an earlier run", wrong_bytes_[i],
              size - std::min(size, partial.info.allocated)};
    }
    target_.existing[i] = {};
    bring_inside(i);
    return anew(i, "missing");
  }

  // Why a copy that differs from the download's is broken rather than edited; empty if it is not.
  [[nodiscard]] std::string breakage_of(const std::string& name) const {
    if (rules_.restore_config && (name == kConfigName || name == "hf_quant_config.json")) {
      return "does not describe these weights";
    }
    const Path ours = folder_ / name;
    const Path theirs = download_.folder() / name;
    if (name.ends_with(".json")) {
      const bool broken = input_fault([&] { read_json(fs_, ours); }) &&
                          !input_fault([&] { read_json(fs_, theirs); });
      const bool hollow =
          name == "tokenizer.json" && input_fault([&] { require_tokenizer(fs_, listing_); });
      return broken || hollow ? "is not valid" : "";
    }
    // A copy that stopped early ends on a page, which an edit hardly ever does.
    const std::uint64_t size = fs_.info(ours, Links::kFollow).size;
    const bool cut =
        size % kPageBytes == 0 && size < fs_.info(theirs, Links::kFollow).size &&
        size <= limit::kJsonBytes &&
        read_file(fs_, ours, size) == OpenFile(fs_, theirs, Access::kRead).read_text(0, size);
    return cut ? "is cut short" : "";
  }

  FileStep for_copy(std::size_t i, bool exists) {
    const std::string& name = target_.plan.files[i].layout.name;
    const Path path = std::exchange(target_.existing[i], {}).path;
    if (!is_in_folder(i)) return {Treatment::kKeepEdited, "its folder is a link"};
    if (!exists) return anew(i, "missing");
    if (const std::string breakage = breakage_of(name); !breakage.empty()) {
      FileStep step = anew(i, breakage + "; the old one is kept as .edited");
      step.keep_old = true;
      return step;
    }
    if (name.ends_with(".json") && has_byte_order_mark(fs_, path))
      return anew(i, "loses its byte-order mark");
    return {Treatment::kKeepEdited, "differs from the download's, so it may have been edited"};
  }

  FileSystem& fs_;
  const Listing& listing_;
  const Path& folder_;
  const Download& download_;
  const StepRules& rules_;
  Target& target_;
  Survey& survey_;
  std::vector<std::uint64_t> wrong_bytes_;
};

}  // namespace

void target_copies(FileSystem& fs, const Directory& directory, const Download& download,
                   bool restore_config, Target& target) {
  std::vector<std::string> names = target.index.copied_files.value_or(std::vector<std::string>());
  for (const ListedFile& file : download.companions.copied) {
    // Where only a byte-order mark is wrong, the user's own text is the source.
    const ListedFile* own = directory.listing.find(file.name);
    const Path path = directory.folder() / file.name;
    const bool only_marked = own != nullptr && !(restore_config && file.name == kConfigName) &&
                             file.name.ends_with(".json") && has_byte_order_mark(fs, path) &&
                             !input_fault([&] { read_json(fs, path); });
    target.add(fs, directory.folder(),
               only_marked ? plan_copy(fs, target.plan, directory.folder(), *own)
                           : plan_copy(fs, target.plan, download.folder(), file),
               false);
    if (std::ranges::count(names, file.name) == 0) names.push_back(file.name);
  }
  target.index.copied_files = std::move(names);
}

std::vector<FileStep> choose_steps(FileSystem& fs, const Directory& directory,
                                   const Download& download, const StepRules& rules, Target& target,
                                   Survey& survey) {
  StepChooser chooser(fs, directory, download, rules, target, survey);
  std::vector<FileStep> steps;
  for (std::size_t i = 0; i < target.plan.files.size(); ++i) steps.push_back(chooser.choose(i));
  return steps;
}

}  // namespace checkpoint
