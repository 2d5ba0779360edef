// The stages of a tokenizer around its byte-pair encoding. Encoding normalizes the text, splits it
// into words (pre-tokenizes), encodes each word, and adds special tokens (post-processes). A
// decoder turns tokens' spellings back into text.
//
// Each stage is made from the part of tokenizer.json with its name. If that part is null the stage
// changes nothing, except that the decoder then joins the tokens with spaces.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/json.h"
#include "inference/tokenizer/bpe.h"

namespace checkpoint {

struct TextPiece {
  std::string text;
  bool is_first = false;  // whether this piece is at the start of the whole text
};
using TextPieces = std::vector<TextPiece>;
using Spellings = std::vector<std::string>;

template <typename Value>
using Stage = std::function<Value(Value)>;

using Normalizer = Stage<std::string>;
using PreTokenizer = Stage<TextPieces>;
using PostProcessor = Stage<TokenIds>;
using Decoder = Stage<Spellings>;

Normalizer make_normalizer(const Json& setting);
PreTokenizer make_pre_tokenizer(const Json& setting);
PostProcessor make_post_processor(const Json& setting);
Decoder make_decoder(const Json& setting);

template <typename Value>
Stage<Value> make_sequence(const Json& settings, Stage<Value> (*make)(const Json&)) {
  std::vector<Stage<Value>> stages;
  for (const Json& setting : settings.elements()) stages.push_back(make(setting));
  return [stages = std::move(stages)](Value value) {
    for (const Stage<Value>& stage : stages) value = stage(std::move(value));
    return value;
  };
}

// SentencePiece's treatment of spaces: each is replaced by `mark`, and `prefix` says which pieces
// of text also get a mark in front. A pre-tokenizer applies it, and a decoder undoes it.
struct Metaspace {
  enum class Prefix { kAlways, kFirst, kNever };

  explicit Metaspace(const Json& setting);

  std::string mark;
  Prefix prefix = Prefix::kAlways;
};

}  // namespace checkpoint
