// The two reasons for unsupported.model in a valid config: the engine cannot serve the model, or
// our own inference cannot run it. `config` is any value of the config, and gives the file's name.
#pragma once

#include <string_view>

#include "base/json.h"

namespace checkpoint {

// `reason` completes the sentence "unsupported model: ...".
[[noreturn]] void refuse_model(const Json& config, std::string_view reason);

// For one key's value. `taken` completes the sentence "FreeToken takes only ...".
[[noreturn]] void refuse_value(const Json& value, std::string_view taken);

// `feature` completes the sentence "there is no forward pass for ...".
[[noreturn]] void fail_no_forward_pass(const Json& config, std::string_view feature);

}  // namespace checkpoint
