#include "inference/tokenizer/document.h"

#include <fmt/format.h>
#include <simdjson.h>

#include "base/findings.h"
#include "base/limits.h"
#include "base/text.h"
#include "inference/tokenizer/refusals.h"

namespace checkpoint {
namespace {

namespace dom = simdjson::dom;

std::string join_object(const std::vector<std::string>& members) {
  return "{" + joined(members, ",") + "}";
}

Json settings_of(dom::object root, dom::object model, const std::string& file) {
  std::vector<std::string> members;
  for (const dom::key_value_pair member : model) {
    if (member.key != "vocab" && member.key != "merges")
      members.push_back(simdjson::minify(member));
  }
  members = {"\"model\":" + join_object(members)};
  for (const dom::key_value_pair member : root) {
    if (member.key != "model") members.push_back(simdjson::minify(member));
  }
  return Json::parse(join_object(members), file);
}

void require_plain_bpe(const Json& model) {
  if (const std::string type = model["type"].text_or("BPE"); type != "BPE") {
    fail_unsupported_tokenizer(model["type"], type);
  }
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    if (model[key].truthy()) fail_unsupported_tokenizer(model[key], "set");
  }
}

std::vector<Bpe::Entry> read_vocabulary(dom::object model, const std::string& file) {
  dom::object vocabulary;
  if (model["vocab"].get(vocabulary) != simdjson::SUCCESS) {
    fail_damaged_tokenizer(file, "model.vocab is missing or not an object");
  }
  std::vector<Bpe::Entry> entries;
  for (const dom::key_value_pair entry : vocabulary) {
    std::uint64_t id = 0;
    if (entry.value.get(id) != simdjson::SUCCESS) {
      fail_damaged_tokenizer(file,
                             fmt::format("the id of token {} is not a whole number", entry.key));
    }
    limit::enforce(id, limit::kDimension, "a token's id", file);
    entries.push_back({entry.key, static_cast<std::uint32_t>(id)});
  }
  return entries;
}

// Older files spell a merge "a b", newer ones ["a", "b"].
std::optional<Bpe::Pair> read_merge(dom::element merge) {
  if (std::string_view text; merge.get(text) == simdjson::SUCCESS) {
    const std::size_t space = text.find(' ');
    if (space == std::string_view::npos || space != text.rfind(' ')) return std::nullopt;
    return Bpe::Pair{text.substr(0, space), text.substr(space + 1)};
  }
  Bpe::Pair pair;
  if (dom::array halves; merge.get(halves) == simdjson::SUCCESS && halves.size() == 2 &&
                         halves.at(0).get(pair.left) == simdjson::SUCCESS &&
                         halves.at(1).get(pair.right) == simdjson::SUCCESS) {
    return pair;
  }
  return std::nullopt;
}

std::vector<Bpe::Pair> read_merges(dom::object model, const std::string& file) {
  dom::array merges;
  if (model["merges"].get(merges) != simdjson::SUCCESS) {
    fail_damaged_tokenizer(file, "model.merges is missing or not a list");
  }
  std::vector<Bpe::Pair> pairs;
  for (const dom::element merge : merges) {
    // Some converters copied the first line of merges.txt into the list.
    if (merge.is_string() && merge.get_string().value().starts_with("#version")) continue;
    const std::optional<Bpe::Pair> pair = read_merge(merge);
    if (!pair) {
      fail_damaged_tokenizer(file, fmt::format("merge {} is not a pair of tokens", pairs.size()));
    }
    pairs.push_back(*pair);
  }
  return pairs;
}

}  // namespace

TokenizerDocument parse_tokenizer_document(std::string_view text, const std::string& file) {
  const simdjson::padded_string padded(without_byte_order_mark(text));
  dom::parser parser;
  dom::object root;
  if (const simdjson::error_code error = parser.parse(padded).get(root)) {
    if (error == simdjson::MEMALLOC) throw std::bad_alloc();
    fail(code::kJsonSyntax,
         {.message = fmt::format("{} is not a JSON object: {}", file, error_message(error)),
          .files = {file},
          .fix = "restore the file from where it came"});
  }
  dom::object model;
  if (root["model"].get(model) != simdjson::SUCCESS) {
    fail_damaged_tokenizer(file, "model is missing or not an object");
  }
  const Json settings = settings_of(root, model, file);
  require_plain_bpe(settings["model"]);
  const std::vector<Bpe::Entry> vocabulary = read_vocabulary(model, file);
  return {settings, Bpe(settings["model"], vocabulary, read_merges(model, file))};
}

}  // namespace checkpoint
