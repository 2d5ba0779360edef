#include "plan/tables/table_files.h"

#include <algorithm>
#include <map>

#include "formats/safetensors/scan.h"
#include "model/transforms/dequantize.h"

namespace checkpoint {
namespace {

constexpr std::uint64_t kTableFileBytes = std::uint64_t{4} << 30;

OperandRange operand_of(const StoredTensor& tensor) {
  return {tensor.offset, tensor.bytes, tensor.file, tensor.dtype};
}

// Widens an NVFP4 table to BF16 by multiplying each code by its group's scale, which is exact. The
// table's global scale stays a separate tensor, under the name that the engine looks for, because
// multiplying it in too would need rounding.
std::vector<TableTensor> widened(const Census& census) {
  const TableSpec& spec = census.spec();
  const TransformPtr transform = widen_nvfp4_groups();
  const Shape shape = {spec.shard_rows, spec.width};
  std::vector<TableTensor> tensors;
  for (std::uint64_t shard = 0; shard < spec.shards; ++shard) {
    const CensusEntry& codes = census.shards()[shard];
    const CensusEntry& scales = census.shard_scales()[shard];
    if (!codes.is_present() || !scales.is_present()) continue;
    Derived derived{
        transform, DType::kBF16, {operand_of(*codes.tensor), operand_of(*scales.tensor)}};
    tensors.push_back(
        {{spec.shard_name(shard), DType::kBF16, shape,
          single_extent(element_count(shape) * byte_width(DType::kBF16), std::move(derived))}});
  }
  if (census.scale().is_present()) {
    tensors.push_back({as_stored(*census.scale().tensor)});
    tensors.back().tensor.name = spec.tensor_name("weight_scale");
  }
  return tensors;
}

OutputFile plan_whole_copy(std::string name, FileId id, const CatalogFile& source,
                           std::vector<const StoredTensor*> tensors) {
  OutputFile file{.layout = {std::move(name), FileRole::kTable}, .identical_source = id};
  file.append(RegionKind::kHeader, "", single_extent(source.data_start, Copied{id, 0}));
  std::ranges::sort(tensors, {}, &StoredTensor::offset);
  for (const StoredTensor* tensor : tensors) {
    file.append(RegionKind::kTensor, std::string(tensor->name), as_stored(*tensor).content);
  }
  return file;
}

OutputFile plan_packed(const std::vector<PlannedTensor>& tensors, std::set<std::string>& taken) {
  std::size_t number = 0;
  while (!taken.insert(table_file_name(number)).second) ++number;
  return plan_safetensors(table_file_name(number), tensors);
}

}  // namespace

OutputFile plan_safetensors(std::string name, const std::vector<PlannedTensor>& tensors) {
  std::vector<HeaderEntry> entries;
  for (const PlannedTensor& tensor : tensors) {
    entries.push_back({tensor.name, tensor.dtype, tensor.shape, 0, tensor.content->size()});
  }
  const std::string header = lay_out_header(entries);
  OutputFile file{{std::move(name), FileRole::kTable}};
  file.append(RegionKind::kHeader, "", single_extent(header.size(), header));
  for (const PlannedTensor& tensor : tensors)
    file.append(RegionKind::kTensor, tensor.name, tensor.content);
  return file;
}

std::vector<TableTensor> table_tensors(const std::vector<Census>& tables) {
  std::vector<TableTensor> tensors;
  for (const Census& census : tables) {
    if (census.form == TableForm::kNvfp4) {
      std::ranges::move(widened(census), std::back_inserter(tensors));
      continue;
    }
    for (const StoredTensor* tensor : census.present_tensors())
      tensors.push_back({as_stored(*tensor), census.is_cut_out(*tensor) ? nullptr : tensor});
  }
  return tensors;
}

std::vector<OutputFile> plan_table_files(const Catalog& catalog,
                                         const std::vector<TableTensor>& tensors,
                                         std::set<std::string> taken) {
  std::map<FileId, std::vector<const StoredTensor*>> by_file;
  for (const TableTensor& each : tensors) {
    if (each.unchanged_source != nullptr)
      by_file[each.unchanged_source->file].push_back(each.unchanged_source);
  }
  std::vector<OutputFile> files;
  std::set<FileId> copied_whole;
  for (const auto& [id, held] : by_file) {
    const CatalogFile& source = catalog.files()[id];
    const std::string name(base_name(source.name));
    // The engine finds table files only in the root, and skips hidden files and
    // *consolidated.safetensors.
    const bool findable = is_safetensors_name(name) && !name.ends_with("consolidated.safetensors");
    if (held.size() == source.tensor_count && !source.is_renamed && findable &&
        taken.insert(name).second) {
      files.push_back(plan_whole_copy(name, id, source, held));
      copied_whole.insert(id);
    }
  }
  std::vector<PlannedTensor> batch;
  std::uint64_t bytes = 0;
  for (const TableTensor& each : tensors) {
    if (each.unchanged_source != nullptr && copied_whole.contains(each.unchanged_source->file))
      continue;
    bytes += each.tensor.content->size();
    if (bytes > kTableFileBytes && !batch.empty()) {
      files.push_back(plan_packed(batch, taken));
      batch.clear();
      bytes = each.tensor.content->size();
    }
    batch.push_back(each.tensor);
  }
  if (!batch.empty()) files.push_back(plan_packed(batch, taken));
  return files;
}

std::vector<std::string> source_names(const OutputFile& file, const Catalog& catalog) {
  std::set<std::string> names;
  for (const Fill& fill : file.fills) {
    for (const FileId id : fill.content->sources()) names.insert(catalog.files()[id].name);
  }
  return {names.begin(), names.end()};
}

}  // namespace checkpoint
