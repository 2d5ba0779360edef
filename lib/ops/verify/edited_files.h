// Links an error about the config or the tokenizer to the edit or damage that caused it.
#pragma once

#include "inputs/directory/directory.h"

namespace checkpoint {

// Corrects the fixes of the structure's errors by what is known of the small files. If a file has
// changed since the conversion, the fix is to revert it, whatever the error would suggest for a
// download. If a broken file is just as it was converted, a repair would change nothing.
void fit_fixes_to_edits(const Directory& directory, Report& report);

}  // namespace checkpoint
