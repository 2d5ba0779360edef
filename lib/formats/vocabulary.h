// Looks tokens up in a tokenizer.json of any model type, without building its vocabulary.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

namespace checkpoint {

// Returns the id of each of `tokens` that the file has. `file` is for messages. Throws
// tokenizer.damaged, without a fix.
std::map<std::string, std::uint64_t> find_token_ids(
    std::string_view text, const std::string& file,
    const std::set<std::string, std::less<>>& tokens);

}  // namespace checkpoint
