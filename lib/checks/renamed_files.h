// Files that were fetched by hand, and that a browser or wget saved under another name: such as
// "config (1).json", "chat_template.jinja.txt" or "tokenizer.json?download=true".
#pragma once

#include "checkpoint/report.h"
#include "io/listing.h"

namespace checkpoint {

// Tells each finding about an absent file that it is there under such a name. Adds the warning
// file.missing for any other that the engine would read. Call it after the checks of the structure.
void explain_renamed_files(const Listing& listing, Report& report);

}  // namespace checkpoint
