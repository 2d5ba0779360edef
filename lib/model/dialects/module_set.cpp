#include "model/dialects/module_set.h"

#include <algorithm>

namespace checkpoint {

std::string_view parent_module(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  return name.substr(0, dot == std::string_view::npos ? 0 : dot);
}

ModuleSet::ModuleSet(const std::vector<std::string>& entries) {
  for (const std::string& entry : entries) {
    if (entry.find_first_of("*?[") == std::string::npos) {
      names_.insert(entry);
    } else {
      patterns_.emplace_back(entry, Glob::Backslash::kLiteral);
    }
  }
}

bool ModuleSet::covers(std::string_view module) const {
  for (; !module.empty(); module = parent_module(module)) {
    const std::string name(module);
    const auto matches = [&](const Glob& pattern) { return pattern.matches(name); };
    if (names_.contains(name) || std::ranges::any_of(patterns_, matches)) return true;
  }
  return false;
}

}  // namespace checkpoint
