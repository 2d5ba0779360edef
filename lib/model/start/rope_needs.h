// What the engine's rotary position embedding (RoPE) can be built for. These throw as the rules of
// needs.h do.
#pragma once

#include "model/start/needs.h"

namespace checkpoint {

// The engine's kernel rotates heads of four widths. `key` is where the config gives, or could give,
// this width.
void require_rope_head(const Json& key, std::uint64_t width);
// `key` decides that `rotated` of a head's `width` values are rotated.
void require_rotated_part(const Json& key, double rotated, std::uint64_t width);
// For families that rotate the share of each head that partial_rotary_factor gives. Returns the
// number of rotated values.
std::uint64_t require_partial_rope(const Json& text, std::uint64_t width, double default_share);

// The keys that a RoPE object of this type must have. Transformers demands them even where the
// engine does not read the object.
void require_scaling_keys(const Json& settings, std::string_view type);

// How a family hands the config's RoPE object to the engine's kernel.
struct RopeUse {
  bool drops_lists = false;         // else a list or object in it stops the engine
  bool null_base_is_usual = false;  // else a rope_theta of null stops it
};

// For families that take every RoPE type that the engine has.
void require_scaled_rope(const StartNeeds& needs, RopeUse use);
// For families whose RoPE the engine never scales.
void require_plain_rope(const Json& text);
// With a vision tower, Qwen's families split the rotated pairs among time, height and width.
void require_rope_sections(const Json& text, std::uint64_t rotated, std::uint64_t width);

}  // namespace checkpoint
