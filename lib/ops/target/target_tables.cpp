#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "formats/safetensors/weight_map.h"
#include "ops/target/target.h"
#include "plan/tables/table_files.h"

namespace checkpoint {
namespace {

// The engine knows the PLE table's tensors by the ends of their names.
std::string key_of(std::string_view name) {
  const std::size_t infix = name.find(kTableInfix);
  return std::string(name.substr(infix == std::string_view::npos ? 0 : infix));
}

// One tensor that the directory must end up with.
struct Need {
  std::string name;
  DTypeSet types;
  Shape shape;                           // empty for any single value
  const TableTensor* offered = nullptr;  // by the download
  std::string source_file;               // that has it or should
  bool optional = false;
  bool covered = false;
};

class TableTarget {
 public:
  TableTarget(FileSystem& fs, const Directory& directory, const Download& download,
              const std::optional<Checksums>& stored, Target& target)
      : fs_(fs),
        directory_(directory),
        download_(download),
        stored_(stored),
        target_(target),
        offered_(table_tensors(download.census, download.binding)),
        fresh_(plan_table_files(download.catalog, offered_)) {
    list_needs();
  }

  void run() {
    if (needs_.empty()) return;
    if (directory_.listing.find(kWeightMapName) != nullptr)
      target_.retired.emplace_back(kWeightMapName);
    const std::size_t first = target_.plan.files.size();
    for (const FileId id : files_by_trust()) consider(id);
    add_what_is_lacking();
    std::vector<std::string> names;
    for (const OutputFile& file : std::span(target_.plan.files).subspan(first))
      names.push_back(file.layout.name);
    std::ranges::sort(names);  // the same whichever of them an interrupted run has restored
    // Another order is no reason to write the index again.
    if (!std::ranges::is_permutation(names, target_.index.side_files))
      target_.index.side_files = names;
  }

 private:
  void list_ple_needs(const Census& census) {
    const TableSpec& spec = census.spec;
    std::optional<TableForm> form = census.form;
    if (!form && directory_.census) form = directory_.census->form;
    const DType type = form == TableForm::kFp8 ? DType::kE4M3 : DType::kBF16;
    for (std::uint64_t shard = 0; shard < spec.shards; ++shard) {
      add_need({spec.shard_name(shard),
                {type},
                {spec.shard_rows, spec.width},
                nullptr,
                census.shards[shard].home});
    }
    add_need({spec.tensor_name("weight_scale"),
              kFloats,
              {},
              nullptr,
              census.scale.home,
              form == TableForm::kBf16 && census.scale.home.empty()});
  }

  void add_need(Need need) { needs_.emplace(key_of(need.name), std::move(need)); }

  void list_needs() {
    if (download_.census) list_ple_needs(*download_.census);
    for (const SideTable& table : download_.schema->side_tables) {
      for (const Input& input : table.tensors) {
        const StoredTensor* source = download_.catalog.find(input.name);
        add_need({input.name, input.types, input.shape, nullptr,
                  source == nullptr ? "" : download_.catalog.file_of(*source).name});
      }
    }
    for (const TableTensor& tensor : offered_) {
      if (const auto need = needs_.find(key_of(tensor.tensor.name)); need != needs_.end()) {
        need->second.offered = &tensor;
        need->second.types = {tensor.tensor.dtype};
      }
    }
  }

  // Of two files with the same shards, the one that the converter wrote stays.
  [[nodiscard]] std::vector<FileId> files_by_trust() const {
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

  // The file as its own header has it. Nothing if it holds a table tensor that must not stay.
  [[nodiscard]] std::optional<OutputFile> as_it_is(FileId id) const {
    const CatalogFile& source = directory_.catalog.files()[id];
    if (source.data_start == 0) return std::nullopt;
    OutputFile file{{source.name, FileRole::kTable}, {Fill()}};
    file.layout.append(RegionKind::kHeader, "", source.data_start);
    for (const StoredTensor* tensor : tensors_in(id)) {
      const auto found = needs_.find(key_of(tensor->name));
      const Need* need = found == needs_.end() ? nullptr : &found->second;
      const bool fits_need = need != nullptr && need->types.contains(tensor->dtype) &&
                             (need->shape.empty() ? element_count(*tensor->shape) == 1
                                                  : need->shape == *tensor->shape);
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

  // A file that a conversion of ours wrote is known byte for byte, so even its header can be
  // mended.
  [[nodiscard]] std::optional<OutputFile> as_written(const std::string& name) const {
    const FileChecksums* recorded = stored_ ? stored_->find(name) : nullptr;
    const auto same = std::ranges::find_if(fresh_, [&](const OutputFile& file) {
      return recorded != nullptr && file.layout == recorded->layout;
    });
    return same == fresh_.end() ? std::nullopt : std::optional(*same);
  }

  [[nodiscard]] std::vector<Need*> needs_met_by(const OutputFile& file) {
    std::vector<Need*> met;
    for (const Region& region : file.layout.regions) {
      const auto need = needs_.find(key_of(region.name));
      if (need != needs_.end()) met.push_back(&need->second);
    }
    return met;
  }

  void consider(FileId id) {
    const std::string& name = directory_.catalog.files()[id].name;
    std::optional<OutputFile> file = as_written(name);
    if (!file) file = as_it_is(id);
    const std::vector<Need*> met = file ? needs_met_by(*file) : std::vector<Need*>();
    if (!file || std::ranges::any_of(met, &Need::covered)) {
      target_.retired.push_back(name);
      return;
    }
    if (met.empty()) return;
    for (Need* need : met) need->covered = true;
    target_.add(fs_, directory_.folder(), std::move(*file), true);
  }

  void refuse_if_not_offered() const {
    std::vector<std::string> names;
    std::set<std::string> files;
    for (const auto& [key, need] : needs_) {
      if (need.covered || need.optional || need.offered != nullptr) continue;
      names.push_back(need.name);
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

  void add_what_is_lacking() {
    refuse_if_not_offered();
    std::vector<TableTensor> lacking;
    for (const TableTensor& tensor : offered_) {
      const auto need = needs_.find(key_of(tensor.tensor.name));
      if (need == needs_.end() || need->second.covered) continue;
      lacking.push_back(tensor);
      target_.absent.push_back(tensor.tensor.name);
    }
    // A retired file is moved away only after its successor is written, and just before that is
    // named.
    std::set<std::string> taken;
    for (const ListedFile& file : directory_.listing.files) taken.insert(file.name);
    for (const std::string& name : target_.retired) taken.erase(name);
    for (OutputFile& file : plan_table_files(download_.catalog, lacking, taken)) {
      const bool reuses_name = std::ranges::count(target_.retired, file.layout.name) > 0;
      target_.index.provenance.table_sources[file.layout.name] =
          source_names(file, download_.catalog);
      target_.add(fs_, directory_.folder(), std::move(file), false);
      if (reuses_name) target_.existing.back() = {};
    }
  }

  FileSystem& fs_;
  const Directory& directory_;
  const Download& download_;
  const std::optional<Checksums>& stored_;
  Target& target_;
  std::vector<TableTensor> offered_;
  std::vector<OutputFile> fresh_;  // as a conversion would write them
  std::map<std::string, Need> needs_;
};

}  // namespace

void target_tables(FileSystem& fs, const Directory& directory, const Download& download,
                   const std::optional<Checksums>& stored, Target& target) {
  TableTarget(fs, directory, download, stored, target).run();
}

}  // namespace checkpoint
