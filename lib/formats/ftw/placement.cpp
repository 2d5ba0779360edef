#include "formats/ftw/placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "base/bytes.h"
#include "base/text.h"

namespace checkpoint {
namespace {

std::vector<std::string> check_shards(const FtwIndex& index) {
  std::vector<std::string> faults;
  std::set<std::string_view> names;
  std::uint64_t end = 0;
  for (const FtwShard& shard : index.shards) {
    if (shard.file.empty() || shard.file.find('\0') != std::string::npos) {
      faults.push_back(fmt::format("\"{}\" is no file name", shard.file));
    } else if (!names.insert(shard.file).second) {
      faults.push_back(shard.file + ": listed twice");
    } else if ((shard.offset | shard.bytes) % kFtwAlignment != 0) {
      faults.push_back(
          fmt::format("{}: its offset or size is not aligned to {}", shard.file, kFtwAlignment));
    } else if (shard.offset < end) {
      faults.push_back(shard.file + ": overlaps the shard before it");
    }
    end = std::max(end, shard.end());
  }
  return faults;
}

std::string fault_of(const FtwIndex& index, const FtwTensor& tensor) {
  if (checked_byte_count(tensor.dtype, tensor.shape) != tensor.bytes) {
    return fmt::format("its type and shape, {}, do not match its size of {}",
                       describe(tensor.dtype, tensor.shape), counted(tensor.bytes, "byte"));
  }
  if (tensor.offset % kFtwAlignment != 0) {
    return fmt::format("its offset {} is not aligned to a multiple of {}", tensor.offset,
                       kFtwAlignment);
  }
  std::uint64_t covered = 0;
  for (const ShardRange& range : shard_ranges(index, tensor.offset, tensor.bytes))
    covered += range.bytes;
  return covered < tensor.bytes ? "it lies outside the shards" : "";
}

}  // namespace

Placement check_placement(const FtwIndex& index) {
  Placement placement{check_shards(index)};
  if (!placement.shard_faults.empty()) return placement;
  std::vector<std::size_t> order(index.tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return index.tensors[i].offset; });

  std::set<std::string_view> names;
  const FtwTensor* previous = nullptr;
  for (const std::size_t i : order) {
    const FtwTensor& tensor = index.tensors[i];
    std::string fault = fault_of(index, tensor);
    if (!names.insert(tensor.name).second) fault = "listed twice";
    if (fault.empty() && previous != nullptr &&
        tensor.offset < previous->offset + previous->bytes) {
      fault = "overlaps " + previous->name;
    }
    if (fault.empty()) {
      previous = &tensor;
    } else {
      placement.tensor_faults[i] = fmt::format("{}: {}", tensor.name, fault);
    }
  }
  return placement;
}

std::vector<FtwTensor> readable_entries(const FtwIndex& index) {
  const Placement placement = check_placement(index);
  std::vector<FtwTensor> entries;
  for (std::size_t i = 0; i < index.tensors.size() && placement.shard_faults.empty(); ++i) {
    if (!placement.tensor_faults.contains(i)) entries.push_back(index.tensors[i]);
  }
  return entries;
}

}  // namespace checkpoint
