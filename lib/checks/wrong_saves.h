// A trainer, merger or quantizer that saves a model wrongly causes a hundred faults, and
// downloading again mends none. These functions name the one cause.
#pragma once

#include "checkpoint/convert.h"
#include "inputs/download/download.h"

namespace checkpoint {

// For a binding with problems. `run` is the conversion that a fix should repeat with other flags.
std::optional<Failure> find_cause_in_save(const Download& download, const ConvertOptions& run);

// If the config declares a quantization, but the tensors are exactly those of the unquantized
// model, returns that as a failure of `code`.
std::optional<Failure> find_left_over_quantization(const Download& download, const Code& code);

// If the PLE table is whole but in F32 or F16, returns that as ple.mismatch.
std::optional<Failure> find_widened_table(const Download& download, const Census& table);

}  // namespace checkpoint
