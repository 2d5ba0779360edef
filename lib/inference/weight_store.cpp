#include "inference/weight_store.h"

#include <fmt/core.h>

#include <bit>

#include "base/floats.h"
#include "base/limits.h"
#include "io/files.h"
#include "model/dialects/encoding.h"

namespace checkpoint::inference {
namespace {

using kernels::Number;

constexpr std::size_t kMostOpenShards = 128;

[[noreturn]] void reject(const FtwTensor& tensor) {
  fail(code::kTensorMismatch,
       {.message = fmt::format("{} is {}, which does not fit the config", tensor.name,
                               describe(tensor.dtype, tensor.shape)),
        .files = {std::string(kIndexName)},
        .fix = "convert the model again"});
}

// Bytes stand for whichever small format the tensor's role calls for.
Number number_of(const FtwTensor& tensor, Number bytes_mean) {
  switch (tensor.dtype) {
    case DType::kBF16:
      return Number::kBF16;
    case DType::kF16:
      return Number::kF16;
    case DType::kF32:
      return Number::kF32;
    case DType::kE4M3:
      return Number::kE4M3;
    case DType::kE8M0:
    case DType::kU8:
      return bytes_mean;
    default:
      reject(tensor);
  }
}

}  // namespace

// The tensors of one matrix, or of a bank of them.
struct WeightStore::Parts {
  const FtwTensor* codes = nullptr;
  const FtwTensor* block_scales = nullptr;
  const FtwTensor* row_scales = nullptr;
  std::size_t matrices = 1;  // how many must be there
};

Weight Bank::expert(std::uint64_t number) const {
  Weight weight{fmt::format("{}, expert {}", name, number), first};
  const kernels::Form& form = first.form;
  const std::uint64_t rows = number * first.rows;
  weight.matrix.codes_at += rows * bytes_for(form.codes, form.columns);
  weight.matrix.block_scales_at +=
      bytes_for(form.block_scales, rows / form.block_rows * form.scales_per_row);
  weight.matrix.row_scales_at += rows * sizeof(float);
  return weight;
}

WeightStore::WeightStore(FileSystem& fs, Path folder) : fs_(fs), folder_(std::move(folder)) {
  const Path path = folder_ / kIndexName;
  index_ = parse_index(Json::parse(read_file(fs, path, limit::kIndexBytes), path.string()));
  for (const FtwTensor& tensor : index_.tensors) tensors_[tensor.name] = &tensor;
}

std::shared_ptr<FileReader> WeightStore::open_shard(std::size_t shard) const {
  const std::scoped_lock lock(mutex_);
  if (const auto open = open_shards_.find(shard); open != open_shards_.end()) return open->second;
  if (open_shards_.size() == kMostOpenShards) open_shards_.clear();
  // Through the page cache, since every token needs most weights again.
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

const FtwTensor& WeightStore::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found != tensors_.end()) return *found->second;
  fail(code::kTensorMissing,
       {.message = fmt::format("{} has no tensor {}", (folder_ / kIndexName).string(), name),
        .files = {std::string(kIndexName)},
        .fix = "convert the model again"});
}

kernels::Matrix WeightStore::assemble(const Parts& parts, std::size_t rows,
                                      std::size_t columns) const {
  kernels::Matrix matrix{.rows = rows, .storage = this, .codes_at = parts.codes->offset};
  kernels::Form& form = matrix.form;
  form.codes = number_of(*parts.codes, Number::kE2M1);
  form.columns = columns;
  const std::size_t all_rows = parts.matrices * rows;
  if (parts.codes->bytes / all_rows < bytes_for(form.codes, columns)) reject(*parts.codes);

  if (const FtwTensor* scales = parts.block_scales) {
    if (scales->shape.size() < 2 || element_count(scales->shape) == 0) reject(*scales);
    const std::uint64_t down = scales->shape[scales->shape.size() - 2];
    form.block_scales = number_of(*scales, Number::kE8M0);
    form.scales_per_row = scales->shape.back();
    form.block_rows = divide_up(rows, down);
    // Blocks of several rows are square. A bank pads their scales, so their number says nothing.
    const std::size_t edge = form.block_rows > 1 ? form.block_rows : columns / form.scales_per_row;
    if (!std::has_single_bit(edge) || edge < kNvfp4Group || columns % edge != 0 ||
        columns / edge > form.scales_per_row) {
      reject(*scales);
    }
    form.block_column_bits = static_cast<unsigned>(std::countr_zero(edge));
    matrix.block_scales_at = scales->offset;
  } else if (form.codes == Number::kE2M1) {
    reject(*parts.codes);
  }
  if (const FtwTensor* scales = parts.row_scales) {
    if (scales->dtype != DType::kF32 || scales->bytes / sizeof(float) < all_rows) reject(*scales);
    form.has_row_scales = true;
    matrix.row_scales_at = scales->offset;
  }
  return matrix;
}

Weight WeightStore::matrix(const std::string& module, std::size_t rows, std::size_t columns) const {
  Parts parts{&find(module + ".weight")};
  if (parts.codes->dtype == DType::kU8) {
    parts.block_scales = &find(module + ".weight_scale");
    parts.row_scales = &find(module + ".weight_global");
  } else if (parts.codes->dtype == DType::kE4M3 && has(module + ".weight_scale_inv")) {
    parts.block_scales = &find(module + ".weight_scale_inv");
  } else if (parts.codes->dtype == DType::kE4M3) {
    parts.row_scales = &find(module + ".weight_scale");
  }
  return {parts.codes->name, assemble(parts, rows, columns)};
}

Bank WeightStore::bank(std::string_view projection, std::uint64_t layer, std::size_t experts,
                       std::size_t rows, std::size_t columns) const {
  const std::string base(projection);
  // Older directories have one entry for all layers.
  const bool flat = has(base) || has(base + "_packed");
  const auto entry = [&](const char* suffix) {
    return flat ? base + suffix : bank_entry_name(base + suffix, layer);
  };
  const std::size_t before = flat ? layer * experts : 0;
  // The name follows the format of most layers, so only the type tells this layer's.
  Parts parts{.codes = &find(entry(has(entry("_packed")) ? "_packed" : "")),
              .matrices = before + experts};
  if (!kFloats.contains(parts.codes->dtype)) parts.block_scales = &find(entry("_scale"));
  if (parts.codes->dtype == DType::kU8) parts.row_scales = &find(entry("_global"));
  Bank bank{parts.codes->name, assemble(parts, rows, columns)};
  bank.first = bank.expert(before).matrix;
  bank.first.worth_keeping = false;
  return bank;
}

std::vector<float> WeightStore::floats(const std::string& name, std::size_t count,
                                       std::size_t first) const {
  const FtwTensor& tensor = find(name);
  const std::size_t width = byte_width(tensor.dtype);
  if (!kFloats.contains(tensor.dtype) || tensor.bytes / width < first + count) reject(tensor);
  std::vector<std::byte> stored(count * width);
  read(tensor.offset + first * width, stored);
  std::vector<float> values(count);
  widen(tensor.dtype, stored, values);
  return values;
}

std::vector<std::int64_t> WeightStore::integers(const std::string& name, std::size_t count) const {
  const FtwTensor& tensor = find(name);
  if (tensor.dtype != DType::kI64 || tensor.bytes != count * sizeof(std::int64_t)) reject(tensor);
  std::vector<std::int64_t> values(count);
  read(tensor.offset, std::as_writable_bytes(std::span(values)));
  return values;
}

}  // namespace checkpoint::inference
