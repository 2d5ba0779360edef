// Module names and shell patterns, each of which also covers all modules below it.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace checkpoint {

// "a.b" of "a.b.c"; empty at the top.
std::string_view parent_module(std::string_view name);

class ModuleSet {
 public:
  explicit ModuleSet(const std::vector<std::string>& entries);
  [[nodiscard]] bool covers(std::string_view module) const;

 private:
  std::set<std::string, std::less<>> names_;
  std::vector<std::string> patterns_;
};

}  // namespace checkpoint
