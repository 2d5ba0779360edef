// One entry for each parser of ours, for libFuzzer and for the test suite alike.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace checkpoint::test {

struct FuzzTarget {
  std::string_view name;
  // True if the input was accepted. Throws if it was refused with anything but a clear finding, or
  // accepted though it breaks what the parser promises.
  bool (*run)(std::string_view input);
  // Valid inputs, made from the fixtures.
  std::vector<std::string> (*make_seeds)();
};

std::span<const FuzzTarget> fuzz_targets();
// Throws if there is none.
const FuzzTarget& fuzz_target(std::string_view name);

}  // namespace checkpoint::test
