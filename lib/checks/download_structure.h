// The checks of a download that read no weights. Conversion, repair and verification share them, so
// all three report the same findings.
#pragma once

#include "checkpoint/verify.h"
#include "inputs/download/download.h"

namespace checkpoint {

// Adds the checks "config", "files", "tensors", "tokenizer" and, for a model with a PLE table,
// "ple". If the weight files cannot be determined, adds only a failed "files". A quick check leaves
// out what a chat needs. `run` is the conversion that asks, if any, for fixes that repeat it.
void check_download(const Download& download, Depth depth, Report& report,
                    const ConvertOptions* run = nullptr);

// The sizes and the offsets of the PLE table's heads, which are the only tensors that these checks
// read. Empty if there is no table, or either cannot be read.
std::vector<const StoredTensor*> ple_head_tensors(const Download& download);

// Opens the download and checks it. Returns null if its weight files cannot be determined.
std::unique_ptr<Download> open_and_check_download(const Location& location,
                                                  const SchemaOptions& options, Report& report,
                                                  const ConvertOptions* run = nullptr);

// Whether the weights can still be converted despite this finding of `check_download`.
bool leaves_weights_usable(const Finding& finding);

}  // namespace checkpoint
