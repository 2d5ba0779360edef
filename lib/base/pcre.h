// PCRE2's C interface, in C++ terms.
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <memory>
#include <string>
#include <string_view>

namespace checkpoint::pcre {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

inline PCRE2_SPTR code_units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.data());
}

inline std::string error_text(int error) {
  std::array<char, 200> text{};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(text.data()), text.size());
  return text.data();
}

}  // namespace checkpoint::pcre
