#include "inputs/directory/directory.h"

#include <fmt/core.h>

#include <algorithm>

#include "formats/safetensors/scan.h"
#include "formats/safetensors/weight_map.h"
#include "io/files.h"

namespace checkpoint {
namespace {

bool leads_to_whole_tables(const Catalog& catalog, const Schema& schema) {
  for (const SideTable& table : schema.side_tables) {
    for (const Input& input : table.tensors) {
      const StoredTensor* tensor = catalog.find(input.name);
      if (tensor == nullptr || !catalog.is_readable(*tensor)) return false;
    }
  }
  if (!schema.table) return true;
  const Census census = take_census(catalog, *schema.table);
  return std::ranges::all_of(census.shards, &Slot::is_whole) &&
         (census.scale.is_whole() ||
          (census.scale.home.empty() && census.form == TableForm::kBf16));
}

// Without a schema, the root's files are still of interest to whoever inspects or repairs it.
void find_tables(FileSystem& fs, Directory& directory) {
  const Path& folder = directory.folder();
  if (directory.schema && directory.has_tables() &&
      directory.listing.find(kWeightMapName) != nullptr) {
    std::optional<Catalog> indexed;
    input_fault([&] { indexed = scan_by_index(fs, folder); });
    if (indexed && leads_to_whole_tables(*indexed, *directory.schema) &&
        !has_byte_order_mark(fs, folder / kWeightMapName)) {
      directory.catalog = std::move(*indexed);
      return;
    }
    directory.has_stale_weight_map = true;
  }
  directory.catalog = scan_root(fs, directory.listing);
}

Provenance provenance_of(FileSystem& fs, const Directory& directory) {
  if (directory.index) return directory.index->provenance;
  std::optional<Checksums> checksums;
  input_fault([&] { checksums = read_checksums(fs, directory.folder()); });
  return checksums ? checksums->provenance : Provenance();
}

// As far as its index or resume log, and the remedies that follow from them.
std::unique_ptr<Directory> open_records(FileSystem& fs, Listing listing,
                                        const std::string& source) {
  auto directory = std::make_unique<Directory>();
  directory->listing = std::move(listing);
  const Path& folder = directory->folder();
  if (directory->listing.has_file(kIndexName)) {
    directory->index_fault =
        input_fault([&] { directory->index = parse_index(read_json(fs, folder / kIndexName)); });
  } else {
    directory->index_fault =
        input_fault([&] { directory->journal = read_journal(fs, folder / kJournalName); });
  }
  directory->remedies = Remedies(fs, folder, provenance_of(fs, *directory), source);
  return directory;
}

Census take_directory_census(const Directory& directory, const TableSpec& spec) {
  Census census = take_census(directory.catalog, spec);
  if (!infer_homes_from_name_order(census) && directory.index) {
    for (const std::string& name : directory.index->side_files) {
      if (directory.listing.find(name) == nullptr) census.lost_files.push_back(name);
    }
  }
  return census;
}

}  // namespace

const FtwTensor* Directory::find(std::string_view tensor) const {
  if (!index) return nullptr;
  const auto found = std::ranges::find(index->tensors, tensor, &FtwTensor::name);
  return found == index->tensors.end() ? nullptr : &*found;
}

SchemaOptions Directory::schema_options() const {
  const bool has_alphas = find("gate_up_alpha") != nullptr || find("down_alpha") != nullptr;
  return {has_alphas && index && index->banks.common == "nvfp4" ? "w4a4" : ""};
}

bool is_ftw_directory(FileSystem& fs, const Path& folder) {
  return std::ranges::any_of(fs.list(folder), [](const std::string& name) {
    return name.starts_with("freetoken") && is_converter_file_name(name);
  });
}

std::unique_ptr<Directory> open_directory(FileSystem& fs, const Path& folder,
                                          const std::string& source) {
  std::unique_ptr<Directory> directory = open_records(fs, list_tree(fs, folder), source);
  directory->config_fault = input_fault([&] {
    directory->schema = make_schema(directory->config.emplace(read_config(fs, folder)),
                                    directory->schema_options());
  });
  find_tables(fs, *directory);
  if (const std::optional<Schema>& schema = directory->schema; schema && schema->table) {
    directory->census = take_directory_census(*directory, *schema->table);
  }
  return directory;
}

Remedies remedies_for(FileSystem& fs, const Listing& listing) {
  return open_records(fs, listing, {})->remedies;
}

std::optional<Checksums> read_checksums(FileSystem& fs, const Path& folder) {
  const Path path = folder / kChecksumsName;
  if (!fs.info(path, Links::kFollow).is_file()) return std::nullopt;
  std::optional<Checksums> checksums;
  const std::optional<Failure> fault =
      input_fault([&] { checksums = parse_checksums(read_json(fs, path)); });
  if (!fault) return checksums;
  if (fault->code().status == Status::kUnable) throw Failure(*fault);
  fail(code::kChecksumsDamaged,
       {.message = fmt::format("the checksums under {} are themselves damaged", folder.string()),
        .details = {fault->what(),
                    "That says nothing about the weights, which could not be checked."},
        .files = {std::string(kChecksumsName)}});
}

std::optional<std::string> read_tensor(FileSystem& fs, const Path& folder, const FtwIndex& index,
                                       const FtwTensor& tensor) {
  std::string bytes;
  for (const ShardRange& range : shard_ranges(index, tensor.offset, tensor.bytes)) {
    const FtwShard& shard = index.shards[range.shard];
    const FileInfo info = fs.info(folder / shard.file, Links::kFollow);
    if (!info.is_file() || info.size != shard.bytes) return std::nullopt;
    bytes += OpenFile(fs, folder / shard.file, Access::kRead).read_text(range.offset, range.bytes);
  }
  if (bytes.size() != tensor.bytes) return std::nullopt;
  return bytes;
}

}  // namespace checkpoint
