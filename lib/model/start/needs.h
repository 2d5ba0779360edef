// The rules from which each family says what the engine needs in order to start.
//
// They throw unsupported.model for a valid setting that the engine does not implement, and
// json.value for one that is invalid or contradicts another.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "model/common_keys.h"
#include "model/rope.h"
#include "model/start/config_class.h"

namespace checkpoint {

// The engine starts, or computes the model that the config describes, only with these words.
struct NeededFlag {
  std::vector<std::string> words;
  std::string reason;  // names the key and its value
};

// The engine starts without any of these files, but then fails some requests.
struct WantedFile {
  std::vector<std::string> names;  // one is enough; the first is the usual one
  std::string consequence;
  bool is_for_images = false;
};

// What a family's check is given, and what it finds short of a refusal.
struct StartNeeds {
  const ModelConfig& config;
  ConfigLoader loader = ConfigLoader::kTransformers;

  std::vector<NeededFlag> flags;
  std::vector<WantedFile> files;
  bool implies_tower = false;  // the engine builds a vision tower that the config does not describe
  bool needs_16_bits = false;  // its attention does not run in float32
  bool has_own_layer_lists = false;  // layer_types is not read as in other families
};

using Names = std::initializer_list<std::string_view>;

// Keys that the engine reads without a default.
void require_keys(const Json& section, Names keys);
// Keys that may be absent. Any other value than a number above zero is invalid, null included.
void require_positive(const Json& section, Names keys);
// Keys that may be absent, but not null.
void refuse_nulls(const Json& section, Names keys);
// `value` is absent, or one of the texts that the engine implements.
void require_implemented(const Json& value, Names implemented);
// `list` is absent, or has one of `kinds` for each layer.
void require_layer_kinds(const Json& list, std::uint64_t layers, Names kinds);

// For a family whose dense MLPs the engine computes with the config's activation.
void require_gated_mlp_activation(const Json& activation);
// For a family that the engine computes with SiLU whatever the config says.
void require_silu(const Json& activation);
// For a family whose config class demands it, even where head_dim is given.
void require_heads_divide_hidden(const Json& text);

// A vision tower's `heads`, or else `fallback` of them, must share its `hidden` values evenly.
void require_tower_heads(const Json& heads, std::uint64_t fallback, std::uint64_t hidden);

// For a family whose ...ForConditionalGeneration class has a vision tower that transformers' image
// processor feeds. Returns whether the config describes a tower that the engine builds.
enum class AbsentTower { kImplied, kNone };
bool need_tower(StartNeeds& needs, AbsentTower absent);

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
  // What the config class assumes. Only a family that rotates a share of each head has a share.
  double usual_base = RopeDefaults().rope_theta;
  std::optional<double> usual_share;
};

// For families that take every RoPE type that the engine has.
void require_scaled_rope(const StartNeeds& needs, RopeUse use);
// For families whose RoPE the engine never scales.
void require_plain_rope(const StartNeeds& needs, RopeUse use = {});
// With a vision tower, Qwen's families split the rotated pairs among time, height and width.
void require_rope_sections(const Json& text, std::uint64_t rotated, std::uint64_t width);

}  // namespace checkpoint
