// Parses tokenizer.json. The vocabulary and the merges are nearly all of the file, so for speed
// they go straight into a Bpe. Only the rest becomes a Json value.
#pragma once

#include <string>
#include <string_view>

#include "base/json.h"
#include "inference/tokenizer/bpe.h"

namespace checkpoint {

struct TokenizerDocument {
  Json settings;  // everything but model.vocab and model.merges
  Bpe model;
};

TokenizerDocument parse_tokenizer_document(std::string_view text, const std::string& file);

}  // namespace checkpoint
