#include "inference/weight_store.h"

#include <fmt/core.h>

#include <bit>

#include "base/floats.h"
#include "inputs/directory/older_forms.h"

namespace checkpoint::inference {
namespace {

using kernels::Number;

constexpr std::size_t kMostOpenShards = 128;

[[noreturn]] void fail_mismatch(const FtwTensor& tensor) {
  fail(code::kTensorMismatch,
       {.message = fmt::format("{} is {}, which does not fit the config", tensor.name,
                               describe(tensor.dtype, tensor.shape)),
        .files = {std::string(kIndexName)},
        .fix = "convert the model again"});
}

void require_type(const FtwTensor& tensor, DTypeSet types) {
  if (!types.contains(tensor.dtype)) fail_mismatch(tensor);
}

Number float_type(const FtwTensor& tensor) {
  require_type(tensor, kFloats);
  if (tensor.dtype == DType::kBF16) return Number::kBF16;
  return tensor.dtype == DType::kF16 ? Number::kF16 : Number::kF32;
}

Number code_type(Encoding encoding, const FtwTensor& codes) {
  if (encoding == Encoding::kPlain) return float_type(codes);
  const bool four_bits = encoding == Encoding::kNvfp4 || encoding == Encoding::kMxfp4;
  require_type(codes, {four_bits ? DType::kU8 : DType::kE4M3});
  return four_bits ? Number::kE2M1 : Number::kE4M3;
}

Number block_scale_type(const FtwTensor& scales) {
  if (scales.dtype == DType::kE4M3) return Number::kE4M3;
  // The engine stores MXFP8's power-of-two scales as plain bytes.
  if (scales.dtype == DType::kE8M0 || scales.dtype == DType::kU8) return Number::kE8M0;
  return float_type(scales);
}

}  // namespace

Weight Bank::expert(std::uint64_t number) const {
  Weight weight{fmt::format("{}, expert {}", name, number), first_expert};
  const kernels::Form& form = first_expert.form;
  const std::uint64_t rows_before = number * first_expert.rows;
  weight.matrix.codes_at += rows_before * bytes_for(form.codes, form.columns);
  weight.matrix.block_scales_at +=
      bytes_for(form.block_scales, rows_before / form.block_rows * form.scales_per_row);
  weight.matrix.row_scales_at += rows_before * sizeof(float);
  return weight;
}

WeightStore::WeightStore(ReadOnlyFileSystem& fs, Path folder, const FtwIndex& index,
                         const Schema& schema)
    : fs_(fs), folder_(std::move(folder)), index_(index) {
  for (const FtwTensor& tensor : split_flat_banks(index.tensors, schema.bank_formats.size())) {
    entries_[tensor.name] = tensor;
  }
  for (const TensorSpec& spec : schema.tensors) {
    specs_[spec.name] = &spec;
    if (spec.form) matrices_[spec.form->module] = &spec;
  }
}

std::shared_ptr<FileReader> WeightStore::open_shard(std::size_t shard) const {
  const std::scoped_lock lock(mutex_);
  if (const auto open = open_shards_.find(shard); open != open_shards_.end()) return open->second;
  if (open_shards_.size() == kMostOpenShards) open_shards_.clear();
  // Not direct I/O: every token needs most weights again, and the page cache can keep them.
  const auto file = std::make_shared<FileReader>(fs_, folder_ / index_.shards[shard].file);
  return open_shards_[shard] = file;
}

void WeightStore::read(std::uint64_t offset, MutableBytes into) const {
  for (const ShardRange& range : shard_ranges(index_, offset, into.size())) {
    open_shard(range.shard)->read(range.offset, into.first(range.bytes), range.bytes);
    into = into.subspan(range.bytes);
  }
  if (!into.empty()) fail_changed(folder_ / kIndexName);
}

std::uint64_t WeightStore::dense_bytes() const {
  std::uint64_t bytes = 0;
  for (const FtwTensor& tensor : index_.tensors) {
    if (tensor.kind == TensorKind::kWeight) bytes += tensor.bytes;
  }
  return bytes;
}

std::string WeightStore::file_at(std::uint64_t offset) const {
  const std::vector<ShardRange> ranges = shard_ranges(index_, offset, 1);
  return ranges.empty() ? std::string(kIndexName) : index_.shards[ranges.front().shard].file;
}

std::string WeightStore::file_of(const std::string& tensor) const {
  return file_at(entry(tensor).offset);
}

const FtwTensor& WeightStore::entry(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    fail(code::kTensorMissing,
         {.message = fmt::format("{} has no tensor {}", (folder_ / kIndexName).string(), name),
          .files = {std::string(kIndexName)},
          .fix = "convert the model again"});
  }
  if (found->second.shape != specs_.at(name)->shape) fail_mismatch(found->second);
  return found->second;
}

Weight WeightStore::locate(const std::string& module) const {
  const TensorSpec& spec = *matrices_.at(module);
  const StoredForm& stored = *spec.form;
  const FtwTensor& codes = entry(spec.name);
  kernels::Matrix matrix{.form = {code_type(stored.encoding, codes), stored.columns},
                         .rows = stored.rows,
                         .storage = this,
                         .codes_at = codes.offset};
  if (!stored.block_scales.empty()) {
    const FtwTensor& scales = entry(stored.block_scales);
    matrix.form.block_scales = block_scale_type(scales);
    matrix.form.block_rows = stored.block_rows;
    matrix.form.block_column_bits = static_cast<unsigned>(std::countr_zero(stored.block_columns));
    matrix.form.scales_per_row = scales.shape.back();
    matrix.block_scales_at = scales.offset;
  }
  if (!stored.row_scales.empty()) {
    const FtwTensor& scales = entry(stored.row_scales);
    require_type(scales, {DType::kF32});
    matrix.form.has_row_scales = true;
    matrix.row_scales_at = scales.offset;
  }
  return {codes.name, matrix};
}

Weight WeightStore::matrix(const Linear& linear) const { return locate(linear.module); }

Bank WeightStore::bank(const std::string& module) const {
  Weight first = locate(module);
  first.matrix.worth_keeping = false;
  return {std::move(first.name), first.matrix};
}

std::vector<float> WeightStore::read_floats(const FtwTensor& tensor, std::uint64_t first,
                                            std::uint64_t count) const {
  require_type(tensor, kFloats);
  const std::size_t width = byte_width(tensor.dtype);
  std::vector<std::byte> stored(count * width);
  read(tensor.offset + first * width, stored);
  std::vector<float> values(count);
  widen(tensor.dtype, stored, values);
  return values;
}

std::vector<float> WeightStore::floats(const Parameter& parameter) const {
  return read_floats(entry(parameter.name), 0, element_count(parameter.shape));
}

std::vector<float> WeightStore::row(const Linear& embedding, std::uint64_t number) const {
  return read_floats(entry(embedding.weight_name()), number * embedding.columns, embedding.columns);
}

std::vector<std::int64_t> WeightStore::integers(const Parameter& parameter) const {
  const FtwTensor& tensor = entry(parameter.name);
  require_type(tensor, {DType::kI64});
  std::vector<std::int64_t> values(element_count(parameter.shape));
  read(tensor.offset, std::as_writable_bytes(std::span(values)));
  return values;
}

}  // namespace checkpoint::inference
