#include "formats/safetensors/renames.h"

#include <fmt/format.h>

#include "base/findings.h"

namespace checkpoint {

void require_valid_renames(const Renames& rules) {
  for (const std::string& rule : rules) {
    if (rule.find('=') != std::string::npos) continue;
    fail(code::kUsageInvalid, {.message = fmt::format("--rename: \"{}\" has no equals sign", rule),
                               .fix = "write it as OLD=NEW, or as OLD= to remove a prefix"});
  }
}

std::string apply_renames(const Renames& rules, std::string name) {
  for (const std::string_view rule : rules) {
    const std::string_view from = rule.substr(0, rule.find('='));
    const std::string_view to = rule.substr(std::min(rule.size(), from.size() + 1));
    if (!from.starts_with('.')) {
      if (name.starts_with(from)) name.replace(0, from.size(), to);
      continue;
    }
    for (std::size_t at = 0; (at = name.find(from, at)) != std::string::npos; at += to.size())
      name.replace(at, from.size(), to);
  }
  return name;
}

}  // namespace checkpoint
