#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "formats/safetensors/weight_map.h"
#include "ops/target/parts.h"
#include "plan/tables/table_files.h"

namespace checkpoint {
namespace {

// A table tensor that the directory must hold after the repair.
struct RequiredTensor {
  Input expected;
  const TableTensor* offered = nullptr;  // the download's copy, if it has one
  std::string source_file;               // the download's file that holds it, or should hold it
  bool optional = false;
  // Whether a file that stays in the directory already holds the tensor.
  bool covered = false;
};

class TableTarget {
 public:
  TableTarget(const Directory& directory, const Download& download, const Checksums* stored,
              Target& target)
      : directory_(directory),
        download_(download),
        stored_(stored),
        target_(target),
        offered_(table_tensors(download.tables)),
        converted_files_(plan_table_files(download.catalog, offered_)) {
    list_needs();
  }

  void run() {
    if (needs_.empty()) return;
    if (directory_.listing.find(kWeightMapName) != nullptr)
      target_.retired.emplace_back(kWeightMapName);
    const std::size_t first = target_.plan.files.size();
    for (const FileId id : root_files_listed_first()) keep_or_retire(id);
    add_missing_tensors();
    std::vector<std::string> names;
    for (const OutputFile& file : std::span(target_.plan.files).subspan(first))
      names.push_back(file.layout.name);
    // Sort the names, so that the index does not depend on which files an interrupted run had
    // restored. Keep the index's list if it has the same names.
    std::ranges::sort(names);
    if (!std::ranges::is_permutation(names, target_.index.side_files))
      target_.index.side_files = names;
  }

 private:
  void list_needs_of(const Census& census) {
    // If the download has none of the PLE table's shards, it may not show their form. Use the
    // directory's form then.
    std::optional<TableForm> form = census.form;
    if (!form && directory_.ple() != nullptr) form = directory_.ple()->form;
    const std::vector<Input> served =
        census.table.tensors_in(served_form(form.value_or(TableForm::kBf16)));
    for (std::size_t i = 0; i < served.size(); ++i) {
      // Served tensors and census slots match by position, except for the last one, the table's
      // scale. An NVFP4 census has the shards' own scales before it, which widening drops.
      const bool is_last = i + 1 == served.size();
      const std::string& source_file = (is_last ? census.slots.back() : census.slots[i]).file_name;
      const bool optional =
          is_last && census.table.ple && form == TableForm::kBf16 && source_file.empty();
      needs_.emplace(lookup_key(served[i].name),
                     RequiredTensor{served[i], nullptr, source_file, optional});
    }
  }

  void list_needs() {
    for (const Census& census : download_.tables) list_needs_of(census);
    for (const TableTensor& tensor : offered_) {
      if (const auto need = needs_.find(lookup_key(tensor.tensor.name)); need != needs_.end()) {
        need->second.offered = &tensor;
        need->second.expected.types = {tensor.tensor.dtype};
      }
    }
  }

  // The files that the index lists come first, so that of two files with the same tensors, the one
  // that the converter wrote is kept.
  [[nodiscard]] std::vector<FileId> root_files_listed_first() const {
    std::vector<FileId> ids;
    const std::vector<CatalogFile>& files = directory_.catalog.files();
    for (FileId id = 0; id < files.size(); ++id) {
      if (directory_.listing.find(files[id].name) != nullptr && is_in_root(files[id].name))
        ids.push_back(id);
    }
    std::stable_partition(ids.begin(), ids.end(), [&](FileId id) {
      return std::ranges::count(target_.index.side_files, files[id].name) > 0;
    });
    return ids;
  }

  [[nodiscard]] std::vector<const StoredTensor*> tensors_in(FileId id) const {
    std::vector<const StoredTensor*> held;
    const auto take = [&](const StoredTensor& tensor) {
      if (tensor.file == id && tensor.shape != nullptr) held.push_back(&tensor);
    };
    std::ranges::for_each(directory_.catalog.tensors(), take);
    std::ranges::for_each(directory_.catalog.copies(), take);
    std::ranges::sort(held, {}, &StoredTensor::offset);
    return held;
  }

  // Plans the file with the layout that its own header describes. Returns nullopt if the file
  // cannot stay: its header is unreadable, it has a table tensor of the wrong type or shape, or it
  // has a tensor that may be damaged and that the download lacks.
  [[nodiscard]] std::optional<OutputFile> plan_from_own_header(FileId id) const {
    const CatalogFile& source = directory_.catalog.files()[id];
    if (source.data_start == 0) return std::nullopt;
    OutputFile file{{source.name, FileRole::kTable}, {Fill()}};
    file.layout.append(RegionKind::kHeader, "", source.data_start);
    for (const StoredTensor* tensor : tensors_in(id)) {
      const auto found = needs_.find(lookup_key(tensor->name));
      const RequiredTensor* need = found == needs_.end() ? nullptr : &found->second;
      const bool fits_need = need != nullptr && fits(need->expected, tensor->dtype, *tensor->shape);
      if (!fits_need && (need != nullptr || is_table_tensor(tensor->name))) return std::nullopt;
      Fill fill;
      if (need != nullptr && need->offered != nullptr) fill.content = need->offered->tensor.content;
      const bool untrustworthy = source.info.size < tensor->offset + tensor->bytes ||
                                 (source.fault && source.fault->code == code::kFileLong);
      if (!fill.content && untrustworthy) return std::nullopt;
      if (file.layout.append(RegionKind::kTensor, std::string(tensor->name), tensor->bytes))
        file.fills.push_back(fill);
    }
    return file;
  }

  // If the checksums show that the file is laid out as converting this download would lay it out,
  // every byte of it is known, and even its header can be mended.
  [[nodiscard]] std::optional<OutputFile> plan_as_converted(const std::string& name) const {
    const FileChecksums* recorded = stored_ != nullptr ? stored_->find(name) : nullptr;
    const auto same = std::ranges::find_if(converted_files_, [&](const OutputFile& file) {
      return recorded != nullptr && file.layout == recorded->layout;
    });
    return same == converted_files_.end() ? std::nullopt : std::optional(*same);
  }

  [[nodiscard]] std::vector<RequiredTensor*> needs_met_by(const OutputFile& file) {
    std::vector<RequiredTensor*> met;
    for (const Region& region : file.layout.regions) {
      const auto need = needs_.find(lookup_key(region.name));
      if (need != needs_.end()) met.push_back(&need->second);
    }
    return met;
  }

  void keep_or_retire(FileId id) {
    const std::string& name = directory_.catalog.files()[id].name;
    std::optional<OutputFile> file = plan_as_converted(name);
    if (!file) file = plan_from_own_header(id);
    const std::vector<RequiredTensor*> met =
        file ? needs_met_by(*file) : std::vector<RequiredTensor*>();
    if (!file || std::ranges::any_of(met, &RequiredTensor::covered)) {
      target_.retired.push_back(name);
      return;
    }
    if (met.empty()) return;
    for (RequiredTensor* need : met) need->covered = true;
    add_target_file(directory_, std::move(*file), /*in_place=*/true, target_);
  }

  void refuse_if_not_offered() const {
    std::vector<std::string> names;
    std::set<std::string> files;
    for (const auto& [key, need] : needs_) {
      if (need.covered || need.optional || need.offered != nullptr) continue;
      names.push_back(need.expected.name);
      if (!need.source_file.empty()) files.insert(need.source_file);
    }
    if (names.empty()) return;
    const std::vector<std::string> listed(files.begin(), files.end());
    Wording wording{
        fmt::format("{} lacks {} of the table, and so does {}", directory_.folder().string(),
                    counted(names.size(), "tensor"), download_.folder().string()),
        {abridged(names, 3)},
        listed,
        download_.hub.refetch_command(listed)};
    if (!listed.empty())
      wording.details.push_back("missing or damaged in the download: " + joined(listed));
    fail(code::kRepairSourceLacks, std::move(wording));
  }

  void add_missing_tensors() {
    refuse_if_not_offered();
    std::vector<TableTensor> lacking;
    for (const TableTensor& tensor : offered_) {
      const auto need = needs_.find(lookup_key(tensor.tensor.name));
      if (need == needs_.end() || need->second.covered) continue;
      lacking.push_back(tensor);
      target_.absent.push_back(tensor.tensor.name);
    }
    // A new file may take a retired file's name: it is written as .part, and renamed only once the
    // retired one has been moved away.
    std::set<std::string> taken;
    for (const ListedFile& file : directory_.listing.files) taken.insert(file.name);
    for (const std::string& name : target_.retired) taken.erase(name);
    for (OutputFile& file : plan_table_files(download_.catalog, lacking, taken)) {
      const bool reuses_name = std::ranges::count(target_.retired, file.layout.name) > 0;
      target_.index.provenance.table_sources[file.layout.name] =
          source_names(file, download_.catalog);
      add_target_file(directory_, std::move(file), /*in_place=*/false, target_);
      if (reuses_name) target_.existing.back() = {};
    }
  }

  const Directory& directory_;
  const Download& download_;
  const Checksums* stored_;
  Target& target_;
  std::vector<TableTensor> offered_;
  std::vector<OutputFile> converted_files_;  // the table files that a new conversion would write
  std::map<std::string, RequiredTensor> needs_;
};

}  // namespace

void add_target_tables(const Directory& directory, const Download& download,
                       const Checksums* stored, Target& target) {
  TableTarget(directory, download, stored, target).run();
}

}  // namespace checkpoint
