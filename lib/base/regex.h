// Patterns from configs and from the command line, with a bound on the work of a match.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace checkpoint {

// The matching steps that all patterns of one config may take together: a few seconds of work.
struct StepBudget {
  std::uint64_t left = 1'000'000'000;
};

// A pattern in the style of Perl.
class Regex {
 public:
  // `file` is where the pattern came from. Throws json.value if it does not compile.
  Regex(std::string pattern, std::string file);

  // Whether a match begins at the start of `text`. Throws limit.exceeded on a runaway pattern.
  [[nodiscard]] bool matches_start(std::string_view text) const;
  [[nodiscard]] bool matches_start(std::string_view text, StepBudget& budget) const;

 private:
  struct Compiled;

  std::string pattern_;
  std::string file_;
  std::shared_ptr<const Compiled> compiled_;
};

// A pattern in the style of a shell, with *, ? and [...]. A slash is no special character.
class Glob {
 public:
  enum class Backslash { kEscapes, kLiteral };  // as in a shell, and as in Python's fnmatch

  // A malformed pattern matches only its own text.
  explicit Glob(std::string_view pattern, Backslash backslash = Backslash::kEscapes);

  [[nodiscard]] bool matches(std::string_view text) const;

 private:
  std::string pattern_;
  std::optional<Regex> regex_;
};

}  // namespace checkpoint
