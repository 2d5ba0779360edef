#include "inputs/serving_files.h"

#include <algorithm>
#include <array>

namespace checkpoint {

bool is_read_when_serving(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"added_tokens.json", "chat_template.jinja", "config.json", "encoding/encoding.py",
       "encoding/encoding_dsv4.py", "generation_config.json", "hf_quant_config.json",
       "inference/config.json", "model_args.json", "preprocessor_config.json",
       "processor_config.json", "special_tokens_map.json", "tokenizer.json",
       "tokenizer_config.json"});
  return std::ranges::count(kNames, name) > 0 ||
         (name.starts_with("additional_chat_templates/") && name.ends_with(".jinja"));
}

bool may_matter_when_serving(std::string_view name) {
  return name.ends_with(".json") || name.ends_with(".jinja") || name.ends_with(".model") ||
         name.ends_with(".py") || name == "merges.txt";
}

}  // namespace checkpoint
