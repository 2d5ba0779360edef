#include "base/json.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/findings.h"
#include "base/json_writer.h"
#include "base/limits.h"
#include "base/text.h"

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

namespace {

namespace ondemand = simdjson::ondemand;
using Kind = Json::Node::Kind;

constexpr std::size_t kMostExactDigits = std::numeric_limits<double>::digits10;

std::string_view token_of(ondemand::value& value) {
  const std::string_view token = value.raw_json_token();
  return token.substr(0, token.find_last_not_of(" \t\r\n") + 1);
}

// Reads true, false, null, and Python's NaN, Infinity and -Infinity. Returns false for any other
// token.
bool read_literal(std::string_view token, Json::Node& node) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (token == "true" || token == "false") {
    node.kind = Kind::kFlag;
    node.number = token == "true" ? 1 : 0;
  } else if (token == "Infinity" || token == "-Infinity") {
    node.kind = Kind::kNumber;
    node.number = token == "Infinity" ? kInfinity : -kInfinity;
  } else if (token == "NaN") {
    node.kind = Kind::kNumber;
    node.number = std::numeric_limits<double>::quiet_NaN();
  } else if (token != "null") {
    return false;
  }
  return true;
}

Json::Node read_value(ondemand::value value, std::uint64_t depth, const std::string& file) {
  limit::enforce(depth, limit::kJsonDepth, "the nesting", file);
  Json::Node node;
  if (read_literal(token_of(value), node)) return node;
  switch (value.type()) {
    case ondemand::json_type::object:
      node.kind = Kind::kObject;
      for (ondemand::field field : value.get_object()) {
        std::string key(field.unescaped_key().value());
        node.children.push_back(read_value(field.value(), depth + 1, file));
        node.children.back().key = std::move(key);
      }
      break;
    case ondemand::json_type::array:
      node.kind = Kind::kArray;
      for (ondemand::value element : value.get_array()) {
        node.children.push_back(read_value(element, depth + 1, file));
      }
      break;
    case ondemand::json_type::string:
      node.kind = Kind::kText;
      node.text = value.get_string().value();
      break;
    default:
      node.kind = Kind::kNumber;
      node.is_integer = token_of(value).find_first_of(".eE") == std::string_view::npos;
      if (node.is_integer && token_of(value).size() > kMostExactDigits) node.text = token_of(value);
      node.number = value.get_double();
  }
  return node;
}

std::string_view cause_of(simdjson::error_code error) {
  switch (error) {
    case simdjson::EMPTY:
      return "the file is empty";
    case simdjson::UTF8_ERROR:
      return "it is not UTF-8 text (saved as UTF-16 or in a Windows code page?)";
    case simdjson::UNCLOSED_STRING:
    case simdjson::UNESCAPED_CHARS:
      return "a quote is never closed (cut short?), or a string holds a raw control character";
    case simdjson::INCOMPLETE_ARRAY_OR_OBJECT:
      return "it does not end with its closing brace (cut short, or text follows it?)";
    case simdjson::TRAILING_CONTENT:
      return "text follows the closing brace";
    default:
      return "a comma, quote or bracket is missing or extra, or there is a comment or stray word";
  }
}

[[noreturn]] void refuse(const std::string& file, std::string_view place, std::string_view cause) {
  fail(code::kJsonSyntax,
       {.message = fmt::format("{} is not valid JSON{}: {}", file, place, cause),
        .files = {file},
        .fix = "correct the file and save it as UTF-8, or restore it from where it came"});
}

// Throws json.syntax, with the line where one is known.
Json::Node parse_json_tree(std::string_view text, const std::string& file) {
  // Check the encoding first. Given UTF-16, the parser would complain about its zero bytes, which
  // would hide the real cause.
  if (!simdjson::validate_utf8(text) || text.find('\0') != std::string_view::npos) {
    refuse(file, "", cause_of(simdjson::UTF8_ERROR));
  }
  const simdjson::padded_string padded(text);
  ondemand::parser parser;
  ondemand::document document;
  if (const auto error = parser.iterate(padded).get(document)) refuse(file, "", cause_of(error));
  if (text[text.find_first_not_of(" \t\r\n")] != '{') {
    refuse(file, "", "it does not begin with a brace (a web page, a pointer file or a comment?)");
  }
  const char* place = nullptr;
  simdjson::error_code error = simdjson::TRAILING_CONTENT;
  try {
    // Asking for the object first makes the parser check that the text ends with a closing brace.
    document.get_object().value();
    document.rewind();
    Json::Node root = read_value(document.get_value(), 1, file);
    if (document.current_location().get(place) != simdjson::SUCCESS) return root;
  } catch (const simdjson::simdjson_error& thrown) {
    error = thrown.error();
  }
  if (error == simdjson::INCOMPLETE_ARRAY_OR_OBJECT ||
      document.current_location().get(place) != simdjson::SUCCESS) {
    refuse(file, "", cause_of(error));
  }
  refuse(file, fmt::format(" near line {}", 1 + std::count(padded.data(), place, '\n')),
         cause_of(error));
}

std::string number_text(double number, bool is_integer) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number < 0 ? "-Infinity" : "Infinity";
  return is_integer ? fmt::format("{:.0f}", number) : to_text(JsonOut(number));
}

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
