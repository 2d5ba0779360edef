#include "base/json_tree.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <limits>

#include "base/findings.h"
#include "base/limits.h"

namespace checkpoint {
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

}  // namespace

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

}  // namespace checkpoint
