// What a tokenizer splits on or replaces: a literal, or a Unicode regular expression.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace checkpoint {

class Pattern {
 public:
  struct Stretch {
    std::string_view text;
    bool is_match = false;
  };

  // `setting` is for messages. Throws unsupported.tokenizer if the expression does not compile.
  static Pattern expression(std::string_view source, const Json& setting);
  static Pattern literal(std::string_view text, const Json& setting);
  // Reads a setting of the form {"String": ...} or {"Regex": ...}.
  static Pattern from_json(const Json& setting);

  // Splits all of `text` into matches and the gaps between them, leaving out empty ones. Throws
  // limit.exceeded if the expression takes too many steps.
  [[nodiscard]] std::vector<Stretch> cut(std::string_view text) const;
  [[nodiscard]] std::string replace(std::string_view text, std::string_view replacement) const;

 private:
  struct Compiled;

  Pattern(std::string_view source, unsigned options, const Json& setting);

  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace checkpoint
