// The parsed form behind Json.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace checkpoint {

struct Json::Node {
  enum class Kind { kNull, kFlag, kNumber, kText, kArray, kObject };

  Kind kind = Kind::kNull;
  double number = 0;        // also holds a boolean, as 0 or 1
  bool is_integer = false;  // a number that is written without a decimal point or an exponent
  std::string key;
  std::string text;  // also the digits of an integer that `number` may have rounded
  std::vector<Node> children;
};

struct Json::Document {
  std::string file;
  Node root;
};

// Throws json.syntax, with the line where one is known.
Json::Node parse_json_tree(std::string_view text, const std::string& file);

}  // namespace checkpoint
