#include "formats/tokenizer_json.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <new>
#include <optional>

#include "base/findings.h"
#include "base/limits.h"
#include "base/text.h"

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

std::string_view implied_model_type(dom::object model) {
  if (model["vocab"].is_array()) return "Unigram";
  return model["merges"].error() && model["unk_token"].is_string() ? "WordLevel" : "BPE";
}

// A Unigram model lists [token, score] pairs in the order of their ids.
std::vector<TokenizerJson::Token> read_scored_vocabulary(dom::object model,
                                                         const std::string& file) {
  dom::array pairs;
  if (model["vocab"].get(pairs) != simdjson::SUCCESS) {
    fail_damaged_tokenizer(file, "model.vocab is missing or not a list");
  }
  std::vector<TokenizerJson::Token> entries;
  for (const dom::element pair : pairs) {
    std::string_view spelling;
    if (pair.at(0).get(spelling) != simdjson::SUCCESS || !pair.at(1).is_number()) {
      fail_damaged_tokenizer(file,
                             fmt::format("token {} is not a text with a score", entries.size()));
    }
    entries.push_back({spelling, static_cast<std::uint32_t>(entries.size())});
  }
  return entries;
}

std::vector<TokenizerJson::Token> read_vocabulary(dom::object model, const std::string& file) {
  dom::object vocabulary;
  if (model["vocab"].get(vocabulary) != simdjson::SUCCESS) {
    fail_damaged_tokenizer(file, "model.vocab is missing or not an object");
  }
  std::vector<TokenizerJson::Token> entries;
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
std::optional<TokenizerJson::Merge> read_merge(dom::element merge) {
  if (std::string_view text; merge.get(text) == simdjson::SUCCESS) {
    const std::size_t space = text.find(' ');
    if (space == std::string_view::npos || space != text.rfind(' ')) return std::nullopt;
    return TokenizerJson::Merge{text.substr(0, space), text.substr(space + 1)};
  }
  TokenizerJson::Merge pair;
  if (dom::array halves; merge.get(halves) == simdjson::SUCCESS && halves.size() == 2 &&
                         halves.at(0).get(pair.left) == simdjson::SUCCESS &&
                         halves.at(1).get(pair.right) == simdjson::SUCCESS) {
    return pair;
  }
  return std::nullopt;
}

void read_merges(dom::object model, const std::string& file, TokenizerJson& tokenizer) {
  dom::array merges;
  if (model["merges"].get(merges) != simdjson::SUCCESS) {
    fail_damaged_tokenizer(file, "model.merges is missing or not a list");
  }
  bool has_texts = false;
  bool has_lists = false;
  for (const dom::element merge : merges) {
    (merge.is_string() ? has_texts : has_lists) = true;
    // Some converters copied the first line of merges.txt into the list.
    if (merge.is_string() && merge.get_string().value().starts_with("#version")) continue;
    const std::optional<TokenizerJson::Merge> pair = read_merge(merge);
    if (!pair) {
      fail_damaged_tokenizer(
          file, fmt::format("merge {} is not a pair of tokens", tokenizer.merges.size()));
    }
    tokenizer.merges.push_back(*pair);
  }
  tokenizer.mixes_merge_forms = has_texts && has_lists;
}

}  // namespace

TokenizerJson parse_tokenizer_json(std::string_view text, const std::string& file) {
  const simdjson::padded_string padded(without_byte_order_mark(text));
  const auto document = std::make_shared<dom::document>();
  dom::parser parser;
  dom::object root;
  if (const simdjson::error_code error = parser.parse_into_document(*document, padded).get(root)) {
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
  TokenizerJson tokenizer{.settings = settings_of(root, model, file), .storage = document};
  tokenizer.model_type = tokenizer.settings["model"]["type"].text_or(implied_model_type(model));
  tokenizer.vocabulary = tokenizer.model_type == "Unigram" ? read_scored_vocabulary(model, file)
                                                           : read_vocabulary(model, file);
  if (tokenizer.model_type == "BPE") read_merges(model, file, tokenizer);
  return tokenizer;
}

void fail_damaged_tokenizer(const std::string& file, std::string_view cause) {
  fail(code::kTokenizerDamaged, {.message = fmt::format("{}: {}", file, cause),
                                 .files = {file},
                                 .fix = "restore the file from where it came"});
}

void fail_unknown_merge(const std::string& file, std::string_view token) {
  fail_damaged_tokenizer(file,
                         fmt::format("a merge needs the token {}, which model.vocab lacks", token));
}

}  // namespace checkpoint
