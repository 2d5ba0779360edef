// What happens to FTW directories, each with the verdict that it deserves.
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
  // Takes out all table files.
  void lose_table() const;

  Path source;
  Path folder;
};

struct Mishap {
  std::string name;
  std::string fixture;
  std::function<void(const Converted&)> happen;
  std::string codes;              // of the errors, in order
  std::vector<std::string> says;  // parts of the report
  bool is_in_content = false;     // so that a quick check misses the last of the codes
};

const std::vector<Mishap>& mishaps();

// Of the "qwen4-nvfp4" fixture.
std::string ple_file(int number);
std::string ple_tensor(const std::string& suffix);

}  // namespace checkpoint::test
