#include "base/fix.h"

#include "base/text.h"

namespace checkpoint {

Fix Fix::run(Command command) {
  Fix fix;
  fix.commands_.push_back(std::move(command));
  return fix;
}

Fix Fix::then(const Fix& next) const {
  // Commands cannot follow what is only advice.
  if (next.commands_.empty() && !next.empty()) return next;
  if (commands_.empty() && !empty()) return *this;
  Fix both = *this;
  both.commands_.insert(both.commands_.end(), next.commands_.begin(), next.commands_.end());
  both.needs_consent_ |= next.needs_consent_;
  return both;
}

Fix Fix::after_advice(const std::string& advice) const {
  Fix fix = *this;
  fix.advice_.insert(0, advice);
  return fix;
}

Fix Fix::needing_consent() const {
  Fix fix = *this;
  fix.needs_consent_ = true;
  return fix;
}

std::string Fix::text() const {
  std::vector<std::string> lines;
  for (const Command& command : commands_) {
    std::vector<std::string> words;
    for (const Word& word : command) {
      const auto* plain = std::get_if<std::string>(&word);
      words.push_back(plain != nullptr ? shell_word(*plain) : std::get<Placeholder>(word).text);
    }
    lines.push_back(joined(words, " "));
  }
  return advice_ + joined(lines, " && ");
}

std::vector<std::vector<std::string>> Fix::unattended_commands() const {
  if (needs_consent_ || !advice_.empty()) return {};
  std::vector<std::vector<std::string>> commands;
  for (const Command& command : commands_) {
    commands.emplace_back();
    for (const Word& word : command) {
      const auto* plain = std::get_if<std::string>(&word);
      if (plain == nullptr) return {};
      commands.back().push_back(*plain);
    }
  }
  return commands;
}

}  // namespace checkpoint
