// --allow: findings that the user accepts. They are still shown, but fail nothing.
#pragma once

#include <span>
#include <string>

#include "base/findings.h"

namespace checkpoint {

// Throws usage.invalid for a code that does not exist, or that says nothing about the input: a run
// that was interrupted or could not read a file must not pass.
void require_allowable(std::span<const std::string> codes);

// Marks the findings with these codes, and passes each check that had failed only through them.
void apply_allowances(Report& report, std::span<const std::string> codes);

}  // namespace checkpoint
