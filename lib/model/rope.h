// The settings of rotary position embedding (RoPE), and how they are read from a config.
//
// RoPE rotates pairs of a head's values by an angle that grows with the token's position, each
// pair at its own frequency. A scaling changes those frequencies so that the model can take a
// longer context than it was trained on. inference/blocks/rope.h computes the angles.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "base/json.h"

namespace checkpoint {

struct NoScaling {
  bool operator==(const NoScaling&) const = default;
};

// Divides a frequency by `factor` if its pair makes fewer than `few_rotations` full rotations
// within the trained context, keeps it above `many_rotations`, and interpolates in between.
struct Llama3Scaling {
  double few_rotations = 0;
  double many_rotations = 0;
  double factor = 1;
  double trained_context = 0;

  bool operator==(const Llama3Scaling&) const = default;
};

// YaRN has the same two bounds, but interpolates by the pair's index, and also multiplies the
// rotated values by `amplitude`.
struct YarnScaling {
  double few_rotations = 0;
  double many_rotations = 0;
  double factor = 1;
  double trained_context = 0;
  bool rounds_bounds = true;  // whether the interpolation starts and ends at whole pair indices
  double amplitude = 1;

  bool operator==(const YarnScaling&) const = default;
};

// Only the first `turning_pairs` pairs are rotated, at the frequencies that they have among all.
struct ProportionalScaling {
  std::uint64_t turning_pairs = 0;
  double factor = 1;

  bool operator==(const ProportionalScaling&) const = default;
};

struct Rope {
  std::uint64_t width = 0;  // how many of a head's values are rotated; 0 in a layer without RoPE
  double base = 0;          // rope_theta
  std::variant<NoScaling, Llama3Scaling, YarnScaling, ProportionalScaling> scaling;
  bool pairs_neighbours = false;  // otherwise the first half is paired with the second
  bool is_at_end = false;         // otherwise the rotated values are the head's first

  bool operator==(const Rope&) const = default;
};

// What the family's config class in transformers assumes for absent keys.
struct RopeDefaults {
  double max_position_embeddings = 0;
  // Absent for a family that ignores this key and always rotates the whole head.
  std::optional<double> partial_rotary_factor;
  double rope_theta = 10'000;
};

// Older configs call this object rope_scaling, and newer ones rope_parameters.
Json rope_object(const Json& text);
// For keys of that object that older configs keep at the top level.
Json rope_setting(const Json& text, std::string_view key);
// The object's rope_type, which older configs call type.
Json rope_type_of(const Json& settings);

// Returns `width`. Throws unsupported.model unless it is even, and from 2 to `head_width`.
std::uint64_t rotated_width(const Json& text, std::uint64_t width, std::uint64_t head_width);

// Throws json.value, or unsupported.model for a setting that the forward pass does not implement.
Rope read_rope(const Json& text, std::uint64_t head_width, const RopeDefaults& defaults);

}  // namespace checkpoint
