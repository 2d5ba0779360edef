#include "model/families/qwen_vision.h"

#include <fmt/format.h>

#include "base/limits.h"
#include "model/schema/blocks.h"
#include "model/start/needs.h"

namespace checkpoint {
namespace {

void add_qwen_tower_mlp(SchemaBuilder& builder, const std::string& module, std::uint64_t in,
                        std::uint64_t inner, std::uint64_t out) {
  add_linear(builder, module + ".linear_fc1", inner, in, Bias::kPresent);
  add_linear(builder, module + ".linear_fc2", out, inner, Bias::kPresent);
}

void add_qwen_tower(SchemaBuilder& builder, const Json& vision, std::uint64_t default_taps) {
  const std::uint64_t hidden = vision["hidden_size"].dimension();
  const std::uint64_t patch = vision["patch_size"].dimension_or(16);
  const std::uint64_t merge = vision["spatial_merge_size"].dimension_or(2);
  const std::uint64_t merged = builder.product({hidden, merge, merge});
  const Json tapped = vision["deepstack_visual_indexes"];
  const std::uint64_t taps = tapped.is_absent() ? default_taps : tapped.elements().size();
  limit::enforce(taps, limit::kLayers, tapped.path(), vision.file());

  copy_with_bias(builder, "visual.patch_embed.proj",
                 {hidden, vision["in_channels"].dimension_or(3),
                  vision["temporal_patch_size"].dimension_or(2), patch, patch});
  builder.copy("visual.pos_embed.weight",
               {vision["num_position_embeddings"].dimension_or(2304), hidden});
  for (std::uint64_t number = 0; number < read_layer_count(vision["depth"]); ++number) {
    const std::string block = fmt::format("visual.blocks.{}", number);
    copy_with_bias(builder, block + ".norm1", {hidden});
    copy_with_bias(builder, block + ".norm2", {hidden});
    add_linear(builder, block + ".attn.qkv", 3 * hidden, hidden, Bias::kPresent);
    add_linear(builder, block + ".attn.proj", hidden, hidden, Bias::kPresent);
    add_qwen_tower_mlp(builder, block + ".mlp", hidden, vision["intermediate_size"].dimension(),
                       hidden);
  }
  const auto add_merger = [&](const std::string& module, std::uint64_t norm_width) {
    copy_with_bias(builder, module + ".norm", {norm_width});
    add_qwen_tower_mlp(builder, module, merged, merged, vision["out_hidden_size"].dimension());
  };
  add_merger("visual.merger", hidden);
  for (std::uint64_t tap = 0; tap < taps; ++tap) {
    add_merger(fmt::format("visual.deepstack_merger_list.{}", tap), merged);
  }
}

}  // namespace

void map_qwen_wrapper(SchemaBuilder& builder) {
  map_text_model(builder, "model.language_model.");
  builder.map_prefix("visual.", "model.visual.");
  builder.also_spelled("model.visual.", "visual.");
}

bool check_qwen_tower_start(StartNeeds& needs) {
  if (!need_tower(needs, AbsentTower::kImplied)) return false;
  const Json vision = needs.config.root["vision_config"];
  require_tower_heads(vision["num_attention_heads"].or_else(vision["num_heads"]), 16,
                      vision["hidden_size"].dimension());
  return true;
}

void add_qwen_vision(SchemaBuilder& builder, std::uint64_t default_taps) {
  add_tower(builder, is_wrapped(builder) ? builder.config().root["vision_config"] : Json(),
            /*required=*/true, {"model.visual.", "visual."},
            [&](SchemaBuilder& tower, const Json& vision) {
              add_qwen_tower(tower, vision, default_taps);
            });
}

}  // namespace checkpoint
