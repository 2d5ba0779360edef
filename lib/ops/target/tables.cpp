#include <algorithm>
#include <map>
#include <set>

#include "formats/safetensors/weight_map.h"
#include "ops/target/target.h"
#include "plan/tables/table_files.h"

namespace checkpoint {
namespace {

// A table tensor that the directory must hold after the repair.
struct RequiredTensor {
  Input expected;
  const TableTensor* offered = nullptr;  // the donor's copy, if it has one
  std::string source_file;               // the donor's file that holds it, or should hold it
  bool optional = false;
  // Whether a file that stays in the directory already holds the tensor.
  bool covered = false;
};

class TableTarget {
 public:
  TableTarget(const Directory& directory, const Donor& donor, const Checksums* stored,
              Target& target)
      : directory_(directory),
        donor_(donor),
        stored_(stored),
        target_(target),
        offered_(table_tensors(donor.model.tables)) {
    for (const OutputFile& file : plan_table_files(donor.model.catalog, offered_))
      converted_files_.emplace(file.layout.name, file);
    sort_tensors_by_file();
    list_needs();
  }

  void run() {
    if (needs_.empty()) return;
    if (directory_.listing.find(kWeightMapName) != nullptr)
      target_.misleading_files.emplace_back(kWeightMapName);
    const std::size_t first = target_.plan.files.size();
    for (const FileId id : root_files_listed_first()) keep_or_retire(id);
    add_missing_tensors();
    std::vector<std::string> names;
    for (const OutputFile& file : std::span(target_.plan.files).subspan(first))
      names.push_back(file.layout.name);
    // Sort the names, so that the index does not depend on which files an interrupted run had
    // restored. Keep the index's list if it has the same names.
    std::ranges::sort(names);
    std::vector<std::string> listed = target_.index.side_files;
    std::ranges::sort(listed);
    if (names != listed) target_.index.side_files = names;
  }

 private:
  void list_needs_of(const Census& census) {
    // If the donor has none of the PLE table's shards, it may not show their form. Use the
    // directory's form then.
    std::optional<TableForm> form = census.form;
    if (!form) form = take_census(directory_.catalog, census.table).form;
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
    for (const Census& census : donor_.model.tables) list_needs_of(census);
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
    const std::set<std::string_view> listed(target_.index.side_files.begin(),
                                            target_.index.side_files.end());
    std::stable_partition(ids.begin(), ids.end(),
                          [&](FileId id) { return listed.contains(files[id].name); });
    return ids;
  }

  void sort_tensors_by_file() {
    held_.resize(directory_.catalog.files().size());
    const auto take = [&](const StoredTensor& tensor) {
      if (tensor.shape != nullptr) held_[tensor.file].push_back(&tensor);
    };
    std::ranges::for_each(directory_.catalog.tensors(), take);
    std::ranges::for_each(directory_.catalog.copies(), take);
    for (std::vector<const StoredTensor*>& tensors : held_)
      std::ranges::sort(tensors, {}, &StoredTensor::offset);
  }

  // False if the checksums show that the header has changed, and so may mislabel the tensors.
  [[nodiscard]] bool may_trust_header(const CatalogFile& file) const {
    const FileChecksums* recorded = stored_ != nullptr ? stored_->find(file.name) : nullptr;
    if (recorded == nullptr || recorded->blocks.empty()) return true;
    const std::uint64_t bytes = std::min(file.data_start, stored_->block_bytes);
    const std::string header =
        FileReader(*directory_.fs, directory_.folder() / file.name).read_text(0, bytes);
    return digest_of(bytes_of(header)) == recorded->blocks.front().front();
  }

  // Plans the file with the layout that its own header describes. Returns nullopt if the file
  // cannot stay: its header is unreadable, it has a table tensor of the wrong type or shape, or it
  // has a tensor that may be damaged and that the donor lacks.
  [[nodiscard]] std::optional<OutputFile> plan_from_own_header(FileId id) const {
    const CatalogFile& source = directory_.catalog.files()[id];
    if (source.data_start == 0 || !may_trust_header(source)) return std::nullopt;
    OutputFile file{{source.name, FileRole::kTable}, {Fill()}};
    file.layout.append(RegionKind::kHeader, "", source.data_start);
    for (const StoredTensor* tensor : held_[id]) {
      const auto found = needs_.find(lookup_key(tensor->name));
      const RequiredTensor* need = found == needs_.end() ? nullptr : &found->second;
      const bool fits_need = need != nullptr && fits(need->expected, tensor->dtype, *tensor->shape);
      if (!fits_need && (need != nullptr || is_table_tensor(tensor->name))) return std::nullopt;
      Fill fill;
      if (need != nullptr && need->offered != nullptr) fill.content = need->offered->tensor.content;
      const bool untrustworthy = source.info.size < tensor->offset + tensor->bytes ||
                                 (source.fault && source.fault->code == code::kFileLong);
      if (!fill.content && untrustworthy) return std::nullopt;
      // FreeToken's converter may carry other tensors along in the file, which nothing reads.
      const RegionKind kind = need != nullptr ? RegionKind::kTensor : RegionKind::kContent;
      if (file.layout.append(kind, std::string(tensor->name), tensor->bytes))
        file.fills.push_back(fill);
    }
    return file;
  }

  // If the checksums show that the file is laid out as converting this download would lay it out,
  // every byte of it is known, and even its header can be mended.
  [[nodiscard]] std::optional<OutputFile> plan_as_converted(const std::string& name) const {
    const FileChecksums* recorded = stored_ != nullptr ? stored_->find(name) : nullptr;
    if (recorded == nullptr) return std::nullopt;
    const auto same = converted_files_.find(name);
    if (same == converted_files_.end() || same->second.layout != recorded->layout)
      return std::nullopt;
    return same->second;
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
      target_.misleading_files.push_back(name);
      return;
    }
    if (met.empty()) return;
    for (RequiredTensor* need : met) need->covered = true;
    add_target_file(directory_, std::move(*file), /*in_place=*/true, target_);
  }

  void note_lacking_tensors() {
    for (const auto& [key, need] : needs_) {
      if (need.covered || need.optional || need.offered != nullptr) continue;
      std::vector<std::string>& files = target_.unobtainable[need.expected.name];
      if (!need.source_file.empty()) files.push_back(need.source_file);
    }
  }

  // The files of the download that a new table file's tensors came from.
  [[nodiscard]] std::vector<std::string> download_files_of(const OutputFile& file) const {
    std::vector<std::string> names = source_names(file, donor_.model.catalog);
    if (donor_.directory == nullptr) return names;
    const auto& theirs = donor_.directory->index->provenance.table_sources;
    std::set<std::string> originals;
    for (const std::string& name : names) {
      const auto known = theirs.find(name);
      if (known == theirs.end()) return {};
      originals.insert(known->second.begin(), known->second.end());
    }
    return {originals.begin(), originals.end()};
  }

  void add_missing_tensors() {
    note_lacking_tensors();
    std::vector<TableTensor> lacking;
    for (const TableTensor& tensor : offered_) {
      const auto need = needs_.find(lookup_key(tensor.tensor.name));
      if (need == needs_.end() || need->second.covered) continue;
      lacking.push_back(tensor);
      target_.newly_placed.push_back(tensor.tensor.name);
    }
    // A new file may take a retired file's name: it is written as .part, and renamed only once the
    // retired one has been moved away.
    std::set<std::string> taken;
    for (const ListedFile& file : directory_.listing.files) taken.insert(file.name);
    for (const std::string& name : target_.misleading_files) taken.erase(name);
    for (OutputFile& file : plan_table_files(donor_.model.catalog, lacking, taken)) {
      const bool reuses_name = directory_.listing.find(file.layout.name) != nullptr;
      if (std::vector<std::string> files = download_files_of(file); !files.empty())
        target_.index.provenance.table_sources[file.layout.name] = std::move(files);
      add_target_file(directory_, std::move(file), /*in_place=*/false, target_);
      if (reuses_name) target_.existing.back() = {};
    }
  }

  const Directory& directory_;
  const Donor& donor_;
  const Checksums* stored_;
  Target& target_;
  std::vector<TableTensor> offered_;
  // The table files that a new conversion would write.
  std::map<std::string, OutputFile> converted_files_;
  std::vector<std::vector<const StoredTensor*>> held_;  // by file of the directory, and by offset
  std::map<std::string, RequiredTensor> needs_;
};

}  // namespace

void add_target_tables(const Directory& directory, const Donor& donor, const Checksums* stored,
                       Target& target) {
  TableTarget(directory, donor, stored, target).run();
}

void add_target_side_files(const Directory& directory, const Donor& donor, const Checksums* stored,
                           Target& target) {
  if (!directory.index) target.index.side_files = donor.directory->index->side_files;
  for (const std::string& name : target.index.side_files) {
    if (!is_safe_name_here(name)) continue;
    const ListedFile* offered =
        donor.model.listing.has_file(name) ? donor.model.listing.find(name) : nullptr;
    const FileChecksums* recorded = stored != nullptr ? stored->find(name) : nullptr;
    const bool is_sound = recorded != nullptr ? directory.is_as_recorded(name) == true
                                              : directory.listing.has_file(name);
    if (recorded != nullptr && offered != nullptr &&
        (is_sound ||
         !has_content(*donor.model.fs, donor.folder() / name, *recorded, stored->block_bytes)))
      offered = nullptr;
    if (offered == nullptr && !is_sound) target.unobtainable[name] = {name};
    if (offered == nullptr && (recorded == nullptr || !is_sound)) continue;

    OutputFile file{recorded != nullptr ? recorded->layout : FileLayout{name, FileRole::kTable}};
    if (recorded == nullptr) file.layout.append(RegionKind::kTensor, name, offered->info.size);
    file.fills.resize(file.layout.regions.size());
    if (offered != nullptr) {
      const FileId source =
          target.plan.add_source({*donor.model.fs, donor.folder() / name, offered->info});
      for (std::size_t i = 0; i < file.fills.size(); ++i) {
        const Region& region = file.layout.regions[i];
        file.fills[i].content = single_extent(region.bytes, Copied{source, region.offset});
      }
    }
    add_target_file(directory, std::move(file), /*in_place=*/true, target);
  }
}

}  // namespace checkpoint
