#include "schema/families/qwen_vision.h"

#include <fmt/core.h>

#include "base/limits.h"
#include "schema/linear.h"

namespace checkpoint {
namespace {

bool is_wrapped(const SchemaBuilder& builder) {
  return builder.config().architecture.ends_with("ForConditionalGeneration");
}

void add_layer_norm(SchemaBuilder& builder, const std::string& module, std::uint64_t width) {
  builder.copy(module + ".weight", {width});
  builder.copy(module + ".bias", {width});
}

void add_mlp(SchemaBuilder& builder, const std::string& module, std::uint64_t in,
             std::uint64_t inner, std::uint64_t out) {
  add_linear(builder, module + ".linear_fc1", inner, in, Bias::kPresent);
  add_linear(builder, module + ".linear_fc2", out, inner, Bias::kPresent);
}

}  // namespace

void map_qwen_wrapper(SchemaBuilder& builder) {
  if (!is_wrapped(builder)) {
    builder.also_spelled("model.", "model.language_model.");
    builder.also_spelled("model.", "language_model.");
    return;
  }
  builder.map_prefix("model.", "model.language_model.");
  builder.map_prefix("visual.", "model.visual.");
  builder.also_spelled("model.language_model.", "language_model.");
  builder.also_spelled("model.language_model.", "model.");
  builder.also_spelled("model.visual.", "visual.");
}

void add_qwen_vision(SchemaBuilder& builder) {
  const Json vision = builder.config().root["vision_config"];
  if (!vision || !is_wrapped(builder)) {
    builder.drop_prefixed("vision tower of a text-only config", {"model.visual.", "visual."});
    return;
  }
  const std::uint64_t hidden = vision["hidden_size"].dimension();
  const std::uint64_t depth = vision["depth"].dimension();
  const std::uint64_t patch = vision["patch_size"].dimension_or(16);
  const std::uint64_t merge = vision["spatial_merge_size"].dimension_or(2);
  limit::enforce(depth, limit::kLayers, "the vision tower's depth", vision.file());
  limit::enforce(merge * merge, limit::kDimension / hidden, "the merger's width", vision.file());
  const std::uint64_t merged = hidden * merge * merge;

  builder.set_part(Part::kVision);
  builder.copy("visual.patch_embed.proj.weight",
               {hidden, vision["in_channels"].dimension_or(3),
                vision["temporal_patch_size"].dimension_or(2), patch, patch});
  builder.copy("visual.patch_embed.proj.bias", {hidden});
  builder.copy("visual.pos_embed.weight",
               {vision["num_position_embeddings"].dimension_or(2304), hidden});
  for (std::uint64_t number = 0; number < depth; ++number) {
    const std::string block = fmt::format("visual.blocks.{}", number);
    add_layer_norm(builder, block + ".norm1", hidden);
    add_layer_norm(builder, block + ".norm2", hidden);
    add_linear(builder, block + ".attn.qkv", 3 * hidden, hidden, Bias::kPresent);
    add_linear(builder, block + ".attn.proj", hidden, hidden, Bias::kPresent);
    add_mlp(builder, block + ".mlp", hidden, vision["intermediate_size"].dimension(), hidden);
  }
  add_layer_norm(builder, "visual.merger.norm", hidden);
  add_mlp(builder, "visual.merger", merged, merged, vision["out_hidden_size"].dimension());
  builder.set_part(Part::kDense);
}

}  // namespace checkpoint
