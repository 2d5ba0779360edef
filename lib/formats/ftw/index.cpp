#include "formats/ftw/index.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/limits.h"
#include "commands/convert_flags.h"
#include "commands/hub_address.h"

namespace checkpoint {

void record_options(const ConvertOptions& options, Provenance& provenance) {
  provenance.options = parse_flag_words(flag_words(options, Kept::kInDirectory));
  provenance.has_all_options = true;
  if (options.hide_paths && !is_hub_address(options.source)) provenance.source_path = kHiddenPath;
}

std::uint64_t FtwIndex::total_bytes() const { return shards.empty() ? 0 : shards.back().end(); }

std::size_t FtwIndex::count(TensorKind kind) const {
  return static_cast<std::size_t>(std::ranges::count(tensors, kind, &FtwTensor::kind));
}

bool FtwIndex::has_tiled_banks() const {
  // The tag alone could switch off every check of the banks, so the entries must bear it out.
  // Tiling folds the global scales into one alpha for each expert.
  return (banks.common == "nvfp4_marlin" || banks.common == "nvfp4_b12x") &&
         std::ranges::count(tensors, "gate_up_alpha", &FtwTensor::name) > 0 &&
         std::ranges::none_of(tensors, is_global_scale_bank, &FtwTensor::name);
}

void FtwIndex::append(FtwTensor tensor) {
  const auto open_shard = [&] {
    limit::enforce(shards.size() + 1, limit::kFiles, "the number of shards", "the output");
    shards.push_back({shard_file_name(shards.size()), total_bytes(), 0});
  };
  std::uint64_t left = round_up(tensor.bytes, kFtwAlignment);
  // Only a tensor larger than any shard is split.
  if (shards.empty() || (left <= shard_limit && shards.back().bytes + left > shard_limit)) {
    open_shard();
  }
  tensor.offset = total_bytes();
  tensors.push_back(std::move(tensor));
  while (left > 0) {
    if (shards.back().bytes >= shard_limit) open_shard();
    const std::uint64_t taken = std::min(left, shard_limit - shards.back().bytes);
    shards.back().bytes += taken;
    left -= taken;
  }
}

std::vector<ShardRange> shard_ranges(const FtwIndex& index, std::uint64_t offset,
                                     std::uint64_t bytes) {
  std::vector<ShardRange> ranges;
  const std::uint64_t end = offset + bytes;
  auto shard = std::ranges::upper_bound(index.shards, offset, {}, &FtwShard::offset);
  if (shard != index.shards.begin()) --shard;
  for (; shard != index.shards.end() && shard->offset < end; ++shard) {
    const std::uint64_t from = std::max(offset, shard->offset);
    const std::uint64_t to = std::min(end, shard->end());
    if (from >= to) continue;
    ranges.push_back(
        {static_cast<std::size_t>(shard - index.shards.begin()), from - shard->offset, to - from});
  }
  return ranges;
}

}  // namespace checkpoint
