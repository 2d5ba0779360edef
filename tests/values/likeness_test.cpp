#include "values/likeness.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "support/catch.h"

namespace checkpoint::test {
namespace {

using Weights = std::vector<float>;

Weights drawn_weights(unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Weights weights(1 << 16);
  for (float& weight : weights) weight = normal(random);
  return weights;
}

// The weights cut to F32, BF16, the top byte of an F16, or packed 4-bit codes.
std::string stored_in(int bits, const Weights& weights) {
  std::string bytes;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const auto word = std::bit_cast<std::uint32_t>(weights[i]);
    const std::uint32_t sign = word >> 31;
    const auto magnitude = [&](float scale, float most) {
      return static_cast<std::uint32_t>(std::min(most, std::abs(weights[i]) * scale));
    };
    if (bits >= 16) {
      for (int shift = 32 - bits; shift < 32; shift += 8) bytes += static_cast<char>(word >> shift);
    } else if (bits == 8) {
      bytes += static_cast<char>(sign << 7 | magnitude(32, 127));
    } else if (i % 2 == 0) {
      bytes += static_cast<char>(sign << 3 | magnitude(3, 7));
    } else {
      bytes.back() = static_cast<char>(static_cast<std::uint8_t>(bytes.back()) |
                                       (sign << 3 | magnitude(3, 7)) << 4);
    }
  }
  return bytes;
}

}  // namespace

TEST_CASE("a fine-tune is told from damage in every stored form") {
  const int bits = GENERATE(32, 16, 8, 4);
  CAPTURE(bits);
  const Weights weights = drawn_weights(1);
  const Weights others = drawn_weights(2);
  const std::string base = stored_in(bits, weights);
  const auto is_tuned = [&](const std::string& found) {
    return looks_tuned(bytes_of(found), bytes_of(base));
  };
  const auto tuned_by = [&](float share, std::size_t count) {
    Weights tuned = weights;
    for (std::size_t i = 0; i < count; ++i) tuned[i] += share * others[i];
    return stored_in(bits, tuned);
  };
  for (const float share : {0.002F, 0.03F, 0.3F}) CHECK(is_tuned(tuned_by(share, weights.size())));
  CHECK(is_tuned(tuned_by(0.1F, 4096)));  // one expert, or one row of an embedding

  const std::string other = stored_in(bits, others);
  CHECK_FALSE(is_tuned(other));
  CHECK_FALSE(is_tuned(base.substr(512) + base.substr(0, 512)));
  for (const std::size_t bytes : {1U, 100U, 4096U, 20'000U}) {
    CHECK_FALSE(is_tuned(std::string(base).replace(1001, bytes, other, 0, bytes)));
    CHECK_FALSE(is_tuned(std::string(base).replace(1001, bytes, bytes, '\0')));
  }
  std::string flipped = base;
  for (std::size_t i = 0; i < 40; ++i) flipped[i * 801] ^= 1;
  flipped[0] ^= 0x10;
  CHECK_FALSE(is_tuned(flipped));
}

}  // namespace checkpoint::test
