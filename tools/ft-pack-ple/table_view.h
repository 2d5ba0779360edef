// A table's facts, as text and as JSON.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "checkpoint/table.h"

namespace checkpoint::cli {

// "FP8, 320,001,536 rows of 160, 47.7 GiB, scale 0.00019931793"
std::string table_text(const TableInfo& table);
nlohmann::ordered_json table_json(const TableInfo& table);

}  // namespace checkpoint::cli
