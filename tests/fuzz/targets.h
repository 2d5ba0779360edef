// One fuzz target for each of our parsers. Both libFuzzer and the test suite run them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace checkpoint::test {

struct FuzzTarget {
  std::string_view name;
  // Returns whether the input was accepted. Throws if the input was refused without a clear
  // finding, or if the accepted result breaks one of the parser's guarantees.
  bool (*run)(std::string_view input);
  // Valid inputs, made from the fixtures.
  std::vector<std::string> (*make_seeds)();
};

std::span<const FuzzTarget> fuzz_targets();
// Throws if no target has this name.
const FuzzTarget& fuzz_target(std::string_view name);

}  // namespace checkpoint::test
