#pragma once

#include <cstddef>
#include <string_view>

namespace checkpoint::inference {

// The text on which a model's predictions are measured. Any trained model finds it easy. It is
// short because each token may make a large model read more experts from disk.
inline constexpr std::string_view kPlainEnglish =
    "The sun rises in the east and sets in the west. There are seven days in a week and twelve "
    "months in a year.";
inline constexpr std::size_t kMostTextTokens = 32;

}  // namespace checkpoint::inference
