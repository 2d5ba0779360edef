// What a finished inference says about the directory.
#pragma once

#include <string_view>

#include "checkpoint/report.h"
#include "checkpoint/smoke.h"

namespace checkpoint::inference {

// Whether `continuation` begins with the whole words of `expected`, outer white space apart.
bool begins_with_words(std::string_view continuation, std::string_view expected);

// Adds smoke.unexpected and smoke.perplexity where they apply.
void judge_inference(const SmokeResult& result, std::string_view expected,
                     const std::string& compare_fix, Report& report);

}  // namespace checkpoint::inference
