#include "values/likeness.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>

namespace checkpoint {
namespace {

constexpr std::size_t kWordsPerRun = 32;
// A few flipped bits leave their runs close too, so it takes this many, and this density.
constexpr std::size_t kFewestCloseRuns = 8;
constexpr std::size_t kMostWordsPerChange = 4096;
constexpr std::size_t kFewestWordsPerFlip = 64;
// Two steps of BF16. That is close even in a tensor whose values are all alike.
constexpr std::int64_t kAlwaysClose = 2 << 16;

// Every stored form keeps a sign and then a magnitude in the top bits of a 32-bit word. So the
// words are ordered as their topmost values are, whatever the type.
std::int64_t rank_at(Bytes bytes, std::size_t word) {
  const auto bits = load<std::uint32_t>(bytes, word);
  const std::int64_t magnitude = bits & 0x7FFF'FFFFU;
  return (bits >> 31) != 0 ? -magnitude - 1 : magnitude;
}

}  // namespace

// "Close" needs no threshold: a word is close if it is nearer to the base's word at its own place
// than to one from elsewhere in the base. Unrelated words are so half of the time.
bool looks_tuned(Bytes found, Bytes base) {
  const std::size_t words = found.size() / sizeof(std::uint32_t);
  if (words < 2 * kWordsPerRun) return false;
  std::size_t close_runs = 0;
  std::size_t far_runs = 0;
  std::size_t changed = 0;
  std::size_t flipped = 0;  // changed in one bit
  for (std::size_t start = 0; start < words; start += kWordsPerRun) {
    const std::size_t changed_before = changed;
    std::size_t close = 0;
    std::size_t far = 0;
    for (std::size_t i = start; i < std::min(words, start + kWordsPerRun); ++i) {
      const std::int64_t own = std::abs(rank_at(found, i) - rank_at(base, i));
      const std::int64_t other =
          std::abs(rank_at(found, i) - rank_at(base, (i + words / 2 + 1) % words));
      if (own != 0) ++changed;
      if (std::has_single_bit(load<std::uint32_t>(found, i) ^ load<std::uint32_t>(base, i)))
        ++flipped;
      if (own < other || (own != 0 && own <= kAlwaysClose)) {
        ++close;
      } else if (own > other) {
        ++far;
      }
    }
    if (changed > changed_before) ++(close > 2 * far ? close_runs : far_runs);
  }
  // Half of the smallest steps that tuning can make carry into a second bit. Bad memory flips one.
  const bool is_bit_rot = 8 * flipped >= 7 * changed && changed * kFewestWordsPerFlip < words;
  const bool is_spread =
      close_runs >= kFewestCloseRuns && changed * kMostWordsPerChange >= words && !is_bit_rot;
  return close_runs > far_runs && (is_spread || 2 * changed > words);
}

}  // namespace checkpoint
