// A set of modules, given as names and shell patterns. An entry that matches a module also covers
// all modules inside it: "model.visual" covers "model.visual.merger".
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>
#include "base/regex.h"

namespace checkpoint {

// Returns "a.b" for "a.b.c", and an empty string for a name without a dot.
std::string_view parent_module(std::string_view name);

class ModuleSet {
 public:
  explicit ModuleSet(const std::vector<std::string>& entries);
  [[nodiscard]] bool covers(std::string_view module) const;

 private:
  std::set<std::string, std::less<>> names_;
  std::vector<Glob> patterns_;
};

}  // namespace checkpoint
