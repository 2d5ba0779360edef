// What a chat template writes, as far as that shows without running it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace checkpoint {

// In both texts a NUL stands for a value that only rendering would give, such as a message.
struct TemplateOutline {
  std::string possible;  // what all branches write, in the template's order
  std::string certain;   // the parts of it that are in every prompt

  [[nodiscard]] bool always_writes(std::string_view token) const {
    return certain.find(token) != std::string::npos;
  }
  // Whether the token is a usual end of a turn, or stands where one would.
  [[nodiscard]] bool may_end_turn(std::string_view token) const;
  // The one of the template's tokens that ends an answer. Nothing if that is not clear.
  [[nodiscard]] std::optional<std::string> find_turn_end(
      const std::vector<std::string>& tokens) const;
};

// `variables` has the texts of names such as eos_token. Any `source` will do, valid Jinja or not.
TemplateOutline outline_template(std::string_view source,
                                 const std::map<std::string, std::string>& variables);

}  // namespace checkpoint
