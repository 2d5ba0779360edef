// Ways in which an FTW directory gets damaged, each with the findings that ft-verify must report.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/folders.h"

namespace checkpoint::test {

inline constexpr const char* kFlash = "qwen4-nvfp4";  // the fixture most like Qwen3.8-Flash-Next
inline constexpr const char* kIndex = "freetoken_weight.json";

// A fixture's download, which must not be changed, and its conversion into several shards.
struct Converted {
  Converted(const std::string& fixture, const Path& output);

  Path operator/(const Path& name) const { return folder / name; }
  void remove(const std::vector<std::string>& names) const;
  void copy_from_source(const std::vector<std::string>& names) const;
  void resize(const std::string& name, std::int64_t by) const;
  // Removes all table files.
  void lose_table() const;

  Path source;
  Path folder;
};

struct Mishap {
  std::string name;
  std::string fixture;
  std::function<void(const Converted&)> apply;
  std::string codes;                       // the expected error codes, in order
  std::vector<std::string> expected_text;  // strings that the report must contain
  // Whether the last code needs a full check, so that a quick check misses it.
  bool needs_full_check = false;
};

const std::vector<Mishap>& mishaps();

// The names of the table's files and tensors in the "qwen4-nvfp4" fixture.
std::string ple_file(int number);
std::string ple_tensor(const std::string& suffix);

}  // namespace checkpoint::test
