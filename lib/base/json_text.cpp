// Json::serialized. It has a file of its own because the JSON writer is slow to compile.
#include <fmt/format.h>

#include <cmath>

#include "base/json.h"
#include "base/json_tree.h"
#include "base/json_writer.h"
#include "base/text.h"

namespace checkpoint {
namespace {

std::string number_text(double number, bool is_integer) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number < 0 ? "-Infinity" : "Infinity";
  return is_integer ? fmt::format("{:.0f}", number) : to_text(JsonOut(number));
}

}  // namespace

std::string Json::serialized(std::size_t depth) const {
  if (!*this) return "null";
  if (is_text()) return to_text(JsonOut(node_->text));
  if (node_->kind == Node::Kind::kFlag) return shown();
  if (node_->kind == Node::Kind::kNumber)
    return node_->text.empty() ? number_text(node_->number, node_->is_integer) : node_->text;
  std::vector<std::string> lines;
  for (const Json& part : is_object() ? members() : elements()) {
    lines.push_back(fmt::format("\n{:{}}{}{}", "", 2 * depth + 2,
                                is_object() ? to_text(JsonOut(part.key())) + ": " : "",
                                part.serialized(depth + 1)));
  }
  const std::string inner =
      lines.empty() ? "" : fmt::format("{}\n{:{}}", joined(lines, ","), "", 2 * depth);
  return is_object() ? "{" + inner + "}" : "[" + inner + "]";
}

}  // namespace checkpoint
