// PLE tables and GGUF files that the tests build without any of the library's writers.
#pragma once

#include <string>
#include <vector>

#include "checkpoint/table.h"
#include "support/edits.h"
#include "support/mishaps.h"

namespace checkpoint::test {

// The geometry of the table in the qwen4-bf16 fixture's config.
inline constexpr std::uint64_t kShards = 16;
inline constexpr std::uint64_t kShardRows = 80;
inline constexpr std::uint64_t kRows = kShards * kShardRows;
inline constexpr std::uint64_t kWidth = 160;

template <typename T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::string random_bytes(std::size_t count, unsigned seed);
// `rows` cut into the config's shards, each named shard_<k>.<leaf>.
RawTensors shards_of(const std::string& dtype, const std::string& rows,
                     const std::string& leaf = "weight");
RawTensors fp8_table(const std::string& rows, float scale);
RawTensors nvfp4_table(const std::string& codes, const std::string& scales, float scale);
// A download of only config.json and the table. Returns `folder`.
Path write_table_download(const Path& folder, const RawTensors& tensors);
// The shards of any download, joined in numeric order.
std::string joined_shards(const RawTensors& tensors);

std::string gguf_text(const std::string& text);
std::string gguf_key(const std::string& name, const std::string& text);
std::string gguf_key(const std::string& name, float number);
std::vector<std::string> strata_keys(const std::string& format, float scale);

struct HandMadeGguf {
  std::vector<std::string> keys;
  std::vector<std::uint64_t> dims = {kWidth, kRows};
  std::uint32_t type = 30;
  std::uint64_t offset = 0;
  std::size_t alignment = 32;
  std::string name = "per_layer_token_embd.weight";
  int copies = 1;  // how many times the header lists the tensor

  [[nodiscard]] std::string header() const;
};

// A file of fixtures/expected/rows.
Path expected_rows(const std::string& name);
std::vector<float> floats_in(const Path& path);
std::vector<float> all_rows(const Path& path, ReadMode mode);
// The place of the first value whose bits differ, or -1.
std::int64_t first_difference(const std::vector<float>& expected, const std::vector<float>& found);

}  // namespace checkpoint::test
