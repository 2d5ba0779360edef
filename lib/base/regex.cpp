#include "base/regex.h"

#include <fmt/core.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "base/findings.h"

namespace checkpoint {
namespace {

// Real patterns take a few hundred steps on a module name.
constexpr std::uint32_t kMostSteps = 100'000;

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

}  // namespace

struct Regex::Compiled {
  Owned<pcre2_code> code;
  Owned<pcre2_match_context> limits;
};

Regex::Regex(std::string pattern, std::string file)
    : pattern_(std::move(pattern)), file_(std::move(file)) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  Compiled compiled{
      {pcre2_compile(units(pattern_), pattern_.size(), PCRE2_ANCHORED, &error, &offset, nullptr),
       pcre2_code_free},
      {pcre2_match_context_create(nullptr), pcre2_match_context_free}};
  if (!compiled.code) {
    std::array<char, 200> cause{};
    pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(cause.data()), cause.size());
    fail(code::kJsonValue, {.message = fmt::format("{}: the pattern {} is invalid: {}", file_,
                                                   pattern_, cause.data()),
                            .files = {file_},
                            .fix = "correct the pattern, or restore the file from where it came"});
  }
  pcre2_set_match_limit(compiled.limits.get(), kMostSteps);
  compiled_ = std::make_shared<Compiled>(std::move(compiled));
}

bool Regex::matches_start(std::string_view text) const {
  const Owned<pcre2_match_data> match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const int result = pcre2_match(compiled_->code.get(), units(text), text.size(), 0, 0, match.get(),
                                 compiled_->limits.get());
  if (result < PCRE2_ERROR_NOMATCH) {
    fail(code::kLimitExceeded,
         {.message = fmt::format("{}: the pattern {} takes more than {} steps on {}", file_,
                                 pattern_, kMostSteps, text),
          .files = {file_},
          .fix = "simplify the pattern"});
  }
  return result >= 0;
}

}  // namespace checkpoint
