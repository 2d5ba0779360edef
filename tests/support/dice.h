#pragma once

#include <cstdint>
#include <iterator>
#include <random>

namespace checkpoint::test {

// Avoids the standard distributions, whose results differ between standard libraries.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}
  std::uint64_t between(std::uint64_t low, std::uint64_t high) {
    return low + engine_() % (high - low + 1);
  }

  bool one_in(std::uint64_t count) { return between(1, count) == 1; }

  template <typename Choices>
  const auto& pick(const Choices& choices) {
    return *std::next(std::begin(choices), static_cast<long>(between(0, std::size(choices) - 1)));
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace checkpoint::test
