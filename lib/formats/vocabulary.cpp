#include "formats/vocabulary.h"

#include <fmt/format.h>
#include <simdjson.h>

#include "base/findings.h"
#include "base/json.h"

namespace checkpoint {

std::map<std::string, std::uint64_t> find_token_ids(
    std::string_view text, const std::string& file,
    const std::set<std::string, std::less<>>& tokens) {
  std::map<std::string, std::uint64_t> ids;
  const auto note = [&](std::string_view token, std::uint64_t id) {
    if (tokens.contains(token)) ids[std::string(token)] = id;
  };
  try {
    const simdjson::padded_string padded(without_byte_order_mark(text));
    simdjson::dom::parser parser;
    const simdjson::dom::element root = parser.parse(padded);
    const simdjson::dom::element vocabulary = root["model"]["vocab"];
    if (vocabulary.is_array()) {
      // A Unigram model lists [token, score] pairs in the order of their ids.
      std::uint64_t id = 0;
      for (const simdjson::dom::element pair : simdjson::dom::array(vocabulary))
        note(pair.at(0), id++);
    } else {
      for (const simdjson::dom::key_value_pair entry : simdjson::dom::object(vocabulary))
        note(entry.key, entry.value);
    }
    if (simdjson::dom::array added; root["added_tokens"].get(added) == simdjson::SUCCESS) {
      for (const simdjson::dom::element token : added) note(token["content"], token["id"]);
    }
  } catch (const simdjson::simdjson_error& error) {
    if (error.error() == simdjson::MEMALLOC) throw std::bad_alloc();
    fail(code::kTokenizerDamaged,
         {.message = fmt::format("{} has no readable vocabulary: {}", file, error.what()),
          .files = {file}});
  }
  return ids;
}

}  // namespace checkpoint
