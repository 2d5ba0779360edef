// Whether the `tokenizers` library, and so the engine, loads a tokenizer.json. The library has many
// steps that our own tokenizer lacks, and none of those is a fault.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "checkpoint/report.h"
#include "formats/tokenizer_json.h"

namespace checkpoint {

// Throws tokenizer.damaged or limit.exceeded if the text has no readable vocabulary. For any other
// fault it adds tokenizer.damaged and returns nothing, since fetching the file again would not
// help.
//
// Regular expressions are not judged: the library's dialect is not ours.
std::optional<TokenizerJson> load_tokenizer_file(std::string_view text, const std::string& file,
                                                 Report& report);

// Whether a part of the file, such as its decoder, is a step of this type or has one in a sequence.
bool has_tokenizer_step(const Json& part, std::string_view type);

}  // namespace checkpoint
