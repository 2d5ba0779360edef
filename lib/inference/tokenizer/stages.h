// The steps before and after the model, each made from its part of tokenizer.json. A part that is
// null leaves the text alone.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/json.h"
#include "inference/tokenizer/bpe.h"

namespace checkpoint {

struct TextPiece {
  std::string text;
  bool is_first = false;  // begins where the whole text does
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

// SentencePiece's way with spaces, which a pre-tokenizer applies and a decoder undoes.
struct Metaspace {
  enum class Prefix { kAlways, kFirst, kNever };

  explicit Metaspace(const Json& setting);

  std::string mark;
  Prefix prefix = Prefix::kAlways;
};

}  // namespace checkpoint
