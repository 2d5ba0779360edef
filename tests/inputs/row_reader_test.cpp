#include "inputs/table/row_reader.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "support/catch.h"
#include "support/reports.h"
#include "support/tables.h"

namespace checkpoint::test {
namespace {

namespace fs = std::filesystem;

constexpr float kRealScale = 0.00019931793212890625F;

// Each BF16 value is the float whose low two bytes are zero.
std::vector<float> widened(const std::string& bf16) {
  std::vector<float> values(bf16.size() / 2);
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::memcpy(reinterpret_cast<char*>(&values[i]) + 2, &bf16[2 * i], 2);
  }
  return values;
}

// Decodes with a table of all 256 values that PyTorch produced.
std::vector<float> scaled_e4m3(const std::string& bytes, float scale) {
  const std::vector<float> table = floats_in(expected_rows("E4M3.f32"));
  std::vector<float> values;
  for (const char byte : bytes) values.push_back(table[static_cast<unsigned char>(byte)] * scale);
  return values;
}

// Replaces every NaN with the same one, since the bits of a product with NaN are not specified.
std::vector<float> with_canonical_nans(std::vector<float> values) {
  for (float& value : values) {
    if (std::isnan(value)) value = std::numeric_limits<float>::quiet_NaN();
  }
  return values;
}

Path write_gguf(const Path& path, const HandMadeGguf& gguf, const std::string& rows) {
  write_bytes(path, gguf.header() + rows);
  return path;
}

}  // namespace

TEST_CASE("all 65,536 BF16 patterns widen exactly, through both read modes") {
  std::string rows;
  for (std::uint32_t i = 0; i < kRows * kWidth; ++i) rows += raw(static_cast<std::uint16_t>(i));
  const TempDir work;
  const Path path = GENERATE(TableHome::kDownload, TableHome::kGguf) == TableHome::kDownload
                        ? write_table_download(work / "model", shards_of("BF16", rows))
                        : write_gguf(work / "table.gguf", {}, rows);
  for (const ReadMode mode : {ReadMode::kDirect, ReadMode::kMapped}) {
    const std::vector<float> found = all_rows(path, mode);
    CHECK(first_difference(widened(rows), found) == -1);
    CHECK(found[0x3F80] == 1);
    CHECK(found[0x0001] == 0x1p-133F);
    CHECK(found[0xFF80] == -std::numeric_limits<float>::infinity());
  }
}

TEST_CASE("all 256 E4M3 patterns decode as in PyTorch, times the scale, through both read modes") {
  std::string rows = random_bytes(kRows * kWidth, 1);
  for (std::size_t i = 0; i < 256; ++i) rows[i] = static_cast<char>(i);
  const TempDir work;
  const Path path =
      GENERATE(TableHome::kDownload, TableHome::kGguf) == TableHome::kDownload
          ? write_table_download(work / "model", fp8_table(rows, kRealScale))
          : write_gguf(work / "table.gguf",
                       {.keys = strata_keys("f8_e4m3", kRealScale), .type = 24}, rows);
  const std::vector<float> expected = with_canonical_nans(scaled_e4m3(rows, kRealScale));
  for (const ReadMode mode : {ReadMode::kDirect, ReadMode::kMapped}) {
    CHECK(first_difference(expected, with_canonical_nans(all_rows(path, mode))) == -1);
  }
}

TEST_CASE("NVFP4 rows decode alike from separate codes and scales and from joined ones") {
  const std::string codes = random_bytes(kRows * 80, 2);
  const std::string scales = random_bytes(kRows * 10, 3);
  const float scale = 3.3242362e-5F;
  const std::vector<float> steps = scaled_e4m3(scales, 1);
  const std::array<float, 8> magnitudes = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  std::vector<float> expected;
  for (const char byte : codes) {
    for (const int code : {byte & 15, byte >> 4 & 15}) {
      const float value = magnitudes.at(static_cast<std::size_t>(code & 7));
      expected.push_back((code < 8 ? value : -value) * steps[expected.size() / 16] * scale);
    }
  }
  std::string rows;
  for (std::size_t row = 0; row < kRows; ++row) {
    rows += codes.substr(row * 80, 80) + scales.substr(row * 10, 10);
  }
  const TempDir work;
  write_table_download(work / "model", nvfp4_table(codes, scales, scale));
  write_gguf(work / "table.gguf", {strata_keys("nvfp4x16", scale), {90, kRows}, 24}, rows);
  const ReadMode mode = GENERATE(ReadMode::kDirect, ReadMode::kMapped);
  expected = with_canonical_nans(expected);
  CHECK(first_difference(expected, with_canonical_nans(all_rows(work / "model", mode))) == -1);
  CHECK(first_difference(expected, with_canonical_nans(all_rows(work / "table.gguf", mode))) == -1);
}

TEST_CASE("ggml's block formats decode as the gguf package decodes them") {
  const std::string name = GENERATE("IQ4_NL", "Q4_0", "Q5_0", "Q5_1", "Q8_0");
  const ReadMode mode = GENERATE(ReadMode::kDirect, ReadMode::kMapped);
  CAPTURE(name);
  const Path path = expected_rows(name + ".gguf");
  CHECK(first_difference(floats_in(expected_rows(name + ".f32")), all_rows(path, mode)) == -1);
  CHECK(name_of(Table::open(path).table->info().format) == name);
}

TEST_CASE("a download and its FTW directory give the shards' rows in numeric order") {
  const RawTensors tensors = load_download(fixture_source("qwen4-nvfp4"));
  const float scale = widened(tensors.at(ple_tensor("weight_scale")).data).at(0);
  const std::vector<float> expected = scaled_e4m3(joined_shards(tensors), scale);
  const ReadMode mode = GENERATE(ReadMode::kDirect, ReadMode::kMapped);
  CHECK(first_difference(expected, all_rows(fixture_source("qwen4-nvfp4"), mode)) == -1);
  CHECK(first_difference(expected, all_rows(fixture_ftw("qwen4-nvfp4"), mode)) == -1);
  CHECK(name_of(Table::open(fixture_ftw("qwen4-nvfp4")).table->info().home) == "ftw");
}

TEST_CASE("a table of more files than are kept open is read, with the scale of BF16 rows") {
  const TempDir work;
  const std::string rows = random_bytes(kRows * kWidth * 2, 4);
  write_table_download(work.path(), {{ple_tensor("weight_scale"), {"F32", {}, raw(2.0F)}}});
  patch_json(work / "config.json", R"({"text_config": {"split_ngram_parts": 64}})");
  for (std::size_t shard = 0; shard < 64; ++shard) {
    const std::string name = "shard_" + std::to_string(shard);
    save_safetensors(
        work / (name + ".safetensors"),
        {{ple_tensor(name + ".weight"), {"BF16", {20, kWidth}, rows.substr(shard * 6400, 6400)}}});
  }
  std::vector<float> expected = widened(rows);
  for (float& value : expected) value *= 2;
  CHECK(first_difference(with_canonical_nans(expected),
                         with_canonical_nans(all_rows(work.path(), ReadMode::kDirect))) == -1);
}

TEST_CASE("only the table's own files have to be sound") {
  const TempDir work;
  const Path model = copy_folder(fixture_source("qwen4-nvfp4"), work / "model");
  for (const auto& [name, hash] : snapshot_of(model)) {
    if (name.ends_with(".safetensors") && !contains(name, "plefp8")) write_bytes(model / name, "x");
  }
  patch_json(model / "config.json", R"({"quantization_config": {"quant_method": "unheard-of"}})");
  CHECK(Table::open(model).report.findings.empty());

  const Path table_file = model / "model-plefp8-00007.safetensors";
  fs::resize_file(table_file, fs::file_size(table_file) - 1);
  CHECK(codes_of(Table::open(model).report) == "file.short");
  fs::remove(table_file);
  const OpenedTable opened = Table::open(model);
  CHECK(opened.table == nullptr);
  CHECK(finding_of(opened.report, "ple.non_contiguous").files ==
        std::vector<std::string>{table_file.filename()});
}

TEST_CASE("an FTW directory's table is found past a leftover index, and its loss is diagnosed") {
  const TempDir work;
  const Path ftw = copy_folder(fixture_ftw("qwen4-nvfp4"), work / "ftw");
  write_bytes(ftw / "model.safetensors.index.json",
              R"({"weight_map": {")" + ple_tensor("shard_0.weight") + R"(": "gone"}})");
  CHECK(Table::open(ftw).report.ok());
  write_bytes(ftw / "model-plefp8-00002.safetensors", "");
  CHECK(codes_of(Table::open(ftw).report) == "file.short");
  for (const auto& [name, hash] : snapshot_of(ftw)) {
    if (name.ends_with(".safetensors")) fs::remove(ftw / name);
  }
  CHECK(finding_of(Table::open(ftw).report, "ple.no_shards").fix ==
        "ft-pack-ple " + fixture_source("qwen4-nvfp4").string() + " --into " + ftw.string());
}

TEST_CASE("asking for what is not there is a usage error") {
  for (const char* name : {"llama", "gpt-oss"})
    CHECK(codes_of(Table::open(fixture_source(name)).report) == "table.none");
  CHECK(codes_of(Table::open("/no/such/table.gguf").report) == "path.not_found");
  const OpenedTable opened = Table::open(expected_rows("Q8_0.gguf"));
  std::vector<float> values(kWidth);
  CHECK(opened.table->read_row(2, values).ok());
  CHECK(codes_of(opened.table->read_row(3, values)) == "usage.invalid");
  CHECK(codes_of(opened.table->read_row(0, std::span(values).first(159))) == "usage.invalid");
}

TEST_CASE("a file that shrank after the table was opened is an error in both read modes") {
  const TempDir work;
  fs::copy(expected_rows("Q8_0.gguf"), work / "table.gguf");
  const OpenedTable opened =
      Table::open(work / "table.gguf", GENERATE(ReadMode::kDirect, ReadMode::kMapped));
  fs::resize_file(work / "table.gguf", 200);
  std::vector<float> values(kWidth);
  CHECK(codes_of(opened.table->read_row(2, values)) == "io.changed");
}

}  // namespace checkpoint::test
