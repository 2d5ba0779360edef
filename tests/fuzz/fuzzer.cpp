// libFuzzer's entry points. libFuzzer ignores flags that begin with two dashes, so ours have that
// form. scripts/fuzz.sh shows their use.
#include <fmt/format.h>

#include <cstdlib>

#include "fuzz/targets.h"
#include "support/folders.h"

namespace {

using namespace checkpoint::test;

const FuzzTarget* chosen = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  for (const std::string_view word : std::span(*argv, static_cast<std::size_t>(*argc))) {
    const std::string_view value = word.substr(word.find('=') + 1);
    if (word.starts_with("--target=")) chosen = &fuzz_target(value);
    if (!word.starts_with("--seed-into=") || chosen == nullptr) continue;
    int number = 0;
    for (const std::string& seed : chosen->make_seeds()) {
      write_bytes(Path(value) / fmt::format("seed-{}", number++), seed);
    }
  }
  if (chosen != nullptr) return 0;
  for (const FuzzTarget& target : fuzz_targets()) fmt::print("{}\n", target.name);
  std::exit(0);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  chosen->run({data, size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
