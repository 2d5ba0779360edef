// A conversion's plan, for people and for programs.
#pragma once

#include "checkpoint/convert.h"
#include "cli/console.h"

namespace checkpoint::cli {

void say_plan(Console& console, const ConvertPlan& plan, bool list_files);
nlohmann::ordered_json to_json(const ConvertPlan& plan);

}  // namespace checkpoint::cli
