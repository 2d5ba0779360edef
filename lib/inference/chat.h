// The check "chat": asks the model a question through its template, and sees that it stops.
#pragma once

#include "base/context.h"
#include "checkpoint/chat.h"
#include "checkpoint/smoke.h"
#include "inputs/directory/directory.h"

namespace checkpoint {

// Adds the check and its findings. `directory` is `model` if that is an FTW
// directory, and null for a download. Where the model cannot be run, only the template is tried,
// and the check is skipped if that is sound. Of `device`, only the settings of the back end are
// used.
std::optional<ChatResult> run_chat(const ModelFolder& model, const Directory* directory,
                                   const ChatOptions& options, const SmokeOptions& device,
                                   const Context& context, Report& report);

}  // namespace checkpoint
