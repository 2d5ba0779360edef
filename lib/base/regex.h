// A Perl-style pattern from a config, with a bound on the work that one match may take.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace checkpoint {

// The matching steps that all patterns of one config may take together: a few seconds of work.
struct StepBudget {
  std::uint64_t left = 1'000'000'000;
};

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

}  // namespace checkpoint
