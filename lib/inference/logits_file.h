// The safetensors file of --logits: `tokens` I64 [T] and `logits` F32 [T, vocabulary].
#pragma once

#include <span>

#include "io/file_system.h"

namespace checkpoint::inference {

// Throws usage.invalid if the path holds what may not be replaced, and path.not_found if its folder
// is absent.
void check_logits_path(FileSystem& fs, const Path& path);
void write_logits(FileSystem& fs, const Path& path, std::span<const std::uint32_t> tokens,
                  std::span<const float> logits);

}  // namespace checkpoint::inference
