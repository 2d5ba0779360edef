#include "base/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/findings.h"
#include "base/json_tree.h"
#include "base/limits.h"

namespace checkpoint {
namespace {

using Kind = Json::Node::Kind;

bool is(const Json::Node* node, Kind kind) { return node != nullptr && node->kind == kind; }

std::string describe_node(const Json::Node* node) {
  if (node == nullptr) return "missing";
  switch (node->kind) {
    case Kind::kFlag:
      return node->number != 0 ? "true" : "false";
    case Kind::kNumber:
      return fmt::format("{}", node->number);
    case Kind::kText:
      return fmt::format("\"{}\"", node->text.substr(0, 200));
    case Kind::kArray:
      return fmt::format("a list of {}", node->children.size());
    case Kind::kObject:
      return "an object";
    case Kind::kNull:
      break;
  }
  return "null";
}

}  // namespace

std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

Json::Json(std::shared_ptr<const Document> document, const Node* node, std::string path)
    : document_(std::move(document)), node_(node), path_(std::move(path)) {}

Json Json::parse(std::string_view text, std::string file) {
  Node root = parse_json_tree(without_byte_order_mark(text), file);
  const auto document = std::make_shared<Document>(Document{std::move(file), std::move(root)});
  return {document, &document->root, ""};
}

Json::operator bool() const { return node_ != nullptr && node_->kind != Kind::kNull; }
bool Json::is_object() const { return is(node_, Kind::kObject); }
bool Json::is_array() const { return is(node_, Kind::kArray); }
bool Json::is_text() const { return is(node_, Kind::kText); }

std::string_view Json::python_type() const {
  if (is(node_, Kind::kNumber)) return node_->is_integer ? "int" : "float";
  if (is(node_, Kind::kFlag)) return "bool";
  if (is_text()) return "str";
  if (is_array()) return "list";
  return is_object() ? "dict" : "null";
}

std::string Json::shown() const { return describe_node(node_); }

bool Json::truthy() const {
  return node_ != nullptr &&
         (node_->number != 0 || !node_->text.empty() || !node_->children.empty());
}

Json Json::child(const Node* node, std::string_view key) const {
  return {document_, node, path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key)};
}

Json Json::operator[](std::string_view key) const {
  if (!*this) return child(nullptr, key);
  if (!is_object()) reject("an object");
  const Node* last = nullptr;
  for (const Node& member : node_->children) {
    if (member.key == key) last = &member;
  }
  return child(last, key);
}

std::vector<Json> Json::elements() const {
  std::vector<Json> found;
  if (!*this) return found;
  if (!is_array()) reject("a list");
  for (const Node& element : node_->children) {
    found.push_back({document_, &element, fmt::format("{}[{}]", path_, found.size())});
  }
  return found;
}

std::vector<Json> Json::members() const {
  std::vector<Json> found;
  if (!*this) return found;
  if (!is_object()) reject("an object");
  for (const Node& member : node_->children) found.push_back(child(&member, member.key));
  return found;
}

std::string_view Json::key() const { return node_->key; }

std::string Json::text() const {
  if (!is_text()) reject("text");
  return node_->text;
}

std::string Json::text_or(std::string_view fallback) const {
  return *this ? text() : std::string(fallback);
}

std::vector<std::string> Json::texts() const {
  std::vector<std::string> found;
  for (const Json& element : elements()) found.push_back(element.text());
  return found;
}

bool Json::flag_or(bool fallback) const {
  if (!*this) return fallback;
  if (!is(node_, Kind::kFlag)) reject("true or false");
  return node_->number != 0;
}

double Json::number() const {
  if (!is(node_, Kind::kNumber)) reject("a number");
  return node_->number;
}

double Json::number_or(double fallback) const { return *this ? number() : fallback; }

std::uint64_t Json::integer() const {
  if (!is(node_, Kind::kNumber) || node_->number < 0 ||
      node_->number != std::floor(node_->number)) {
    reject("a whole number");
  }
  if (node_->number > static_cast<double>(limit::kBytes)) reject("at most 2^50");
  return static_cast<std::uint64_t>(node_->number);
}

std::uint64_t Json::integer_or(std::uint64_t fallback) const {
  return *this ? integer() : fallback;
}

std::uint64_t Json::dimension() const {
  const std::uint64_t value = integer();
  if (value == 0) reject("at least 1");
  limit::enforce(value, limit::kDimension, path_, file());
  return value;
}

std::uint64_t Json::dimension_or(std::uint64_t fallback) const {
  return *this ? dimension() : fallback;
}

bool Json::equals(const Json& other) const {
  if (!*this || !other) return !*this && !other;
  if (node_->kind != other.node_->kind) return false;
  if (is_array()) return std::ranges::equal(elements(), other.elements(), &Json::equals);
  if (is_object()) return keys_differing_from(other).empty();
  const bool both_nan = std::isnan(node_->number) && std::isnan(other.node_->number);
  return node_->text == other.node_->text && (node_->number == other.node_->number || both_nan);
}

std::vector<std::string> Json::keys_differing_from(const Json& other) const {
  std::map<std::string, std::pair<Json, Json>> pairs;
  for (const Json& member : members()) pairs[std::string(member.key())].first = member;
  for (const Json& member : other.members()) pairs[std::string(member.key())].second = member;
  std::vector<std::string> keys;
  for (const auto& [key, pair] : pairs) {
    if (!pair.first.equals(pair.second)) keys.push_back(key);
  }
  return keys;
}

const std::string& Json::file() const {
  static const std::string kNoFile;
  return document_ ? document_->file : kNoFile;
}

void Json::reject(std::string_view expected) const {
  fail(code::kJsonValue, {.message = fmt::format("{}: {} is {}, but must be {}", file(), path_,
                                                 describe_node(node_), expected),
                          .files = {file()},
                          .fix = "correct the value, or restore the file from where it came"});
}

}  // namespace checkpoint
