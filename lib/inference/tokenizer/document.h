// Reads tokenizer.json. Its vocabulary and merges, nearly all of its bytes, bypass the Json tree.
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
