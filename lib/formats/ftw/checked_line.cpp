#include "formats/ftw/checked_line.h"

#include <fmt/format.h>

#include "base/digest.h"

namespace checkpoint {

std::string checked_line(std::string_view json_text) {
  return fmt::format("{} {}\n", hex_digest_of(json_text), json_text);
}

Json parse_checked_line(std::string_view line, const std::string& file) {
  constexpr std::size_t kChecksumDigits = 32;
  if (line.size() <= kChecksumDigits) return {};
  const std::string_view text = line.substr(kChecksumDigits + 1);
  return line.starts_with(hex_digest_of(text) + ' ') ? Json::parse(text, file) : Json();
}

}  // namespace checkpoint
