#include "base/sha_pair.h"

#include <cmath>
#include <stdexcept>

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#endif

namespace checkpoint {

#if defined(__x86_64__)
namespace {

constexpr std::size_t kRounds = 64;

// FIPS 180-4 defines them as the first 32 bits of the fractions of the primes' cube roots.
std::array<std::uint32_t, kRounds> round_constants() {
  std::array<std::uint32_t, kRounds> constants{};
  std::size_t found = 0;
  for (unsigned number = 2; found < kRounds; ++number) {
    unsigned divisor = 2;
    while (number % divisor != 0) ++divisor;
    if (divisor < number) continue;
    const double root = std::cbrt(number);
    constants[found++] = static_cast<std::uint32_t>(std::ldexp(root - std::floor(root), 32));
  }
  return constants;
}

// The instructions keep the eight words, a to h, in these two groups, with the first one highest.
struct ShaRegisters {
  __m128i abef;
  __m128i cdgh;
  __m128i words[4];  // the latest sixteen of the message schedule
};

__m128i words_of(std::uint32_t highest, std::uint32_t high, std::uint32_t low,
                 std::uint32_t lowest) {
  return _mm_set_epi32(static_cast<int>(highest), static_cast<int>(high), static_cast<int>(low),
                       static_cast<int>(lowest));
}

__m128i load_words(const void* address) {
  return _mm_loadu_si128(static_cast<const __m128i*>(address));
}

// Does the rounds from 4 * `step` on.
[[gnu::target("sha,avx"), gnu::always_inline]] inline void four_rounds(
    ShaRegisters& hash, std::size_t step, const std::byte* block, const std::uint32_t* constants) {
  __m128i& words = hash.words[step % 4];
  if (step < 4) {
    const __m128i big_endian = _mm_set_epi8(12, 13, 14, 15, 8, 9, 10, 11, 4, 5, 6, 7, 0, 1, 2, 3);
    words = _mm_shuffle_epi8(load_words(block + 16 * step), big_endian);
  } else {
    const __m128i latest = hash.words[(step + 3) % 4];
    const __m128i seven_back = _mm_alignr_epi8(latest, hash.words[(step + 2) % 4], 4);
    const __m128i partial = _mm_sha256msg1_epu32(words, hash.words[(step + 1) % 4]);
    words = _mm_sha256msg2_epu32(_mm_add_epi32(partial, seven_back), latest);
  }
  // Two rounds turn a, b, e and f into c, d, g and h, so the groups swap and swap back.
  const __m128i sums = _mm_add_epi32(words, load_words(constants + 4 * step));
  hash.cdgh = _mm_sha256rnds2_epu32(hash.cdgh, hash.abef, sums);
  hash.abef = _mm_sha256rnds2_epu32(hash.abef, hash.cdgh, _mm_unpackhi_epi64(sums, sums));
}

ShaRegisters load_state(const std::array<std::uint32_t, 8>& state) {
  const auto& [a, b, c, d, e, f, g, h] = state;
  return {words_of(a, b, e, f), words_of(c, d, g, h), {}};
}

std::array<std::uint32_t, 8> store_state(__m128i abef, __m128i cdgh) {
  std::array<std::uint32_t, 8> words{};
  _mm_storeu_si128(reinterpret_cast<__m128i*>(words.data()), abef);
  _mm_storeu_si128(reinterpret_cast<__m128i*>(&words[4]), cdgh);
  const auto& [f, e, b, a, h, g, d, c] = words;
  return {a, b, c, d, e, f, g, h};
}

}  // namespace

bool can_hash_pairs() {
  static const bool kHasInstructions = [] {
    std::array<unsigned, 4> registers{};
    auto& [eax, ebx, ecx, edx] = registers;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (ebx & bit_SHA) != 0 &&
           __builtin_cpu_supports("avx");
  }();
  return kHasInstructions;
}

[[gnu::target("sha,avx")]] void hash_pair(std::array<ShaLane, 2>& lanes) {
  static const std::array<std::uint32_t, kRounds> kConstants = round_constants();
  // The SHA instructions run at half speed while other code, such as xxHash, has left the upper
  // halves of the registers in use.
  _mm256_zeroupper();
  ShaRegisters one = load_state(lanes[0].state);
  ShaRegisters other = load_state(lanes[1].state);
  for (std::size_t offset = 0; offset < lanes[0].bytes.size(); offset += kSha256BlockBytes) {
    const __m128i before[] = {one.abef, one.cdgh, other.abef, other.cdgh};
#pragma GCC unroll 16
    for (std::size_t step = 0; step < kRounds / 4; ++step) {
      four_rounds(one, step, &lanes[0].bytes[offset], kConstants.data());
      four_rounds(other, step, &lanes[1].bytes[offset], kConstants.data());
    }
    one.abef = _mm_add_epi32(one.abef, before[0]);
    one.cdgh = _mm_add_epi32(one.cdgh, before[1]);
    other.abef = _mm_add_epi32(other.abef, before[2]);
    other.cdgh = _mm_add_epi32(other.cdgh, before[3]);
  }
  lanes[0].state = store_state(one.abef, one.cdgh);
  lanes[1].state = store_state(other.abef, other.cdgh);
}
#else
bool can_hash_pairs() { return false; }

void hash_pair(std::array<ShaLane, 2>& /*lanes*/) {
  throw std::logic_error("this processor cannot hash pairs");
}
#endif

}  // namespace checkpoint
