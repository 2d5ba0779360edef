#include "base/digest.h"

// Inlining xxHash compiles it with our optimization flags and avoids a run-time library.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <charconv>

#include "base/text.h"

namespace checkpoint {

Digest digest_of(Bytes bytes) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes.data(), bytes.size()));
  return std::to_array(canonical.digest);
}

std::string hex_digest_of(std::string_view text) { return to_hex(digest_of(bytes_of(text))); }

std::optional<Digest> parse_digest(std::string_view hex) {
  Digest digest{};
  if (!is_hex(hex, 2 * digest.size())) return std::nullopt;
  for (std::size_t i = 0; i < digest.size(); ++i) {
    const std::string_view pair = hex.substr(2 * i, 2);
    std::from_chars(pair.begin(), pair.end(), digest.at(i), 16);
  }
  return digest;
}

}  // namespace checkpoint
