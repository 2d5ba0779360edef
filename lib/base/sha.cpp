#include "base/sha.h"

#include <openssl/evp.h>

#include <array>
#include <stdexcept>

#include "base/text.h"

namespace checkpoint {
namespace {

void require_hashed(int openssl_result) {
  if (openssl_result != 1) throw std::runtime_error("OpenSSL could not compute a hash");
}

}  // namespace

Sha::Sha(Kind kind) : state_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!state_) throw std::bad_alloc();
  require_hashed(
      EVP_DigestInit_ex(state_.get(), kind == Kind::kSha1 ? EVP_sha1() : EVP_sha256(), nullptr));
}

Sha& Sha::add(Bytes bytes) {
  require_hashed(EVP_DigestUpdate(state_.get(), bytes.data(), bytes.size()));
  return *this;
}

std::string Sha::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  require_hashed(EVP_DigestFinal_ex(state_.get(), digest.data(), &length));
  return to_hex(std::span(digest).first(length));
}

}  // namespace checkpoint
