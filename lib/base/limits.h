// Input that exceeds one of these limits is refused at once. Each is far above what any real model
// needs: see docs/guarantees.md.
#pragma once

#include <cstdint>
#include <string_view>

namespace checkpoint::limit {

inline constexpr std::uint64_t kHeaderBytes = 100'000'000;  // set by the safetensors format
inline constexpr std::uint64_t kIndexBytes = std::uint64_t{1} << 30;
inline constexpr std::uint64_t kBundleBytes = std::uint64_t{1} << 30;  // unpacked
inline constexpr std::uint64_t kJsonBytes = std::uint64_t{64} << 20;
inline constexpr std::uint64_t kJsonDepth = 64;
inline constexpr std::uint64_t kTensors = 8'000'000;
inline constexpr std::uint64_t kRank = 16;
inline constexpr std::uint64_t kFiles = 100'000;  // in one folder tree, read or written
inline constexpr std::uint64_t kLayers = 1024;
inline constexpr std::uint64_t kExperts = 500'000;  // over all layers
inline constexpr std::uint64_t kDimension = std::uint64_t{1} << 24;
inline constexpr std::uint64_t kBytes = std::uint64_t{1} << 50;  // any size or offset

// Throws limit.exceeded. `what` names the quantity, `where` the file.
void enforce(std::uint64_t value, std::uint64_t most, std::string_view what,
             std::string_view where);

}  // namespace checkpoint::limit
