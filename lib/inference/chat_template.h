// Renders a model's chat template with the engine's own Python, whose transformers and Jinja are
// the only true judges of it. Jinja runs it in a sandbox, and no code of the checkpoint is
// imported.
#pragma once

#include "base/context.h"
#include "checkpoint/chat.h"
#include "io/file_system.h"

namespace checkpoint::inference {

// Fills in `prompt`, `prompt_tokens` and `stop_tokens`, for a question with a short answer. Throws
// chat.unavailable if that Python cannot be used, and chat.bad_template or tokenizer.damaged.
ChatResult render_chat_prompt(const Path& folder, const ChatOptions& options,
                              const Context& context);

}  // namespace checkpoint::inference
