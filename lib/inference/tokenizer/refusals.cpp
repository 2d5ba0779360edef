#include "inference/tokenizer/refusals.h"

#include <fmt/format.h>

#include "base/findings.h"
#include "base/limits.h"

namespace checkpoint {

void fail_unsupported_tokenizer(const Json& setting, std::string_view value) {
  fail(code::kUnsupportedTokenizer,
       {.message = fmt::format("{}: {} is {}, which our tokenizer does not support", setting.file(),
                               setting.path(), value),
        .files = {setting.file()},
        .fix = "give the prompt as token ids, with --tokens"});
}

void enforce_text_size(std::size_t size, const Json& step) {
  limit::enforce(size, limit::kDimension, "the length of a text after one of its steps",
                 step.file());
}

}  // namespace checkpoint
