#include "model/families/deepseek_blocks.h"

#include <fmt/format.h>

#include "model/schema/architecture_tensors.h"
#include "model/schema/banks.h"

namespace checkpoint {
namespace {

// DeepSeek's downloads may name an FP8 module's scales "scale", even where the dialect would call
// them "weight_scale_inv".
void allow_short_scale_name(Scheme& scheme) {
  if (scheme.encoding == Encoding::kFp8Block && scheme.scale != "scale")
    scheme.other_scale_name = "scale";
}

DeepSeekShape read_shape(const Json& settings, const DeepSeekShape& defaults) {
  const auto either = [&](std::string_view own, std::string_view other) {
    return settings[own].or_else(settings[other]);
  };
  DeepSeekShape shape{
      .vocabulary = settings["vocab_size"].dimension_or(defaults.vocabulary),
      .hidden = either("dim", "hidden_size").dimension_or(defaults.hidden),
      .layers = read_layer_count(either("n_layers", "num_hidden_layers"), defaults.layers),
      .experts = settings["n_routed_experts"].dimension_or(defaults.experts),
      .expert_width =
          either("moe_inter_dim", "moe_intermediate_size").dimension_or(defaults.expert_width),
      .heads = either("n_heads", "num_attention_heads").dimension_or(defaults.heads),
      .head_width = settings["head_dim"].dimension_or(defaults.head_width),
      .query_rank = settings["q_lora_rank"].dimension_or(defaults.query_rank),
      .output_groups = settings["o_groups"].dimension_or(defaults.output_groups),
      .output_rank = settings["o_lora_rank"].dimension_or(defaults.output_rank),
      .index_heads = settings["index_n_heads"].dimension_or(defaults.index_heads),
      .index_width = settings["index_head_dim"].dimension_or(defaults.index_width)};
  const Json ratios = settings["compress_ratios"];
  if (!ratios) shape.ratios = defaults.ratios;
  for (const Json& ratio : ratios.elements())
    shape.ratios.push_back(ratio.integer() == 0 ? 0 : ratio.dimension());
  if (shape.ratios.size() < shape.layers)
    ratios.reject(fmt::format("one for each of the {} layers", shape.layers));
  if (axis_length(settings, {shape.heads, shape.head_width}) % shape.output_groups != 0) {
    settings["o_groups"].reject("a divisor of the attention's width");
  }
  return shape;
}

// The engine takes any other name for the square root of softplus.
Scoring scoring_named(const std::string& name) {
  if (name == "softmax") return Scoring::kSoftmax;
  return name == "sigmoid" ? Scoring::kSigmoid : Scoring::kRootOfSoftplus;
}

}  // namespace

DeepSeekReader::DeepSeekReader(Json settings, const DeepSeekShape& defaults)
    : settings_(std::move(settings)),
      shape_(read_shape(settings_, defaults)),
      modules_(read_modules(defaults.norm_epsilon)),
      streams_(*this, settings_, modules_) {}

Json DeepSeekReader::either(std::string_view own, std::string_view other) const {
  return settings_[own].or_else(settings_[other]);
}

StandardModules DeepSeekReader::read_modules(double default_epsilon) {
  StandardModules modules{.hidden = shape_.hidden};
  for_inference([&] {
    modules.norm_epsilon = read_epsilon(either("norm_eps", "rms_norm_eps"), default_epsilon);
    modules.activation.limit = read_activation_limit(settings_["swiglu_limit"], 10);
  });
  return modules;
}

// A layer that sees past its window has a base of its own, and YaRN without its amplitude.
Rope DeepSeekReader::read_rope(bool compresses) const {
  const std::uint64_t width = either("rope_head_dim", "qk_rope_head_dim").dimension_or(64);
  Rope rope{.width = rotated_width(settings_, width, shape_.head_width),
            .base = compresses ? positive_or(settings_["compress_rope_theta"], 160'000)
                               : positive_or(settings_["rope_theta"], 10'000),
            .pairs_neighbours = true,
            .is_at_end = true};
  const auto yarn = [&](std::string_view nested, std::string_view flat) {
    return rope_object(settings_)[nested].or_else(settings_[flat]);
  };
  const std::uint64_t trained =
      yarn("original_max_position_embeddings", "original_seq_len").integer_or(65'536);
  if (compresses && trained > 0) {
    rope.scaling = YarnScaling{.few_rotations = positive_or(yarn("beta_slow", "beta_slow"), 1),
                               .many_rotations = positive_or(yarn("beta_fast", "beta_fast"), 32),
                               .factor = positive_or(yarn("factor", "rope_factor"), 16),
                               .trained_context = static_cast<double>(trained)};
  }
  return rope;
}

CompressedAttention DeepSeekReader::attention(std::uint64_t layer) {
  const std::string module = layer_module(layer) + ".attn";
  const std::uint64_t values = shape_.heads * shape_.head_width;
  const std::uint64_t ranks = axis_length(settings_, {shape_.output_groups, shape_.output_rank});
  CompressedAttention attention{
      .heads = {shape_.heads, 1, shape_.head_width},
      .query_down = make_linear(module + ".wq_a", shape_.query_rank, shape_.hidden),
      .query_norm = modules_.norm(module + ".q_norm", shape_.query_rank),
      .query_up = make_linear(module + ".wq_b", values, shape_.query_rank),
      .key = make_linear(module + ".wkv", shape_.head_width, shape_.hidden),
      .key_norm = modules_.norm(module + ".kv_norm", shape_.head_width),
      .sinks = {module + ".attn_sink", {shape_.heads}},
      .output_groups = shape_.output_groups,
      .grouped_output = bare_linear(module + ".wo_a", ranks, values / shape_.output_groups),
      .output = make_linear(module + ".wo_b", shape_.hidden, ranks),
      .sees_summaries = shape_.ratios[layer] != 0};
  for_inference([&] {
    attention.window = either("window_size", "sliding_window").dimension_or(128);
    attention.rope = read_rope(attention.sees_summaries);
  });
  return attention;
}

IndexQueries DeepSeekReader::index_queries(const std::string& indexer, const Rope& rope) {
  const std::uint64_t values = axis_length(settings_, {shape_.index_heads, shape_.index_width});
  IndexQueries queries{
      .heads = shape_.index_heads,
      .width = shape_.index_width,
      .queries = make_linear(indexer + ".wq_b", values, shape_.query_rank),
      .weights = make_linear(indexer + ".weights_proj", shape_.index_heads, shape_.hidden),
      .rope = rope};
  for_inference([&] {
    rotated_width(settings_, rope.width, shape_.index_width);
    queries.budget = settings_["index_topk"].dimension_or(512);
  });
  return queries;
}

MixtureOfExperts DeepSeekReader::mixture(std::uint64_t layer) {
  const std::string module = layer_module(layer) + ".ffn";
  const std::string shared = module + ".shared_experts";
  const std::uint64_t hidden = shape_.hidden;
  const std::uint64_t width = shape_.expert_width;
  Routing routing;
  for_inference([&] {
    routing.experts_per_token = read_experts_per_token(
        either("n_activated_experts", "num_experts_per_tok"), 6, shape_.experts);
    routing.scoring = scoring_named(either("score_func", "scoring_func").text_or(""));
    routing.weight_scale = factor_or(either("route_scale", "routed_scaling_factor"), 1.5);
  });
  return {.router = make_linear(module + ".gate", shape_.experts, hidden),
          .routing = routing,
          .experts = with_numbered_names({.module = module + ".experts",
                                          .count = shape_.experts,
                                          .hidden = hidden,
                                          .width = width,
                                          .activation = modules_.activation}),
          .shared = SharedExpert{{.gate_up = make_linear(shared + ".w1", width, hidden),
                                  .down = make_linear(shared + ".w2", hidden, width),
                                  .up = make_linear(shared + ".w3", width, hidden),
                                  .activation = modules_.activation}}};
}

Layer DeepSeekReader::layer(std::uint64_t number, CompressedAttention attention,
                            MixtureOfExperts mixture, StreamInput input) const {
  const auto connection = [&](const std::string& block) {
    const std::string layer = layer_module(number);
    return StreamConnection{streams_.of_block(layer + ".hc_" + block), input,
                            modules_.norm(layer + "." + block + "_norm", shape_.hidden)};
  };
  return {.mixer_connection = connection("attn"),
          .mixer = std::move(attention),
          .feed_forward_connection = connection("ffn"),
          .feed_forward = std::move(mixture)};
}

Architecture DeepSeekReader::finish(std::vector<Layer> layers, StreamConnection head_connection,
                                    const std::string& head) const {
  head_connection.input_norm = modules_.final_norm();
  return {.vocabulary = shape_.vocabulary,
          .hidden = shape_.hidden,
          .streams = streams_.streams(),
          .embedding = make_linear("model.embed", shape_.vocabulary, shape_.hidden),
          .layers = std::move(layers),
          .head_connection = std::move(head_connection),
          .head = {make_linear(head, shape_.vocabulary, shape_.hidden)},
          .inference_fault = inference_fault()};
}

void map_deepseek_names(SchemaBuilder& builder) {
  builder.map_prefix("model.", "");
  builder.map_prefix("visual.", "");
  builder.overrides().adjust_scheme = allow_short_scale_name;
}

void begin_deepseek(SchemaBuilder& builder, const Architecture& architecture) {
  add_copied_linear(builder, architecture.embedding);
  add_tensors(builder, std::get<StreamConnection>(architecture.head_connection).input_norm);
  drop_speculative_head(builder);
  builder.drop_suffixed("router bias that FreeToken does not read",
                        {".gate.bias", ".gate.bias_vl"});
}

void add_deepseek_layer(SchemaBuilder& builder, const Layer& layer) {
  const auto& first = std::get<StreamConnection>(layer.mixer_connection);
  const auto& second = std::get<StreamConnection>(layer.feed_forward_connection);
  const auto& mixture = std::get<MixtureOfExperts>(layer.feed_forward);
  const GatedMlp& shared = mixture.shared.value().mlp;
  add_tensors(builder, first.weights.value());
  add_tensors(builder, second.weights.value());
  add_tensors(builder, first.input_norm);
  add_tensors(builder, std::get<CompressedAttention>(layer.mixer));
  add_tensors(builder, second.input_norm);
  add_copied_linear(builder, mixture.router);
  add_linear(builder, shared.gate_up);
  add_linear(builder, shared.down);
  add_linear(builder, shared.up.value());
  add_expert_banks(builder, mixture.experts);
}

void add_index_queries(SchemaBuilder& builder, const IndexQueries& indexer) {
  add_linear(builder, indexer.queries);
  add_copied_linear(builder, indexer.weights);
}

void check_deepseek_start(StartNeeds& needs, const Json& settings, std::string script) {
  // An absent size has a default, but the engine would compute with a null.
  require_positive(settings, {"vocab_size",
                              "dim",
                              "hidden_size",
                              "n_layers",
                              "num_hidden_layers",
                              "hc_mult",
                              "n_routed_experts",
                              "moe_inter_dim",
                              "moe_intermediate_size",
                              "n_heads",
                              "num_attention_heads",
                              "head_dim",
                              "q_lora_rank",
                              "o_groups",
                              "o_lora_rank",
                              "index_n_heads",
                              "index_head_dim",
                              "index_topk",
                              "n_activated_experts",
                              "num_experts_per_tok",
                              "rope_head_dim",
                              "qk_rope_head_dim",
                              "window_size",
                              "sliding_window"});
  needs.files.push_back(
      {{std::move(script), "encoding/encoding_dsv4.py", "encoding/encoding.py",
        "chat_template.jinja"},
       "FreeToken builds chat prompts with it. It starts without, but then fails every chat "
       "request unless the tokenizer has a chat template."});
}

std::vector<std::string> deepseek_tower_prefixes() { return {"vision.", "aligner.", "image_"}; }

void add_deepseek_tower(SchemaBuilder& builder, const DeepSeekTower& tower,
                        std::uint64_t text_hidden) {
  const std::uint64_t hidden = tower.hidden;
  copy_with_bias(builder, "visual.vision.patch_embed.proj",
                 {hidden, builder.product({kColours, tower.patch, tower.patch})});
  for (std::uint64_t i = 0; i < tower.layers; ++i) {
    const std::string block = fmt::format("visual.vision.blocks.{}", i);
    builder.copy(block + ".norm1.weight", {hidden});
    builder.copy(block + ".norm2.weight", {hidden});
    copy_with_bias(builder, block + ".attn.wqkv", {3 * hidden, hidden});
    copy_with_bias(builder, block + ".attn.wo", {hidden, hidden});
    builder.copy(block + ".mlp.w1.weight", {2 * tower.width, hidden});
    builder.copy(block + ".mlp.w2.weight", {hidden, tower.width});
  }
  builder.copy("visual.vision.norm.weight", {hidden});
  copy_with_bias(builder, "visual.aligner.w1",
                 {text_hidden, builder.product({hidden, tower.downsampling, tower.downsampling})});
  copy_with_bias(builder, "visual.aligner.w2", {text_hidden, text_hidden});
  for (const char* marker : {"visual.image_start", "visual.image_end", "visual.image_newline"})
    builder.copy(marker, {text_hidden});
}

}  // namespace checkpoint
