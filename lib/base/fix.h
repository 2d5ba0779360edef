// What a finding tells its reader to do: advice, commands, or advice that leads up to commands.
// Commands stay lists of words until they are shown, and only then are spelled for a shell.
#pragma once

#include <string>
#include <variant>
#include <vector>

namespace checkpoint {

// A word that only the user or the shell can fill in, such as a variable. It is shown unquoted.
struct Placeholder {
  std::string text;

  bool operator==(const Placeholder&) const = default;
};

class Fix {
 public:
  using Word = std::variant<std::string, Placeholder>;
  using Command = std::vector<Word>;

  Fix() = default;
  // Plain text is advice.
  Fix(std::string advice) : advice_(std::move(advice)) {}
  Fix(const char* advice) : advice_(advice) {}
  static Fix run(Command command);

  // These commands, and if they succeed those of `next`.
  [[nodiscard]] Fix then(const Fix& next) const;
  // `advice` is shown first, and ends where the commands can follow.
  [[nodiscard]] Fix after_advice(const std::string& advice) const;
  // Marks it as one that only a person may decide on, since it discards or adopts somebody's work.
  [[nodiscard]] Fix needing_consent() const;

  [[nodiscard]] bool empty() const { return advice_.empty() && commands_.empty(); }
  [[nodiscard]] std::string text() const;
  // The commands, if a script may run them as they stand; otherwise none.
  [[nodiscard]] std::vector<std::vector<std::string>> unattended_commands() const;

  bool operator==(const Fix&) const = default;

 private:
  std::string advice_;
  std::vector<Command> commands_;
  bool needs_consent_ = false;
};

}  // namespace checkpoint
