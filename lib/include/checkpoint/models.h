// The models that these tools know.
#pragma once

#include <string>
#include <vector>

namespace checkpoint {

struct ModelFamily {
  std::string name;  // "family" in JSON
  std::vector<std::string> architectures;
  std::vector<std::string> dialects;
  bool has_inference = false;  // whether `verify` can run it; "inference" in JSON
};

std::vector<ModelFamily> list_models();

}  // namespace checkpoint
