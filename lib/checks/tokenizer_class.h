// What transformers 5.18 makes of tokenizer_config.json, which the engine leaves to it.
//
// It chooses a class. The generic one takes tokenizer.json as it is. Most others keep only its
// vocabulary and merges, and put steps of their own around them, whether those fit or not.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "checkpoint/report.h"
#include "formats/tokenizer_json.h"
#include "model/config.h"

namespace checkpoint {

// How a vocabulary spells text: a space is U+0120 in the one, and U+2581 in the other.
enum class Spelling { kByteLevel, kSentencePiece };

struct TokenizerClass {
  std::string name;                 // empty for a model type or a class that we do not know
  std::optional<Spelling> imposes;  // nothing for the generic class
  std::string_view default_end;     // its eos_token, if the settings have none
  Json named_by;                    // tokenizer_class; absent if the model type decides
  bool needs_own_code = false;
};

// Adds json.value for each setting at which transformers raises an error.
void check_tokenizer_options(const Json& settings, Report& report);

// The list of the checkpoint's own classes under auto_map, which may be absent.
Json own_tokenizer_classes(const Json& settings);

// Adds json.value if only the checkpoint's own code has the class. Throws json.value.
TokenizerClass choose_tokenizer_class(const Json& settings,
                                      const std::optional<ModelConfig>& config, Report& report);

// Adds an error if the steps that the engine would run are for another spelling than the
// vocabulary's. `tokenizer` must come from `load_tokenizer_file`.
void check_tokenizer_steps(const TokenizerJson& tokenizer, const TokenizerClass& chosen,
                           Report& report);

}  // namespace checkpoint
