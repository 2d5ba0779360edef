// XXH3-128, the checksum of everything we write.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"

struct XXH3_state_s;

namespace checkpoint {

// The bytes are in xxHash's canonical order, so the hex form is what `xxh128sum` prints.
using Digest = std::array<unsigned char, 16>;

Digest digest_of(Bytes bytes);
std::string hex_digest_of(std::string_view text);
std::optional<Digest> parse_digest(std::string_view hex);

// Gives `digest_of` for bytes that arrive in pieces.
class DigestStream {
 public:
  DigestStream();

  void add(Bytes bytes);
  // Returns the digest of what was added, and starts afresh.
  Digest take();

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

}  // namespace checkpoint
