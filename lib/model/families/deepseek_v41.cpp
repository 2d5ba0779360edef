// DeepSeek-V4.1. Some layers reuse the compressed keys or the indexer's choices of earlier layers,
// and some look n-grams up in a large Engram table.
#include <fmt/core.h>

#include <set>

#include "base/limits.h"
#include "model/families/deepseek_blocks.h"
#include "model/families/registry.h"
#include "model/schema/stored_matrix.h"
#include "model/start/needs.h"
#include "model/unsupported.h"

namespace checkpoint::deepseek_v41 {
namespace {

// The sizes of the Flash release, which the engine assumes for absent keys.
DeepSeekShape default_shape() {
  return {.vocabulary = 129280,
          .hidden = 5120,
          .layers = 40,
          .streams = 4,
          .experts = 384,
          .expert_width = 2304,
          .heads = 64,
          .head_width = 512,
          .query_rank = 1280,
          .output_groups = 8,
          .output_rank = 1024,
          .index_heads = 32,
          .index_width = 128};
}

std::set<std::uint64_t> read_layer_set(const Json& text, const std::string& stem) {
  std::set<std::uint64_t> layers;
  for (const Json& layer : text[stem + "_layer_ids"].or_else(text[stem + "_layers"]).elements())
    layers.insert(layer.integer());
  return layers;
}

// The engine names these tensors wo_a and wo_a_scale, without the usual ".weight". They may be FP8
// even if the config does not say so; the engine then dequantizes them as it loads.
void add_grouped_output(SchemaBuilder& builder, const std::string& name, const Shape& shape) {
  const std::string source = builder.source_name(name);
  const Scheme declared = builder.scheme_of({source});
  const bool fp8 = declared.encoding == Encoding::kFp8Block;
  const std::vector<Json> edges = builder.config().quantization["weight_block_size"].elements();
  const Scheme blocks{.encoding = Encoding::kFp8Block,
                      .scale = "scale",
                      .block = edges.empty() ? kMxGroup : edges.front().dimension(),
                      .power_of_two_scales = true};
  const Input plain = StoredMatrix(builder, source, {}, shape[0], shape[1]).codes();
  if (!fp8 && (shape[0] % blocks.block != 0 || shape[1] % blocks.block != 0)) {
    builder.copy_from(name, plain);
    return;
  }
  const StoredMatrix matrix(builder, source, blocks, shape[0], shape[1]);
  TensorSpec& codes = builder.copy_from(name, fp8 ? matrix.codes() : plain);
  if (!fp8) {
    codes.types = {DType::kBF16, DType::kF16, DType::kF32, DType::kE4M3};
    // This recipe copies only the codes. It lists the scale as an input too, so that a download
    // that has FP8 codes without their scale is refused.
    codes.recipes.push_back({Run{{Piece{element_count(shape), {matrix.codes(), matrix.scale()}}}}});
  }
  builder.copy_from(name + "_scale", matrix.scale()).optional = !fp8;
}

void add_key_source(SchemaBuilder& builder, const std::string& attention,
                    const DeepSeekShape& shape, std::uint64_t ratio) {
  const std::string compressor = attention + ".compressor";
  const Shape matrix = {shape.head_width, shape.hidden};
  if (ratio == 1) {
    builder.copy(compressor + ".wkv.weight", matrix);
  } else {
    for (const std::string& bare : {compressor + ".wkv", compressor + ".wgate"}) {
      builder.copy_from(bare, {builder.source_name(bare) + ".weight", kFloats, matrix});
    }
  }
  builder.copy(compressor + ".norm.weight", {shape.head_width});
  builder.copy(attention + ".indexer.wk.weight", {shape.index_width, shape.head_width});
  builder.copy(attention + ".indexer.k_norm.weight", {shape.index_width});
}

void add_engram(SchemaBuilder& builder, std::uint64_t layer, const Json& rows,
                const DeepSeekShape& shape) {
  const Json& text = builder.config().text;
  const std::string module = layer_module(layer) + ".engram";
  const std::uint64_t width = text["engram_head_dim"].dimension();
  const std::uint64_t lengths = text["engram_max_ngram_size"].dimension_or(4) - 1;
  if (width % kMxGroup != 0) text["engram_head_dim"].reject("a multiple of 32");
  if (lengths == 0) text["engram_max_ngram_size"].reject("at least 2");
  limit::enforce(rows.integer(), limit::kBytes / width, rows.path(), rows.file());
  add_linear(builder, module + ".wkv", builder.product({shape.streams + 1, shape.hidden}),
             builder.product({lengths, text["engram_n_heads"].dimension(), width}));
  builder.copy(module + ".q_weight", {shape.streams, shape.hidden});
  builder.copy(module + ".k_weight", {shape.streams, shape.hidden});
  const std::string table = builder.source_name(module + ".embed");
  builder.add_side_table(
      {fmt::format("Engram table of layer {}", layer),
       {{table + ".weight", {DType::kE4M3}, {rows.integer(), width}},
        {table + ".scale", {DType::kE8M0, DType::kU8}, {rows.integer(), width / kMxGroup}}}});
}

void add_engrams(SchemaBuilder& builder, const DeepSeekShape& shape) {
  const Json& text = builder.config().text;
  const std::vector<Json> layers = text["engram_layer_ids"].elements();
  const std::vector<Json> rows = text["engram_num_embeddings"].elements();
  if (rows.size() != layers.size())
    text["engram_num_embeddings"].reject("as long as engram_layer_ids");
  std::set<std::uint64_t> seen;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const std::uint64_t layer = layers[i].integer();
    if (!seen.insert(layer).second) layers[i].reject("a layer that is not listed before");
    if (layer < shape.layers) add_engram(builder, layer, rows[i], shape);
  }
}

void add_vision(SchemaBuilder& builder, const Json& vision, const DeepSeekShape& shape) {
  add_deepseek_tower(
      builder,
      {read_layer_count(vision["num_hidden_layers"], 32), vision["hidden_size"].dimension_or(1024),
       vision["intermediate_size"].dimension_or(2816), vision["patch_size"].dimension_or(14),
       vision["downsample_ratio"].dimension_or(3)},
      shape.hidden);
  const Run biases{{copy_of({"layers.{}.ffn.gate.bias_vl", kFloats, {shape.experts}})},
                   shape.layers};
  builder.add({"visual.routing_bias", kFloats, {shape.layers, shape.experts}, {{biases}}});
}

void add_model(SchemaBuilder& builder) {
  const Json& text = builder.config().text;
  const DeepSeekShape shape = read_deepseek_shape(builder, text, default_shape());
  const std::set<std::uint64_t> key_sources = read_layer_set(text, "kv_source");
  const std::set<std::uint64_t> index_sources = read_layer_set(text, "index_source");
  begin_deepseek(builder, shape);
  for (std::uint64_t number = 0; number < shape.layers; ++number) {
    const std::string layer = layer_module(number);
    add_deepseek_layer(builder, layer, shape);
    add_grouped_output(builder, layer + ".attn.wo_a", shape.grouped_output());
    builder.copy(layer + ".ffn.gate.bias", {shape.experts});
    const std::uint64_t ratio = shape.ratios[number];
    if (ratio == 0) continue;
    if (key_sources.contains(number)) add_key_source(builder, layer + ".attn", shape, ratio);
    if (key_sources.contains(number) || index_sources.contains(number))
      add_index_queries(builder, layer + ".attn.indexer", shape);
  }
  add_engrams(builder, shape);
  builder.copy("head.weight", {shape.vocabulary, shape.hidden});
  add_tower(builder, builder.config().root["vision_config"], /*required=*/true,
            deepseek_tower_prefixes(),
            [&](SchemaBuilder& tower, const Json& vision) { add_vision(tower, vision, shape); });
}

// A layer that compresses reads the keys of the nearest source at or before it.
void check_key_sources(const Json& text) {
  const std::set<std::uint64_t> sources = read_layer_set(text, "kv_source");
  const std::vector<Json> ratios = text["compress_ratios"].elements();
  const std::uint64_t layers =
      read_layer_count(text["n_layers"].or_else(text["num_hidden_layers"]), default_shape().layers);
  const std::uint64_t window =
      text["window_size"].or_else(text["sliding_window"]).dimension_or(128);
  std::uint64_t source_ratio = 0;
  for (std::uint64_t layer = 0; layer < layers; ++layer) {
    const std::uint64_t ratio = ratios[layer].integer();
    if (sources.contains(layer)) source_ratio = ratio;
    if (ratio == 0) continue;
    if (ratio != source_ratio)
      ratios[layer].reject("0, or the ratio of the last layer in kv_source_layer_ids up to it");
    if (window % ratio != 0)
      ratios[layer].reject(fmt::format("a divisor of the window, {}", window));
  }
}

void check_tower(StartNeeds& needs) {
  const Json& root = needs.config.root;
  const Json vision = root["vision_config"];
  if (!vision) return;
  require_positive(vision, {"num_hidden_layers", "hidden_size", "num_attention_heads",
                            "intermediate_size", "patch_size", "downsample_ratio", "rope_theta"});
  require_tower_heads(vision["num_attention_heads"], 16, vision["hidden_size"].dimension_or(1024));
  // The tower has defaults for these keys, but the code that prepares images does not.
  for (const Json& key : {root["image_token_id"], vision["min_pixels"], vision["max_image_tokens"],
                          vision["max_wh_ratio"]}) {
    if (!key.is_absent()) continue;
    needs.flags.push_back(
        {{"--text-model-only"}, key.path() + " is missing, and it needs that to prepare images"});
    return;
  }
  if (vision["min_pixels"].number() < 0) vision["min_pixels"].reject("at least 0");
  if (vision["max_image_tokens"].integer() < 4) vision["max_image_tokens"].reject("at least 4");
  if (vision["max_wh_ratio"]) read_positive(vision["max_wh_ratio"]);
}

void check_start(StartNeeds& needs) {
  const Json& text = needs.config.text;
  check_deepseek_start(needs, text, "encoding/encoding.py");
  refuse_nulls(text, {"kv_source_layer_ids", "index_source_layer_ids", "engram_layer_ids",
                      "engram_num_embeddings", "engram_max_ngram_size", "n_shared_experts"});
  if (text["n_shared_experts"].integer_or(1) != 1) refuse_value(text["n_shared_experts"], "1");
  read_experts_per_token(text["n_activated_experts"].or_else(text["num_experts_per_tok"]), 6,
                         text["n_routed_experts"].dimension_or(default_shape().experts));
  check_key_sources(text);
  if (text["engram_layer_ids"].truthy()) {
    require_keys(text, {"engram_vocab_size", "engram_compressed_vocab_size"});
    require_positive(text, {"engram_vocab_size", "engram_compressed_vocab_size"});
  }
  check_tower(needs);
}

}  // namespace

Family family() {
  return {.name = "deepseek_v41",
          .architectures = {"DeepseekV41ForCausalLM"},
          .describe_tensors = add_model,
          .model_types = {"deepseek_v41"},
          .takes_plain_json = true,
          .check_start = check_start,
          .dialects = {dialect::kUnquantized, dialect::kFp8}};
}

}  // namespace checkpoint::deepseek_v41
