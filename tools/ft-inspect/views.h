// An inspection as text. Each view is an answer, so --quiet does not hide it.
#pragma once

#include "checkpoint/inspect.h"
#include "cli/console.h"

namespace checkpoint::cli {

void show_overview(Console& console, const Inspection& facts);
void show_tensors(Console& console, const Inspection& facts);
void show_table_map(Console& console, const Inspection& facts);
void show_row(Console& console, const Inspection& facts);

nlohmann::ordered_json to_json(const Inspection& facts);

}  // namespace checkpoint::cli
