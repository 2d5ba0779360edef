// SHA-256 of two messages at once, with x86's SHA instructions. Each round must wait for the one
// before it, so one message leaves the unit idle much of the time, and two together go about 1.6
// times as fast. OpenSSL has no call for that.
#pragma once

#include <array>
#include <cstdint>

#include "base/bytes.h"

namespace checkpoint {

inline constexpr std::size_t kSha256BlockBytes = 64;

struct ShaLane {
  std::array<std::uint32_t, 8> state{};
  Bytes bytes;
};

bool can_hash_pairs();

// Advances both states. Both lanes must have the same whole number of blocks.
void hash_pair(std::array<ShaLane, 2>& lanes);

}  // namespace checkpoint
