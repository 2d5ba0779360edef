// The facts of an input, as far as they can be read.
#pragma once

#include "checkpoint/inspect.h"
#include "inputs/input.h"

namespace checkpoint {

//  What is broken is left out.
Inspection describe_input(const OpenedInput& input,
                          const std::optional<std::string>& tensor_pattern);

}  // namespace checkpoint
