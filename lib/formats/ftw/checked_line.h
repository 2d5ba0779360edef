// A line of JSON that carries its own checksum, as the logs and the undo files have them.
#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

namespace checkpoint {

// `json_text` must be on one line. The result ends with a line end.
std::string checked_line(std::string_view json_text);
// Returns an absent value if the line, given without its end, does not match its checksum.
Json parse_checked_line(std::string_view line, const std::string& file);

}  // namespace checkpoint
