#include "model/unsupported.h"

#include <fmt/format.h>

#include "base/findings.h"

namespace checkpoint {

void refuse_model(const Json& config, std::string_view reason) {
  fail(code::kUnsupportedModel,
       {.message = fmt::format("{}: unsupported model: {}", config.file(), reason),
        .files = {config.file()},
        .fix = "use a release of the model that FreeToken serves"});
}

void refuse_value(const Json& value, std::string_view taken) {
  refuse_model(value, fmt::format("{} is {}, but FreeToken takes only {}", value.path(),
                                  value.shown(), taken));
}

void fail_no_forward_pass(const Json& config, std::string_view feature) {
  fail(code::kUnsupportedModel, {.message = fmt::format("there is no forward pass for {}", feature),
                                 .files = {config.file()},
                                 .fix = "try the directory in FreeToken itself"});
}

}  // namespace checkpoint
