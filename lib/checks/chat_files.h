// What a chat needs of a model's small files: a tokenizer that loads and fits its vocabulary, a
// template that the model can read, and stop tokens that it can give.
#pragma once

#include <functional>

#include "inputs/model_folder.h"

namespace checkpoint {

// Given the name of a damaged file, returns the command or advice that restores it.
using RestoreFix = std::function<Fix(const std::string& name)>;

// Adds findings, and no check. It parses the tokenizer, so it is no part of a quick check.
void check_chat_files(const ModelFolder& model, const RestoreFix& restore, Report& report);

// Whether the tokenizer has a template. Throws if tokenizer_config.json cannot be read.
bool has_chat_template(const ModelFolder& model);
// Whether the folder has DeepSeek's Python script, which the engine runs in place of a template.
bool has_encoding_script(const Listing& listing);

}  // namespace checkpoint
