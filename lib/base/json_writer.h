// Writing JSON. The header is slow to compile, so keep it to the files that serialize.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace checkpoint {

using JsonOut = nlohmann::ordered_json;

// The text is pure ASCII, so it reads the same in any locale. Invalid UTF-8 becomes U+FFFD.
inline std::string to_text(const JsonOut& json, int indent = -1) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true, JsonOut::error_handler_t::replace);
}

inline JsonOut text_or_null(const std::string& text) {
  return text.empty() ? JsonOut() : JsonOut(text);
}

}  // namespace checkpoint
