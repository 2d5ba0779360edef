// Parses tokenizer.json. The vocabulary and the merges are nearly all of the file, so for speed
// they stay views into the parser's memory. Only the rest becomes a Json value.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace checkpoint {

struct TokenizerJson {
  struct Token {
    std::string_view spelling;
    std::uint32_t id = 0;
  };
  struct Merge {
    std::string_view left;
    std::string_view right;
  };

  Json settings;           // everything but model.vocab and model.merges
  std::string model_type;  // such as BPE or Unigram; older files leave it to be inferred
  std::vector<Token> vocabulary;
  std::vector<Merge> merges;  // in order of priority
  bool mixes_merge_forms = false;
  std::shared_ptr<const void> storage;  // what the views point into
};

// `file` is for messages. Throws json.syntax, json.value, tokenizer.damaged or limit.exceeded.
TokenizerJson parse_tokenizer_json(std::string_view text, const std::string& file);

[[noreturn]] void fail_damaged_tokenizer(const std::string& file, std::string_view cause);
[[noreturn]] void fail_unknown_merge(const std::string& file, std::string_view token);

}  // namespace checkpoint
