// Runs the fuzz targets on their seeds and on reproducible mutations, so that builds without
// libFuzzer exercise them too.
#include "fuzz/targets.h"

#include <random>

#include "support/catch.h"

namespace checkpoint::test {

TEST_CASE("each parser accepts its seeds, and refuses clearly what it does not accept") {
  constexpr std::size_t kMutations = 120;
  for (const FuzzTarget& target : fuzz_targets()) {
    CAPTURE(target.name);
    const std::vector<std::string> seeds = target.make_seeds();
    for (std::size_t i = 0; i < seeds.size(); ++i) {
      CAPTURE(i);
      CHECK(target.run(seeds[i]));
    }
    CHECK_FALSE(target.run(""));
    std::mt19937_64 random(1);
    std::size_t refused = 0;
    for (std::size_t i = 0; i < kMutations; ++i) {
      std::string input = seeds[i % seeds.size()];
      const std::size_t place = random() % input.size();
      input[place] = static_cast<char>(input[place] ^ 1 << random() % 8);
      if (i % 3 == 0) input.resize(place);
      CAPTURE(i, place);
      if (!target.run(input)) ++refused;
    }
    CHECK(refused >= kMutations / 4);
  }
}

}  // namespace checkpoint::test
