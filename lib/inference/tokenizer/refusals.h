// The errors for a tokenizer.json that is unsupported or beyond a limit.
#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

namespace checkpoint {

// For a valid `setting` whose `value` asks for a feature that we do not implement.
[[noreturn]] void fail_unsupported_tokenizer(const Json& setting, std::string_view value);

// Throws limit.exceeded if a step has made the text too long. Without this check, a chain of steps
// that each lengthen the text could fill the memory.
void enforce_text_size(std::size_t size, const Json& step);

}  // namespace checkpoint
