#include "base/digest.h"

#include <xxhash.h>
// Where the library offers it, this header redirects its functions to the processor's widest
// vectors.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

#include <charconv>

#include "base/text.h"

namespace checkpoint {
namespace {

Digest canonical_digest(XXH128_hash_t hash) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, hash);
  return std::to_array(canonical.digest);
}

}  // namespace

Digest digest_of(Bytes bytes) { return canonical_digest(XXH3_128bits(bytes.data(), bytes.size())); }

DigestStream::DigestStream()
    : state_(XXH3_createState(), [](XXH3_state_s* state) { XXH3_freeState(state); }) {
  if (!state_) throw std::bad_alloc();
  XXH3_128bits_reset(state_.get());
}

void DigestStream::add(Bytes bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
}

Digest DigestStream::take() {
  const Digest digest = canonical_digest(XXH3_128bits_digest(state_.get()));
  XXH3_128bits_reset(state_.get());
  return digest;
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
