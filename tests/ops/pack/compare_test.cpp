#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "ops/pack/pack.h"
#include "support/catch.h"
#include "support/reports.h"
#include "support/tables.h"

namespace checkpoint::test {
namespace {

constexpr float kRealScale = 0.00019931793212890625F;

bool is_near(double found, double expected, double tolerance = 1e-12) {
  return std::abs(found - expected) <= tolerance;
}

// Converts by truncation, not by rounding.
std::string as_bf16(const std::vector<float>& values) {
  std::string bytes;
  for (const float value : values) bytes += raw(value).substr(2);
  return bytes;
}

// Normally distributed values that BF16 represents exactly. They come from the Box-Muller
// transform, since std::normal_distribution differs between standard libraries.
const std::vector<float>& gaussian_values() {
  static const std::vector<float> kValues = [] {
    std::mt19937 random(1);
    const auto uniform = [&] { return (static_cast<double>(random()) + 0.5) * 0x1p-32; };
    std::vector<float> values(kRows * kWidth);
    for (float& value : values) {
      const double radius = 0.008 * std::sqrt(-2 * std::log(uniform()));
      value = static_cast<float>(radius * std::cos(2 * std::numbers::pi * uniform()));
      value = std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & 0xFFFF0000);
    }
    return values;
  }();
  return kValues;
}

// Quantizes each value to the nearest E4M3 code, using PyTorch's table of their values.
std::string as_fp8(const std::vector<float>& values) {
  const std::vector<float> levels = floats_in(expected_rows("E4M3.f32"));
  std::string bytes;
  for (const float value : values) {
    const float size = std::abs(value) / kRealScale;
    const float* above = std::lower_bound(&levels[1], &levels[126], size);
    const float* nearest = size - above[-1] < *above - size ? above - 1 : above;
    bytes += static_cast<char>(nearest - levels.data() + (value < 0 ? 128 : 0));
  }
  return bytes;
}

CompareTablesResult compare(const std::vector<float>& reference, const std::vector<float>& other,
                            std::uint64_t rows = kRows) {
  const TempDir work;
  for (const auto& [name, values] : {std::pair("reference", &reference), {"other", &other}}) {
    write_bytes(work / name, HandMadeGguf{.dims = {kWidth, values->size() / kWidth}}.header() +
                                 as_bf16(*values));
  }
  return compare_tables({work / "reference", work / "other", rows});
}

}  // namespace

TEST_CASE("FP8 costs 2.65% against the Gaussian BF16 table that it was made from") {
  const TempDir work;
  write_table_download(work / "bf16", shards_of("BF16", as_bf16(gaussian_values())));
  write_table_download(work / "fp8", fp8_table(as_fp8(gaussian_values()), kRealScale));
  REQUIRE(pack_table({.source = work / "fp8", .output = work / "fp8.gguf"}).report.ok());
  const auto [report, found] = compare_tables({work / "bf16", work / "fp8.gguf"});
  REQUIRE(report.ok());
  CAPTURE(found->mean_error);
  CHECK(is_near(found->mean_error, 0.0265, 0.0003));
  CHECK(found->compared_rows == kRows);
  CHECK(found->lowest_correlation > 0.999);
}

TEST_CASE("the figures of a comparison are those worked out by hand") {
  // Reference row r is 128, -128, ... The other table adds r % 10 to each value, so the row's error
  // is (r % 10) / 128. Row 77 is an outlier, and the last two reference rows are zero.
  std::vector<float> reference;
  std::vector<float> other;
  for (std::size_t row = 0; row < 202; ++row) {
    const float added = row == 77 ? 24 : static_cast<float>(row % 10);
    for (std::size_t i = 0; i < kWidth; ++i) {
      reference.push_back(row >= 200 ? 0.0F : (i % 2 == 0 ? 128.0F : -128.0F));
      other.push_back(reference.back() + added);
    }
  }
  const auto [report, found] = compare(reference, other);
  REQUIRE(report.ok());
  CHECK(found->compared_rows == 200);
  CHECK(found->skipped_rows == 2);
  CHECK(is_near(found->mean_error, (20 * 45 - 7 + 24) / 200.0 / 128));
  CHECK(is_near(found->median_error, 4.0 / 128));
  CHECK(is_near(found->p99_error, 9.0 / 128));
  CHECK(is_near(found->worst_error, 24.0 / 128));
  CHECK(found->worst_row == 77);
  CHECK(is_near(found->lowest_correlation, 1));
  std::vector<std::uint64_t> counts;
  for (const ErrorBin& bin : found->histogram) counts.push_back(bin.rows);
  CHECK(counts == std::vector<std::uint64_t>{40, 20, 20, 20, 20, 20, 19, 40, 1});
}

TEST_CASE("rows that are shifted, out of order, wrongly scaled or not finite fail a comparison") {
  std::vector<float> other = gaussian_values();
  const std::span values(other);
  const std::size_t shard = kShardRows * kWidth;
  std::string cause = "shifted or out of order";
  SECTION("by a row") { std::rotate(other.begin(), other.begin() + kWidth, other.end()); }
  SECTION("by a value") { std::rotate(other.begin(), other.begin() + 1, other.end()); }
  SECTION("the last two shards exchanged") {
    std::ranges::swap_ranges(values.last(shard), values.last(2 * shard).first(shard));
  }
  SECTION("a shard of zeros") { std::ranges::fill(values.first(shard), 0.0F); }
  SECTION("doubled") {
    for (float& value : other) value *= 2;
    cause = "a scale is wrong";
  }
  SECTION("a shard of NaN") {
    std::ranges::fill(values.last(shard), NAN);
    cause = "NaN or infinity in 1 sampled row";
  }
  const Report report = compare(gaussian_values(), other, kShards).report;
  CHECK(codes_of(report) == "compare.rows_differ");
  CHECK(contains(text_of(report), cause));
}

TEST_CASE("tables that cannot be compared do not pass") {
  const std::vector<float> zeros(2 * kWidth);
  CHECK(codes_of(compare(zeros, std::vector<float>(kWidth)).report) == "compare.shape");
  CHECK(codes_of(compare(zeros, zeros).report) == "compare.no_rows");
  CHECK(codes_of(compare(zeros, zeros, 0).report) == "usage.invalid");
  const Report report = compare_tables({expected_rows("Q4_0.gguf"), "/no/such/table"}).report;
  CHECK(codes_of(report) == "path.not_found");
  CHECK(status_of(report, "compare") == "skipped");
}

}  // namespace checkpoint::test
