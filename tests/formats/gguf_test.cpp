#include <cmath>

#include "inputs/table/gguf_table.h"
#include "support/catch.h"
#include "support/reports.h"
#include "support/tables.h"

namespace checkpoint::test {
namespace {

std::string parse_errors(const std::string& bytes) {
  return codes_of(report_of([&] { parse_gguf(bytes, "table.gguf"); }));
}

std::string alignment_key(std::int32_t alignment) {
  return gguf_text("general.alignment") + raw<std::uint32_t>(5) + raw(alignment);
}

HandMadeGguf two_fp8_rows() { return {strata_keys("f8_e4m3", 0.5), {160, 2}, 24}; }

Report check_of(const std::string& content) {
  const TempDir work;
  write_bytes(work / "table.gguf", content);
  Report report;
  const OpenedInput input = open_input(classify(real_file_system(), work / "table.gguf"));
  check_table_gguf(input.gguf.value(), input.location, report);
  return report;
}

Report check_of(const HandMadeGguf& gguf, std::size_t data_bytes = 320) {
  return check_of(gguf.header() + std::string(data_bytes, '8'));
}

}  // namespace

TEST_CASE("a model's header, as the gguf package writes it, is read") {
  const GgufHeader header = read_gguf(real_file_system(), expected_rows("Q5_0.gguf"));
  for (const char* key : {"int8", "int16", "int32", "int64", "float32", "float64"}) {
    CHECK(header.number(key) == -7);
  }
  for (const char* key : {"uint8", "uint16", "uint32", "uint64"}) CHECK(header.number(key) == 200);
  CHECK_FALSE(header.number("general.architecture"));

  const GgufTable table = describe_table_gguf(header, "model.gguf");
  CHECK(table.architecture == "qwen4exp");
  CHECK(table.other_tensors == 2);
  CHECK(table.info.rows == 3);
  CHECK(table.info.row_bytes == 110);
  CHECK(table.data_offset == header.data_start + 256);
  CHECK(check_of(read_bytes(expected_rows("Q5_0.gguf"))).findings.empty());
}

TEST_CASE("a header cut at any byte is short, and no changed byte escapes as another error") {
  const std::string whole = read_bytes(expected_rows("Q5_0.gguf"));
  const std::size_t end = whole.find("output.weight") + 13 + 4 + 8 + 4 + 8;
  CHECK(parse_errors(whole.substr(0, end)).empty());
  for (std::size_t at = 0; at < end; ++at) {
    CAPTURE(at);
    REQUIRE(parse_errors(whole.substr(0, at)) == "file.short");
    std::string changed = whole;
    changed[at] = '\xFF';
    const Report report = report_of([&] { describe_table_gguf(parse_gguf(changed, "x"), "x"); });
    REQUIRE(codes_of(report) != "run.failed");
  }
}

TEST_CASE("a header that breaks the format or a limit is refused") {
  const std::string good = two_fp8_rows().header();
  const auto with_key = [](const std::string& key) { return HandMadeGguf{{key}}.header(); };
  CHECK(parse_errors("<html>") == "gguf.bad_header");
  CHECK(parse_errors(HandMadeGguf{.copies = 2}.header()) == "gguf.bad_header");
  CHECK(parse_errors(with_key(gguf_text("k") + raw<std::uint32_t>(13))) == "gguf.bad_header");
  CHECK(parse_errors(with_key(alignment_key(-32))) == "gguf.bad_header");
  CHECK(parse_errors(std::string(good).replace(4, 1, "\2")) == "unsupported.format");
  for (const std::size_t count_at : {8U, 16U, 24U}) {
    CHECK(parse_errors(std::string(good).replace(count_at, 8, raw(~0ULL))) == "limit.exceeded");
  }
  std::string nested = gguf_text("k") + raw<std::uint32_t>(9);
  for (int depth = 0; depth < 20; ++depth) nested += raw<std::uint32_t>(9) + raw<std::uint64_t>(1);
  CHECK(parse_errors(with_key(nested)) == "limit.exceeded");
}

TEST_CASE("a table passes with all that Strata tolerates") {
  HandMadeGguf gguf = two_fp8_rows();
  SECTION("nothing unusual") {}
  SECTION("a declared alignment") {
    gguf.keys.push_back(alignment_key(4096));
    gguf.alignment = 4096;
  }
  SECTION("an alignment of 0") { gguf.keys.push_back(alignment_key(0)); }
  SECTION("a second scale, which loses") { gguf.keys.push_back(gguf_key("strata.ple.scale", -1)); }
  SECTION("a long header") { gguf.keys.push_back(gguf_key("notes", std::string(300'000, 'n'))); }
  const Report report = check_of(gguf);
  CHECK(report.findings.empty());
  for (const char* check : {"header", "ple", "files"}) CHECK(status_of(report, check) == "passed");
}

TEST_CASE("a table fails for each thing that Strata requires") {
  HandMadeGguf gguf = two_fp8_rows();
  std::size_t data_bytes = 320;
  std::string expected = "gguf.bad_table";
  SECTION("no format") { gguf.keys.erase(gguf.keys.begin()); }
  SECTION("no scale") { gguf.keys.pop_back(); }
  SECTION("a bad scale") {
    gguf.keys = strata_keys("f8_e4m3", GENERATE(0.0F, -1.0F, NAN, INFINITY));
  }
  SECTION("another width") { gguf.dims = {80, 4}; }
  SECTION("another rank") { gguf.dims = {160, 2, 1}; }
  SECTION("half a block") { gguf = {.dims = {170, 2}, .type = 20}; }
  SECTION("an offset") { data_bytes += gguf.offset = 32; }
  SECTION("another name") {
    gguf.name = "token_embd.weight";
    expected = "gguf.no_table";
  }
  SECTION("an unknown format") {
    gguf = GENERATE(HandMadeGguf{.keys = strata_keys("int4", 1), .type = 24},
                    HandMadeGguf{.type = 12});
    expected = "unsupported.format";
  }
  SECTION("too many rows") {
    gguf.dims = {160, std::uint64_t{1} << 50};
    expected = "limit.exceeded";
  }
  SECTION("a lost byte") {
    --data_bytes;
    expected = "file.short";
  }
  SECTION("trailing padding") {
    ++data_bytes;
    expected = "file.long";
  }
  CHECK(codes_of(check_of(gguf, data_bytes)) == expected);
}

TEST_CASE("what a cut header hides is skipped") {
  const Report report = check_of(two_fp8_rows().header().substr(0, 50));
  CHECK(codes_of(report) == "file.short");
  CHECK(status_of(report, "ple") == "skipped");
  CHECK(status_of(report, "files") == "skipped");
}

TEST_CASE("a format that older Strata lacks gets a note") {
  const Report report = check_of(HandMadeGguf{.dims = {160, 1}});
  CHECK(report.ok());
  CHECK(codes_of(report, Severity::kNote) == "gguf.newer_reader");
}

TEST_CASE("rows are not read from a file that is short, or padded without saying so") {
  const TempDir work;
  HandMadeGguf gguf = two_fp8_rows();
  write_bytes(work / "short.gguf", gguf.header() + std::string(319, '8'));
  CHECK(codes_of(Table::open(work / "short.gguf").report) == "file.short");
  gguf.alignment = 4096;
  write_bytes(work / "shifted.gguf", gguf.header() + std::string(320, '8'));
  CHECK(codes_of(Table::open(work / "shifted.gguf").report) == "file.long");
}

}  // namespace checkpoint::test
