#include "support/tables.h"

#include <bit>
#include <cstring>
#include <random>
#include <stdexcept>

#include "fixtures/description.h"
#include "support/reports.h"

namespace checkpoint::test {

std::string random_bytes(std::size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

RawTensors shards_of(const std::string& dtype, const std::string& rows, const std::string& leaf) {
  const std::size_t bytes = rows.size() / kShards;
  const std::uint64_t columns = bytes / kShardRows / (dtype == "BF16" ? 2 : 1);
  RawTensors tensors;
  for (std::size_t shard = 0; shard < kShards; ++shard) {
    tensors[ple_tensor("shard_" + std::to_string(shard) + "." + leaf)] = {
        dtype, {kShardRows, columns}, rows.substr(shard * bytes, bytes)};
  }
  return tensors;
}

RawTensors fp8_table(const std::string& rows, float scale) {
  RawTensors tensors = shards_of("F8_E4M3", rows);
  tensors[ple_tensor("weight_scale")] = {"BF16", {1}, raw(scale).substr(2)};
  return tensors;
}

RawTensors nvfp4_table(const std::string& codes, const std::string& scales, float scale) {
  RawTensors tensors = shards_of("U8", codes);
  tensors.merge(shards_of("F8_E4M3", scales, "weight_scale"));
  tensors[ple_tensor("weight_scale_2")] = {"F32", {1}, raw(scale)};
  return tensors;
}

Path write_table_download(const Path& folder, const RawTensors& tensors) {
  write_bytes(folder / "config.json", read_bytes(fixture_source("qwen4-bf16") / "config.json"));
  save_safetensors(folder / "model.safetensors", tensors);
  return folder;
}

std::string joined_shards(const RawTensors& tensors) {
  std::string rows;
  for (int shard = 0;; ++shard) {
    const auto found = tensors.find(ple_tensor("shard_" + std::to_string(shard) + ".weight"));
    if (found == tensors.end()) return rows;
    rows += found->second.data;
  }
}

std::string gguf_text(const std::string& text) { return raw<std::uint64_t>(text.size()) + text; }

std::string gguf_key(const std::string& name, const std::string& text) {
  return gguf_text(name) + raw<std::uint32_t>(8) + gguf_text(text);
}

std::string gguf_key(const std::string& name, float number) {
  return gguf_text(name) + raw<std::uint32_t>(6) + raw(number);
}

std::vector<std::string> strata_keys(const std::string& format, float scale) {
  return {gguf_key("strata.ple.format", format), gguf_key("strata.ple.scale", scale)};
}

std::string HandMadeGguf::header() const {
  std::string bytes =
      "GGUF" + raw<std::uint32_t>(3) + raw<std::int64_t>(copies) + raw<std::uint64_t>(keys.size());
  for (const std::string& key : keys) bytes += key;
  for (int copy = 0; copy < copies; ++copy) {
    bytes += gguf_text(name) + raw(static_cast<std::uint32_t>(dims.size()));
    for (const std::uint64_t dim : dims) bytes += raw(dim);
    bytes += raw(type) + raw(offset);
  }
  while (bytes.size() % alignment != 0) bytes += '\0';
  return bytes;
}

Path expected_rows(const std::string& name) {
  return fixtures::fixtures_folder() / "expected" / "rows" / name;
}

std::vector<float> floats_in(const Path& path) {
  const std::string bytes = read_bytes(path);
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

std::vector<float> all_rows(const Path& path, ReadMode mode) {
  const OpenedTable opened = Table::open(path, mode);
  if (!opened.table) throw std::runtime_error(text_of(opened.report));
  const TableInfo& info = opened.table->info();
  std::vector<float> values(info.rows * info.width);
  for (std::uint64_t row = 0; row < info.rows; ++row) {
    const Report report =
        opened.table->read_row(row, std::span(values).subspan(row * info.width, info.width));
    if (!report.ok()) throw std::runtime_error(text_of(report));
  }
  return values;
}

std::int64_t first_difference(const std::vector<float>& expected, const std::vector<float>& found) {
  for (std::size_t i = 0; i < std::max(expected.size(), found.size()); ++i) {
    if (i >= std::min(expected.size(), found.size()) ||
        std::bit_cast<std::uint32_t>(expected[i]) != std::bit_cast<std::uint32_t>(found[i])) {
      return static_cast<std::int64_t>(i);
    }
  }
  return -1;
}

}  // namespace checkpoint::test
