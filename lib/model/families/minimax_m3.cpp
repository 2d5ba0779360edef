// MiniMax-M3: block-sparse attention with an indexer, routed and shared experts, a vision tower.
#include <fmt/format.h>

#include <algorithm>

#include "model/config.h"
#include "model/families/decoder_reader.h"
#include "model/families/registry.h"
#include "model/schema/banks.h"
#include "model/schema/blocks.h"
#include "model/start/needs.h"

namespace checkpoint::minimax_m3 {
namespace {

// The largest MXFP8 scale byte that is allowed. The engine's kernels multiply the scale into BF16
// weights, and a larger one would overflow.
constexpr std::uint8_t kLargestExponent = 245;

constexpr HeadDefaults kDefaultHeads = {.key_value = 4, .width = 128};
constexpr std::uint64_t kExpertsPerToken = 4;
constexpr double kRopeBase = 5e6;
constexpr Scheme kUndeclared = {.encoding = Encoding::kMxfp8, .scale = "weight_scale_inv"};

void bound_exponents(Scheme& scheme) {
  if (scheme.encoding == Encoding::kMxfp8) scheme.largest_exponent = kLargestExponent;
}

// For each layer, whether it is of this `kind`. transformers' configs list the kinds in `names`.
// The original release has `flags` instead, possibly more than there are layers. With neither,
// every layer gets `fallback`.
std::vector<bool> read_layer_flags(const Json& names, std::string_view kind, const Json& flags,
                                   std::uint64_t layers, bool fallback) {
  if (names) return read_layer_kinds(names, layers, kind);
  std::vector<bool> set;
  for (const Json& flag : flags.elements()) set.push_back(flag.truthy());
  set.resize(layers, set.empty() && fallback);
  return set;
}

std::vector<bool> read_sparse_layers(const ModelConfig& config) {
  const Json& text = config.text;
  const std::uint64_t layers = read_layer_count(text["num_hidden_layers"]);
  const Json sparse = text["sparse_attention_config"];
  // The engine sees use_sparse_attention only if the config is loaded by the release's own config
  // class, which is the case when auto_map names one.
  const bool has_switch = sparse.truthy() && config.root["auto_map"]["AutoConfig"];
  if (has_switch && !sparse["use_sparse_attention"].truthy()) return std::vector<bool>(layers);
  const Json types = has_switch ? Json() : text["layer_types"];
  for (const Json& type : types.elements()) {
    if (type.text() == "indexed_attention")
      type.reject(
          "\"minimax_m3_sparse\", the name from before transformers 5.27 that FreeToken reads");
  }
  return read_layer_flags(types, "minimax_m3_sparse", sparse["sparse_attention_freq"], layers,
                          has_switch);
}

BlockIndexer read_indexer(DecoderReader& reader, const std::string& module, const Heads& heads) {
  const Json& text = reader.text();
  // The release's own key wins over transformers'.
  const auto setting = [&](std::string_view own, std::string_view other) {
    return text["sparse_attention_config"][own].or_else(text[other]);
  };
  const StandardModules& modules = reader.modules();
  const std::uint64_t count = setting("sparse_num_index_heads", "index_n_heads").dimension_or(4);
  const std::uint64_t width = setting("sparse_index_dim", "index_head_dim").dimension_or(128);
  BlockIndexer indexer{.query_heads = count,
                       .head_width = width,
                       .query_key = {module + ".index_qk_proj",
                                     {{module + ".index_q_proj", axis_length(text, {count, width})},
                                      {module + ".index_k_proj", width}},
                                     modules.hidden},
                       .query_norm = modules.norm(module + ".index_q_norm", width),
                       .key_norm = modules.norm(module + ".index_k_norm", width),
                       .score = BlockScore::kBestToken};
  reader.for_inference([&] {
    if (count != heads.key_value || width != heads.width)
      fail_no_forward_pass(text, "index heads that differ from the key heads");
    indexer.block_tokens = setting("sparse_block_size", "index_block_size").dimension_or(128);
    indexer.chosen_blocks = setting("sparse_topk_blocks", "index_topk_blocks").dimension_or(16);
    indexer.recent_blocks = setting("sparse_local_block", "index_local_blocks").dimension_or(1);
  });
  return indexer;
}

MixtureOfExperts read_mixture(DecoderReader& reader, std::uint64_t layer) {
  const Json& text = reader.text();
  const std::string module = layer_module(layer) + ".block_sparse_moe";
  const std::uint64_t count = read_expert_count(text);
  Routing routing = reader.read_biased_routing(
      f32_parameter(module + ".e_score_correction_bias", {count}), {kExpertsPerToken});
  reader.for_inference([&] { routing.weight_scale = factor_or(text["routed_scaling_factor"], 2); });
  MixtureOfExperts mixture =
      reader.mixture(module, count, text["intermediate_size"].dimension(), routing);
  mixture.experts = with_numbered_names(mixture.experts);
  mixture.router_type = DType::kF32;
  mixture.shared = {reader.modules().gated_mlp(
      module + ".shared_experts",
      axis_length(text, {text["shared_intermediate_size"].dimension_or(3072),
                         text["n_shared_experts"].dimension_or(1)}))};
  return mixture;
}

Activation read_activation(const Json& text) {
  return read_offset_swiglu(text["swiglu_alpha"], text["swiglu_limit"]);
}

Architecture read_architecture(const ModelConfig& config) {
  const Json& text = config.text;
  refuse_attention_bias(text);
  DecoderReader reader(config, NormWeights::kMinusOne, {.read_activation = read_activation});
  const AttentionLayout layout{.heads = reader.read_heads(kDefaultHeads), .qk_norm = true};
  Rope rope = reader.read_rope(layout.heads, {.rope_theta = kRopeBase});
  reader.for_inference([&] {
    rope.width = rotated_width(text, text["rotary_dim"].dimension_or(64), layout.heads.width);
  });
  const std::vector<bool> sparse = read_sparse_layers(config);
  const std::uint64_t dense = count_leading_dense(
      text, read_layer_flags(text["mlp_layer_types"], "sparse", text["moe_layer_freq"],
                             reader.layer_count(), /*fallback=*/true));
  std::vector<Layer> layers;
  for (std::uint64_t layer = 0; layer < reader.layer_count(); ++layer) {
    Attention attention = reader.modules().attention(attention_module(layer), layout);
    attention.rope = rope;
    if (sparse[layer])
      attention.indexer = read_indexer(reader, attention_module(layer), layout.heads);
    const FeedForward feed_forward =
        layer < dense
            ? FeedForward(reader.modules().gated_mlp(
                  feed_forward_module(layer), text["dense_intermediate_size"].dimension_or(12288)))
            : FeedForward(read_mixture(reader, layer));
    layers.push_back(reader.pre_norm_layer(layer, attention, feed_forward));
  }
  return reader.finish(std::move(layers));
}

void add_projector(SchemaBuilder& builder, const std::string& name, std::uint64_t in) {
  const std::uint64_t inner = builder.config().root["projector_hidden_size"].dimension_or(6144);
  const std::string module = "vision_tower." + name;
  builder.map_prefix(module, name);
  copy_with_bias(builder, module + ".linear_1", {inner, in});
  copy_with_bias(builder, module + ".linear_2",
                 {builder.config().text["hidden_size"].dimension(), inner});
}

void add_vision(SchemaBuilder& builder, const Json& vision) {
  const auto compression = [&](std::string_view key) {
    return vision[key].or_else(vision["img_token_compression_config"][key]).dimension_or(2);
  };
  const std::uint64_t hidden = vision["hidden_size"].dimension_or(1280);
  const std::uint64_t width = vision["intermediate_size"].dimension_or(5120);
  const std::uint64_t patch = vision["patch_size"].dimension_or(14);
  const std::uint64_t merge = compression("spatial_merge_size");
  const std::string tower = "vision_tower.vision_model";
  builder.overrides() = {.cast_to = DType::kBF16};
  builder.copy(tower + ".embeddings.patch_embedding.weight",
               {hidden, vision["num_channels"].dimension_or(3), compression("temporal_patch_size"),
                patch, patch});
  copy_with_bias(builder, tower + ".pre_layrnorm",
                 {hidden});  // the misspelling is inherited from CLIP
  for (std::uint64_t i = 0; i < read_layer_count(vision["num_hidden_layers"], 32); ++i) {
    const std::string layer = fmt::format("{}.encoder.layers.{}", tower, i);
    copy_with_bias(builder, layer + ".layer_norm1", {hidden});
    copy_with_bias(builder, layer + ".layer_norm2", {hidden});
    add_tower_qkv(builder, layer + ".self_attn", hidden);
    copy_with_bias(builder, layer + ".self_attn.out_proj", {hidden, hidden});
    copy_with_bias(builder, layer + ".mlp.fc1", {width, hidden});
    copy_with_bias(builder, layer + ".mlp.fc2", {hidden, width});
  }
  add_projector(builder, "multi_modal_projector", hidden);
  add_projector(builder, "patch_merge_mlp",
                builder.product({merge, merge, builder.config().text["hidden_size"].dimension()}));
}

void map_names(SchemaBuilder& builder) {
  if (is_wrapped(builder)) {
    builder.map_prefix("model.", "language_model.model.");
    builder.map_prefix("lm_head", "language_model.lm_head");
  } else {
    builder.also_spelled("", "language_model.");
  }
  builder.overrides() = {.undeclared_scheme = kUndeclared, .adjust_scheme = bound_exponents};
}

void describe_tensors(SchemaBuilder& builder) {
  add_tower(builder, builder.config().root["vision_config"], is_wrapped(builder),
            {"vision_tower.", "multi_modal_projector.", "patch_merge_mlp."}, add_vision);
  drop_speculative_head(builder);
}

void check_indexer(const StartNeeds& needs, const Heads& heads) {
  const Json& text = needs.config.text;
  const Json sparse = text["sparse_attention_config"];
  if (needs.loader == ConfigLoader::kOwnCode && sparse.truthy()) {
    require_keys(sparse, {"sparse_num_index_heads", "sparse_index_dim", "sparse_topk_blocks",
                          "sparse_local_block"});
    require_implemented(sparse["sparse_score_type"], {"max"});
  }
  // The release's own key wins over transformers'.
  const auto setting = [&](std::string_view own, std::string_view other) {
    refuse_nulls(sparse, {own});
    return sparse[own].or_else(text[other]);
  };
  const Json count = setting("sparse_num_index_heads", "index_n_heads");
  if (count.dimension_or(4) != heads.key_value)
    refuse_value(count, "as many as num_key_value_heads");
  const Json width = setting("sparse_index_dim", "index_head_dim");
  if (width.dimension_or(128) != heads.width) refuse_value(width, "the same as head_dim");
  const Json block = setting("sparse_block_size", "index_block_size");
  if (block.dimension_or(128) != 128) refuse_value(block, "128");
  const Json chosen = setting("sparse_topk_blocks", "index_topk_blocks");
  if (chosen.dimension_or(16) >= 64) refuse_value(chosen, "1 to 63");
  const Json local = setting("sparse_local_block", "index_local_blocks");
  if (local.integer_or(1) == 0) refuse_value(local, "1 or more");
}

// Settings of which the engine implements only the released value.
void check_fixed_settings(const Json& text) {
  require_implemented(text["scoring_func"], {"sigmoid"});
  require_implemented(text["qk_norm_type"], {"per_head"});
  refuse_nulls(text, {"swiglu_beta", "use_gemma_norm", "n_shared_experts"});
  if (text["swiglu_beta"].number_or(1) != 1) refuse_value(text["swiglu_beta"], "1");
  if (text["attention_output_gate"].truthy()) refuse_value(text["attention_output_gate"], "false");
  for (const Json& flag : {text["use_gemma_norm"], text["use_qk_norm"]}) {
    if (!flag.is_absent() && !flag.truthy()) refuse_value(flag, "true");
  }
  require_implemented(text["hidden_act"], {"swigluoai", "silu"});
}

void check_start(StartNeeds& needs) {
  const Json& text = needs.config.text;
  const Heads heads = read_heads(text, kDefaultHeads);
  require_rope_head(text["head_dim"], heads.width);
  require_grouped_heads(text, heads);
  require_plain_rope(needs, {.usual_base = kRopeBase});
  require_rotated_part(text["rotary_dim"], text["rotary_dim"].number_or(64), heads.width);
  check_fixed_settings(text);
  read_experts_per_token(text["num_experts_per_tok"], kExpertsPerToken, read_expert_count(text));
  if (needs.loader == ConfigLoader::kTransformers) {
    // Its class turns the release's flags into the two lists, whose lengths it then checks.
    const std::uint64_t layers = read_layer_count(text["num_hidden_layers"]);
    const Json sparse = text["sparse_attention_config"]["sparse_attention_freq"];
    if (!text["layer_types"] && !sparse.is_absent()) require_one_per_layer(sparse, layers);
    if (!text["mlp_layer_types"] && text["moe_layer_freq"])
      require_one_per_layer(text["moe_layer_freq"], layers);
  }
  needs.needs_16_bits = std::ranges::count(read_sparse_layers(needs.config), true) > 0;
  if (needs.needs_16_bits) check_indexer(needs, heads);
  if (!need_tower(needs, AbsentTower::kImplied)) return;
  const Json vision = needs.config.root["vision_config"];
  require_implemented(vision["hidden_act"], {"gelu"});
  require_tower_heads(vision["num_attention_heads"], 16, vision["hidden_size"].dimension_or(1280));
}

}  // namespace

Family family() {
  return {
      .name = "minimax_m3",
      .architectures = {"MiniMaxM3SparseForConditionalGeneration", "MiniMaxM3SparseForCausalLM"},
      .map_names = map_names,
      .read_architecture = read_architecture,
      .describe_tensors = describe_tensors,
      .model_types = {"minimax_m3_vl", "minimax_m3_vl_text"},
      .check_start = check_start};
}

}  // namespace checkpoint::minimax_m3
