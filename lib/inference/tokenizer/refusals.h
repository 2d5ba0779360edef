// The ways in which a tokenizer.json is turned down.
#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

namespace checkpoint {

[[noreturn]] void fail_damaged_tokenizer(const std::string& file, std::string_view cause);
// `setting` is valid, but its `value` asks for something that we do not have.
[[noreturn]] void fail_unsupported_tokenizer(const Json& setting, std::string_view value);

// A chain of steps that each lengthen the text could otherwise fill the memory.
void enforce_text_size(std::size_t size, const Json& step);

}  // namespace checkpoint
