#include "formats/safetensors/header.h"

#include <fmt/format.h>

#include "support/catch.h"
#include "support/edits.h"
#include "support/reports.h"

namespace checkpoint::test {
namespace {

Header header_of(std::string_view content) {
  const TempDir work;
  write_bytes(work / "file", content);
  return read_header(real_file_system(), work / "file", content.size());
}

std::string fault_of(std::string_view content) {
  const std::optional<FileFault> fault = header_of(content).fault;
  return fault ? fmt::format("{}: {}", fault->code.name, fault->cause) : "";
}

std::string entry(std::string_view name, std::string_view type, std::string_view shape,
                  std::string_view span) {
  return fmt::format(R"("{}": {{"dtype": "{}", "shape": [{}], "data_offsets": [{}]}})", name, type,
                     shape, span);
}

std::string file_of(const std::string& entries, std::size_t data_bytes) {
  return safetensors_bytes("{" + entries + "}", std::string(data_bytes, 'x'));
}

}  // namespace

TEST_CASE("scalars, empty tensors, any order and an unpadded header are read") {
  const std::string content =
      file_of(entry("b", "F32", "", "6, 10") + R"(, "__metadata__": {"k": "v"},)" +
                  entry("none", "I64", "0, 5", "6, 6") + "," + entry("a", "BF16", "1, 3", "0, 6"),
              10);
  const Header header = header_of(content);
  REQUIRE_FALSE(header.fault);
  REQUIRE(header.entries.size() == 3);
  CHECK(header.entries[0].shape == Shape{1, 3});
  CHECK(header.entries[2].name == "b");
  CHECK(header.entries[2].offset == content.size() - 4);
}

TEST_CASE("each rule of the format is held, and its breach named") {
  const std::string first = entry("a", "U8", "4", "0, 4") + ",";
  const auto [entries, cause] = GENERATE_REF(table<std::string, std::string>({
      {first + entry("b", "U8", "4", "2, 6"), "b overlaps a"},
      {first + entry("b", "U8", "2", "6, 8"), "a hole of 2 bytes precedes b"},
      {first + entry("a", "U8", "4", "4, 8"), "names a twice"},
      {entry("a", "bf16", "4", "0, 8"), "unknown type \"bf16\""},
      {entry("a", "F32", "4", "0, 8"), "do not match its size of 8 bytes"},
      {entry("a", "U8", "4294967296, 4294967296", "0, 0"), "do not match its size of 0 bytes"},
      {entry("a", "U8", "-8", "0, 8"), "whole numbers"},
      {entry("a", "U8", "8", "8, 0"), "impossible data_offsets"},
      {R"("__metadata__": {"step": 1})", "strings to strings"},
      {entry("\xFF", "U8", "8", "0, 8"), "UTF-8"},
  }));
  const std::string fault = fault_of(file_of(entries, 8));
  CAPTURE(entries, fault);
  CHECK(fault.starts_with("file.bad_header"));
  CHECK(contains(fault, cause));
}

TEST_CASE("a file cut at any byte is short, and one with a byte more is long") {
  const std::string content = file_of(entry("a", "U8", "4", "0, 4"), 4);
  for (std::size_t size = 0; size < content.size(); ++size)
    CHECK(fault_of(content.substr(0, size)).starts_with("file.short"));
  CHECK(fault_of(content + "x").starts_with("file.long"));
}

TEST_CASE("what was saved in place of weights is recognized") {
  const auto [content, kind] = GENERATE(table<std::string, std::string>({
      {"\n<!DOCTYPE html><html></html>", "web page"},
      {R"({"error": "gated"})", "JSON message"},
      {"PK\3\4 and so on", "ZIP"},
      {std::string(64, '\0'), "zeros"},
  }));
  CHECK(fault_of(content).starts_with("file.not_weights"));
  CHECK(contains(fault_of(content), kind));
}

}  // namespace checkpoint::test
