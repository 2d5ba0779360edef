// The facts of a subject, as far as they can be read.
#pragma once

#include "checkpoint/inspect.h"
#include "inputs/input.h"

namespace checkpoint {

// Throws only I/O errors. What is broken is left out.
Inspection describe_subject(const Subject& subject,
                            const std::optional<std::string>& tensor_pattern);

}  // namespace checkpoint
