#include "base/sha.h"

#include "support/catch.h"
#include "support/edits.h"
#include "support/tables.h"

namespace checkpoint::test {

TEST_CASE("two messages that are hashed side by side each get their own SHA-256") {
  const auto [one_size, other_size] = GENERATE(table<std::size_t, std::size_t>(
      {{0, 0}, {64, 64}, {63, 200}, {4096, 4096}, {100'001, 777}, {640, 100'000}}));
  const std::string start = random_bytes(128, 1);
  const std::string one = random_bytes(one_size, 2);
  const std::string other = random_bytes(other_size, 3);
  ResumableSha256 first;
  ResumableSha256 second;
  first.add(bytes_of(start));
  ResumableSha256::add_to_both(first, bytes_of(one), second, bytes_of(other));
  CHECK(first.finish() == sha256_of(start + one));
  CHECK(second.finish() == sha256_of(other));
}

}  // namespace checkpoint::test
