// The hashes that others compute too: the Hub's, and those of the content id.
#pragma once

#include <memory>
#include <string>

#include "base/bytes.h"

struct evp_md_ctx_st;

namespace checkpoint {

class Sha {
 public:
  enum class Kind { kSha1, kSha256 };

  explicit Sha(Kind kind = Kind::kSha256);

  Sha& add(Bytes bytes);
  // Ends the hash, and returns it in hexadecimal.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> state_;
};

}  // namespace checkpoint
