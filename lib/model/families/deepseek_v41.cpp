// DeepSeek-V4.1. Some layers reuse the compressed keys or the indexer's choices of earlier layers,
// and some look n-grams up in a large Engram table.
#include <fmt/format.h>

#include <set>

#include "base/limits.h"
#include "model/config.h"
#include "model/families/deepseek_blocks.h"
#include "model/families/registry.h"
#include "model/schema/architecture_tensors.h"
#include "model/schema/stored_matrix.h"
#include "model/start/needs.h"

namespace checkpoint::deepseek_v41 {
namespace {

// The sizes of the Flash release, which the engine assumes for absent keys.
DeepSeekShape default_shape() {
  return {.vocabulary = 129280,
          .hidden = 5120,
          .layers = 40,
          .experts = 384,
          .expert_width = 2304,
          .heads = 64,
          .head_width = 512,
          .query_rank = 1280,
          .output_groups = 8,
          .output_rank = 1024,
          .index_heads = 32,
          .index_width = 128,
          .norm_epsilon = 1e-20};
}

std::set<std::uint64_t> read_layer_set(const Json& text, const std::string& stem) {
  std::set<std::uint64_t> layers;
  for (const Json& layer : text[stem + "_layer_ids"].or_else(text[stem + "_layers"]).elements())
    layers.insert(layer.integer());
  return layers;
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

void read_key_source(const DeepSeekReader& reader, const std::string& module, std::uint64_t ratio,
                     CompressedAttention& attention) {
  const DeepSeekShape& shape = reader.shape();
  const StandardModules& modules = reader.modules();
  const std::string stem = module + ".compressor";
  Compressor compressor{.width = shape.head_width,
                        .values = make_linear(stem + ".wkv", shape.head_width, shape.hidden),
                        .pooling = {.tokens = ratio},
                        .norm = modules.norm(stem + ".norm", shape.head_width)};
  if (ratio > 1) {
    compressor.values.is_bare = true;
    compressor.pooling.gates = bare_linear(stem + ".wgate", shape.head_width, shape.hidden);
  }
  attention.compressor = std::move(compressor);
  attention.index_keys =
      SummaryKeys{make_linear(module + ".indexer.wk", shape.index_width, shape.head_width),
                  modules.norm(module + ".indexer.k_norm", shape.index_width)};
}

CompressedAttention read_attention(DeepSeekReader& reader, const Json& text, std::uint64_t layer) {
  CompressedAttention attention = reader.attention(layer);
  if (!attention.sees_summaries) return attention;
  const std::string module = layer_module(layer) + ".attn";
  if (read_layer_set(text, "kv_source").contains(layer))
    read_key_source(reader, module, reader.shape().ratios[layer], attention);
  if (attention.compressor || read_layer_set(text, "index_source").contains(layer))
    attention.indexer = reader.index_queries(module + ".indexer", attention.rope);
  reader.for_inference([&] {
    const Json source = reader.either("candidate_source_layer", "candidate_source_layer_id");
    if (source.number_or(-1) != static_cast<double>(layer)) return;
    attention.candidates = {text["candidate_block_size"].dimension(),
                            text["candidate_topk_blocks"].dimension()};
  });
  return attention;
}

MixtureOfExperts read_mixture(DeepSeekReader& reader, const Json& text, std::uint64_t layer) {
  MixtureOfExperts mixture = reader.mixture(layer);
  Routing& routing = mixture.routing;
  routing.bias = {mixture.router.module + ".bias", {mixture.experts.count}};
  reader.for_inference([&] {
    routing.renormalize = text["norm_topk_prob"].flag_or(true) && routing.experts_per_token > 1;
  });
  return mixture;
}

// `place` is that of the layer in engram_layer_ids.
Engram read_engram(DeepSeekReader& reader, const Json& text, std::uint64_t layer, const Json& rows,
                   std::uint64_t place) {
  const std::uint64_t hidden = reader.shape().hidden;
  const std::uint64_t streams = reader.streams().streams();
  const float epsilon = reader.modules().norm_epsilon;
  const std::string module = layer_module(layer) + ".engram";
  const std::uint64_t width = text["engram_head_dim"].dimension();
  const std::uint64_t lengths = text["engram_max_ngram_size"].dimension_or(4) - 1;
  if (width % kMxGroup != 0) text["engram_head_dim"].reject("a multiple of 32");
  if (lengths == 0) text["engram_max_ngram_size"].reject("at least 2");
  limit::enforce(rows.integer(), limit::kBytes / width, rows.path(), rows.file());
  const std::uint64_t heads = text["engram_n_heads"].dimension();
  Engram engram{.module = module + ".embed",
                .rows = rows.integer(),
                .width = width,
                .ngram_size = lengths + 1,
                .heads = heads,
                .seed = 10'007 * layer,
                .earlier_heads = place * lengths * heads,
                .keys_value = make_linear(module + ".wkv", axis_length(text, {streams + 1, hidden}),
                                          axis_length(text, {lengths, heads, width})),
                .query_norm = {{module + ".q_weight", {streams, hidden}}, epsilon},
                .key_norm = {{module + ".k_weight", {streams, hidden}}, epsilon}};
  reader.for_inference([&] {
    engram.least_head_size = text["engram_vocab_size"].integer();
    if (engram.least_head_size > engram.rows / (lengths * heads))
      text["engram_vocab_size"].reject("small enough for all heads to fit the table");
    engram.folded_vocabulary = text["engram_compressed_vocab_size"].dimension();
    const Json padding = reader.either("engram_pad_id", "engram_pad_token_id");
    engram.padding_token = padding.integer_or(2);
    if (engram.padding_token >= reader.shape().vocabulary) padding.reject("the id of a token");
  });
  return engram;
}

void read_engrams(DeepSeekReader& reader, const Json& text, std::vector<Layer>& layers) {
  const std::vector<Json> listed = text["engram_layer_ids"].elements();
  const std::vector<Json> rows = text["engram_num_embeddings"].elements();
  if (rows.size() != listed.size())
    text["engram_num_embeddings"].reject("as long as engram_layer_ids");
  std::set<std::uint64_t> seen;
  for (std::size_t i = 0; i < listed.size(); ++i) {
    const std::uint64_t layer = listed[i].integer();
    if (!seen.insert(layer).second) listed[i].reject("a layer that is not listed before");
    if (layer < layers.size()) layers[layer].engram = read_engram(reader, text, layer, rows[i], i);
  }
}

Architecture read_architecture(const ModelConfig& config) {
  const Json& text = config.text;
  DeepSeekReader reader(text, default_shape());
  reader.for_inference([&] { check_key_sources(text); });
  std::vector<Layer> layers;
  for (std::uint64_t number = 0; number < reader.shape().layers; ++number) {
    layers.push_back(reader.layer(number, read_attention(reader, text, number),
                                  read_mixture(reader, text, number), StreamInput::kEarlierShares));
  }
  read_engrams(reader, text, layers);
  return reader.finish(std::move(layers), {.input = StreamInput::kEarlierShares}, "head");
}

// The engine names these tensors wo_a and wo_a_scale, without the usual ".weight". They may be FP8
// even if the config does not say so; the engine then dequantizes them as it loads.
void add_grouped_output(SchemaBuilder& builder, const Linear& output) {
  const std::string& name = output.module;
  const Shape shape = {output.rows(), output.columns};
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
    builder.copy_from(name, plain).form = {name, shape[0], shape[1]};
    return;
  }
  const StoredMatrix matrix(builder, source, blocks, shape[0], shape[1]);
  TensorSpec& codes = builder.copy_from(name, fp8 ? matrix.codes() : plain);
  codes.form = matrix.joined_form(name, shape[0]);
  codes.form->block_scales = name + "_scale";
  if (!fp8) {
    codes.types = {DType::kBF16, DType::kF16, DType::kF32, DType::kE4M3};
    // This recipe copies only the codes. It lists the scale as an input too, so that a download
    // that has FP8 codes without their scale is refused.
    codes.recipes.push_back(
        {RepeatedPieces{{Piece{element_count(shape), {matrix.codes(), matrix.scale()}}}}});
  }
  builder.copy_from(name + "_scale", matrix.scale()).optional = !fp8;
}

void add_key_source(SchemaBuilder& builder, const Compressor& compressor, const SummaryKeys& keys) {
  // The download's names end in ".weight" even where the engine's do not.
  const auto add_matrix = [&](const Linear& linear) {
    const Shape shape = {linear.rows(), linear.columns};
    builder
        .copy_from(linear.weight_name(),
                   {builder.source_name(linear.module) + ".weight", kFloats, shape})
        .form = {linear.module, shape[0], shape[1]};
  };
  add_matrix(compressor.values);
  if (compressor.pooling.gates) add_matrix(*compressor.pooling.gates);
  add_tensors(builder, compressor.norm);
  add_copied_linear(builder, keys.projection);
  add_tensors(builder, keys.norm);
}

// Also fills in the table's name in the download.
void add_engram(SchemaBuilder& builder, std::uint64_t layer, Engram& engram) {
  add_linear(builder, engram.keys_value);
  add_tensors(builder, engram.query_norm);
  add_tensors(builder, engram.key_norm);
  engram.module = builder.source_name(engram.module);
  builder.add_side_table({fmt::format("Engram table of layer {}", layer),
                          {{engram.module + ".weight", {DType::kE4M3}, {engram.rows, engram.width}},
                           {engram.module + ".scale",
                            {DType::kE8M0, DType::kU8},
                            {engram.rows, engram.width / kMxGroup}}}});
}

void add_vision(SchemaBuilder& builder, const Json& vision, const Architecture& architecture) {
  add_deepseek_tower(
      builder,
      {read_layer_count(vision["num_hidden_layers"], 32), vision["hidden_size"].dimension_or(1024),
       vision["intermediate_size"].dimension_or(2816), vision["patch_size"].dimension_or(14),
       vision["downsample_ratio"].dimension_or(3)},
      architecture.hidden);
  const std::uint64_t layers = architecture.layers.size();
  const std::uint64_t experts = architecture.routed_expert_count() / layers;
  const RepeatedPieces biases{{copy_of({"layers.{}.ffn.gate.bias_vl", kFloats, {experts}})},
                              layers};
  builder.add({"visual.routing_bias", kFloats, {layers, experts}, {{biases}}});
}

void add_model(SchemaBuilder& builder, Architecture& architecture) {
  begin_deepseek(builder, architecture);
  for (const Layer& layer : architecture.layers) {
    const auto& attention = std::get<CompressedAttention>(layer.mixer);
    add_deepseek_layer(builder, layer);
    add_grouped_output(builder, attention.grouped_output);
    add_tensors(builder, std::get<MixtureOfExperts>(layer.feed_forward).routing.bias.value());
    if (attention.compressor)
      add_key_source(builder, *attention.compressor, std::get<SummaryKeys>(attention.index_keys));
    if (attention.indexer) add_index_queries(builder, *attention.indexer);
  }
  for (const Json& listed : builder.config().text["engram_layer_ids"].elements()) {
    if (const std::uint64_t layer = listed.integer(); layer < architecture.layers.size())
      add_engram(builder, layer, architecture.layers[layer].engram.value());
  }
  add_copied_linear(builder, architecture.head.linear);
  add_tower(
      builder, builder.config().root["vision_config"], /*required=*/true, deepseek_tower_prefixes(),
      [&](SchemaBuilder& tower, const Json& vision) { add_vision(tower, vision, architecture); });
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
          .map_names = map_deepseek_names,
          .read_architecture = read_architecture,
          .add_decoder = add_model,
          .model_types = {"deepseek_v41"},
          .takes_plain_json = true,
          .check_start = check_start,
          .dialects = {dialect::kUnquantized, dialect::kFp8}};
}

}  // namespace checkpoint::deepseek_v41
