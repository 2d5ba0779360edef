#include "inference/tokenizer/pattern.h"

#include <fmt/format.h>

#include "base/findings.h"
#include "base/pcre.h"
#include "inference/tokenizer/refusals.h"

namespace checkpoint {
namespace {

// Real patterns take a few steps for each character of the word that they match.
constexpr std::uint32_t kMostSteps = 2'000'000;
constexpr std::uint32_t kMostHeapKiB = 64 << 10;

// Rewrites \s and \S in terms of Unicode's White_Space property. PCRE2's \s also matches U+180E,
// which is not white space to Unicode or to the `tokenizers` package.
std::string with_unicode_spaces(std::string_view source) {
  std::string result;
  while (!source.empty()) {
    const std::string_view item = source.substr(0, source.front() == '\\' ? 2 : 1);
    source.remove_prefix(item.size());
    result += item == "\\s" ? "\\p{White_Space}" : item == "\\S" ? "\\P{White_Space}" : item;
  }
  return result;
}

}  // namespace

struct Pattern::Compiled {
  pcre::Owned<pcre2_code> code;
  pcre::Owned<pcre2_match_context> limits;
  Json setting;
};

Pattern::Pattern(std::string_view source, unsigned options, const Json& setting) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  Compiled compiled{{pcre2_compile(pcre::code_units(source), source.size(), options | PCRE2_UTF,
                                   &error, &offset, nullptr),
                     pcre2_code_free},
                    {pcre2_match_context_create(nullptr), pcre2_match_context_free},
                    setting};
  if (!compiled.code) {
    // The `tokenizers` package uses Oniguruma, which may accept it. So this is not called damage.
    fail_unsupported_tokenizer(
        setting, fmt::format("a pattern that PCRE2 refuses ({})", pcre::error_text(error)));
  }
  if (!compiled.limits) throw std::bad_alloc();
  pcre2_set_match_limit(compiled.limits.get(), kMostSteps);
  pcre2_set_heap_limit(compiled.limits.get(), kMostHeapKiB);
  compiled_ = std::make_shared<Compiled>(std::move(compiled));
}

Pattern Pattern::expression(std::string_view source, const Json& setting) {
  return {with_unicode_spaces(source), PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C,
          setting};
}

Pattern Pattern::literal(std::string_view text, const Json& setting) {
  return {text, PCRE2_LITERAL, setting};
}

Pattern Pattern::from_json(const Json& setting) {
  if (const Json text = setting["String"]) return literal(text.text(), text);
  return expression(setting["Regex"].text(), setting["Regex"]);
}

std::vector<Pattern::Stretch> Pattern::cut(std::string_view text) const {
  const pcre::Owned<pcre2_match_data> match(pcre2_match_data_create(1, nullptr),
                                            pcre2_match_data_free);
  if (!match) throw std::bad_alloc();
  const PCRE2_SIZE* const bounds = pcre2_get_ovector_pointer(match.get());
  std::vector<Stretch> stretches;
  std::size_t done = 0;
  while (done < text.size()) {
    // Checking the UTF-8 anew for each match would take quadratic time.
    const unsigned options = PCRE2_NOTEMPTY | (done > 0 ? PCRE2_NO_UTF_CHECK : 0);
    const int result = pcre2_match(compiled_->code.get(), pcre::code_units(text), text.size(), done,
                                   options, match.get(), compiled_->limits.get());
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result < 0 || bounds[0] < done || bounds[1] <= bounds[0]) {
      const Json& setting = compiled_->setting;
      fail(code::kLimitExceeded,
           {.message = fmt::format("{}: {} takes more than {} steps for one match", setting.file(),
                                   setting.path(), kMostSteps),
            .files = {setting.file()},
            .fix = "restore the file from where it came"});
    }
    if (bounds[0] > done)
      stretches.push_back({text.substr(done, bounds[0] - done), /*is_match=*/false});
    stretches.push_back({text.substr(bounds[0], bounds[1] - bounds[0]), /*is_match=*/true});
    done = bounds[1];
  }
  if (done < text.size()) stretches.push_back({text.substr(done), /*is_match=*/false});
  return stretches;
}

std::string Pattern::replace(std::string_view text, std::string_view replacement) const {
  std::string result;
  for (const Stretch& stretch : cut(text)) {
    result += stretch.is_match ? replacement : stretch.text;
    enforce_text_size(result.size(), compiled_->setting);
  }
  return result;
}

}  // namespace checkpoint
