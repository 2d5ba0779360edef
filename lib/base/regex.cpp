#include "base/regex.h"

#include <fmt/format.h>

#include <array>

#include "base/findings.h"
#include "base/pcre.h"
#include "base/text.h"

namespace checkpoint {
namespace {

// Real patterns take a few hundred steps on a module name.
constexpr std::array<std::uint32_t, 5> kStepLimits = {32, 256, 2048, 16'384, 100'000};
constexpr std::uint32_t kMostHeapKiB = 16 << 10;

}  // namespace

struct Regex::Compiled {
  pcre::Owned<pcre2_code> code;
};

Regex::Regex(std::string pattern, std::string file)
    : pattern_(std::move(pattern)), file_(std::move(file)) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  Compiled compiled{{pcre2_compile(pcre::code_units(pattern_), pattern_.size(), PCRE2_ANCHORED,
                                   &error, &offset, nullptr),
                     pcre2_code_free}};
  if (!compiled.code) {
    fail(code::kJsonValue, {.message = fmt::format("{}: the pattern {} is invalid: {}", file_,
                                                   pattern_, pcre::error_text(error)),
                            .files = {file_},
                            .fix = "correct the pattern, or restore the file from where it came"});
  }
  compiled_ = std::make_shared<Compiled>(std::move(compiled));
}

bool Regex::matches_start(std::string_view text) const {
  StepBudget budget;
  return matches_start(text, budget);
}

bool Regex::matches_start(std::string_view text, StepBudget& budget) const {
  const pcre::Owned<pcre2_match_data> match(pcre2_match_data_create(1, nullptr),
                                            pcre2_match_data_free);
  const pcre::Owned<pcre2_match_context> limits(pcre2_match_context_create(nullptr),
                                                pcre2_match_context_free);
  if (!match || !limits) throw std::bad_alloc();
  pcre2_set_heap_limit(limits.get(), kMostHeapKiB);
  // PCRE2 does not report how many steps a match took. So the match is tried with rising limits,
  // and each try is charged its whole limit.
  for (const std::uint32_t steps : kStepLimits) {
    if (budget.left < steps) break;
    budget.left -= steps;
    pcre2_set_match_limit(limits.get(), steps);
    const int result = pcre2_match(compiled_->code.get(), pcre::code_units(text), text.size(), 0, 0,
                                   match.get(), limits.get());
    if (result >= PCRE2_ERROR_NOMATCH) return result >= 0;
  }
  fail(code::kLimitExceeded,
       {.message =
            fmt::format("{}: the pattern {} takes too many steps on {}", file_, pattern_, text),
        .details = {fmt::format("One match may take {}, and all patterns together {}.",
                                with_commas(kStepLimits.back()), with_commas(StepBudget().left))},
        .files = {file_},
        .fix = "simplify the patterns"});
}

Glob::Glob(std::string_view pattern, Backslash backslash) : pattern_(pattern) {
  const pcre::Owned<pcre2_convert_context> context(pcre2_convert_context_create(nullptr),
                                                   pcre2_convert_context_free);
  if (!context) throw std::bad_alloc();
  pcre2_set_glob_separator(context.get(), '/');
  pcre2_set_glob_escape(context.get(), backslash == Backslash::kEscapes ? '\\' : 0);
  PCRE2_UCHAR* converted = nullptr;
  PCRE2_SIZE size = 0;
  if (pcre2_pattern_convert(pcre::code_units(pattern_), pattern_.size(),
                            PCRE2_CONVERT_GLOB_NO_WILD_SEPARATOR | PCRE2_CONVERT_GLOB_NO_STARSTAR,
                            &converted, &size, context.get()) != 0)
    return;
  const pcre::Owned<PCRE2_UCHAR> owner(converted, pcre2_converted_pattern_free);
  // For a leading *, the result is meant to be searched for, and a Regex matches only at the start.
  const std::string start = pattern.starts_with('*') ? "(?s).*?" : "";
  input_fault([&] { regex_.emplace(start + std::string(converted, converted + size), pattern_); });
}

bool Glob::matches(std::string_view text) const {
  return regex_ ? regex_->matches_start(text) : text == pattern_;
}

}  // namespace checkpoint
