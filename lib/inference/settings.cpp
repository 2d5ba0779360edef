#include "inference/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "model/families/registry.h"
#include "model/schema/blocks.h"

namespace checkpoint::inference {
namespace {

constexpr double kQwenContext = 32'768;

void read_attention(const Json& text, ModelSettings& model, HeadDefaults defaults,
                    double usual_context, double turned_share = 1) {
  const Heads heads = model.attention.heads = read_heads(text, defaults);
  if (heads.query % heads.key_value != 0) {
    text["num_key_value_heads"].reject("a divisor of num_attention_heads");
  }
  const bool is_share = turned_share > 0 && turned_share <= 1;
  const auto width =
      is_share ? static_cast<std::size_t>(static_cast<double>(heads.width) * turned_share) : 0;
  if (width == 0 || width % 2 != 0) lack(text, "RoPE on no or an odd number of a head's values");
  model.rope = Rope(text, width, usual_context);
}

std::size_t read_window(const Json& text) {
  return text["sliding_window"].is_absent() ? 4096 : text["sliding_window"].dimension_or(0);
}

void set_windows(ModelSettings& model, std::size_t window) {
  for (LayerSettings& layer : model.layers) layer.window = window;
}

void read_qwen_windows(const Json& text, ModelSettings& model) {
  if (!text["use_sliding_window"].truthy()) return;
  const std::vector<std::string> types =
      text["layer_types"] ? text["layer_types"].texts() : std::vector<std::string>();
  for (std::size_t layer = 0; layer < model.layers.size(); ++layer) {
    const bool slides = layer < types.size() ? types[layer] == "sliding_attention"
                                             : layer >= text["max_window_layers"].integer_or(28);
    if (slides) model.layers[layer].window = read_window(text);
  }
}

ExpertSettings read_experts(const Json& text, std::size_t usual_per_token, bool renormalize) {
  const ExpertSettings experts{
      .count = read_expert_count(text),
      .per_token = text["num_experts_per_tok"].dimension_or(usual_per_token),
      .width = text["moe_intermediate_size"].dimension(),
      .renormalize = renormalize};
  if (experts.per_token > experts.count) {
    text["num_experts_per_tok"].reject("at most the number of experts");
  }
  return experts;
}

void read_hybrid(const Json& text, ModelSettings& model, std::size_t usual_key_heads,
                 double usual_turned_share) {
  model.norm_base = 1;
  model.attention = {.qk_norm = true, .gated = true};
  read_attention(text, model, {.key_value = usual_key_heads, .width = 256}, kQwenContext,
                 rope_setting(text, "partial_rotary_factor").number_or(usual_turned_share));
  const std::vector<bool> linear = read_linear_layers(text, model.layers.size());
  for (std::size_t i = 0; i < linear.size(); ++i) model.layers[i].is_delta_net = linear[i];
  model.delta_net = read_delta_net_shape(text);
  if (model.delta_net.value_heads % model.delta_net.key_heads != 0) {
    text["linear_num_key_heads"].reject("a divisor of linear_num_value_heads");
  }
  if (model.delta_net.key_width != model.delta_net.value_width) {
    lack(text, "delta nets whose keys and values differ in width");
  }
  if (model.experts) {
    model.experts->shared_width = text["shared_expert_intermediate_size"].dimension();
  }
}

IndexerSettings read_indexer(const Json& text, const Rope& rope) {
  IndexerSettings indexer{.heads = text["indexer_n_heads"].dimension(),
                          .width = text["indexer_head_dim"].dimension(),
                          .block = text["indexer_compress_ratio"].dimension()};
  indexer.budget = text["indexer_budget"].dimension() / indexer.block;
  if (indexer.budget == 0) text["indexer_budget"].reject("at least indexer_compress_ratio");
  if (text["indexer_kv_heads"].dimension() != 1) text["indexer_kv_heads"].reject("1");
  if (indexer.width < rope.width()) text["indexer_head_dim"].reject("at least RoPE's width");
  return indexer;
}

void read_llama(const Json& text, ModelSettings& model) { read_attention(text, model, {}, 2048); }

void read_mistral(const Json& text, ModelSettings& model) {
  read_attention(text, model, {.key_value = 8}, 131'072);
  set_windows(model, read_window(text));
}

void read_qwen2(const Json& text, ModelSettings& model) {
  model.attention.qkv_bias = Bias::kPresent;
  read_attention(text, model, {.key_value = 32}, kQwenContext);
  read_qwen_windows(text, model);
}

void read_qwen3(const Json& text, ModelSettings& model) {
  model.attention.qk_norm = true;
  read_attention(text, model, {.key_value = 32, .width = 128}, kQwenContext);
  read_qwen_windows(text, model);
}

void read_qwen3_moe(const Json& text, ModelSettings& model) {
  model.attention.qk_norm = true;
  read_attention(text, model, {.key_value = 4}, kQwenContext);
  if (text["use_sliding_window"].truthy()) set_windows(model, read_window(text));
  model.experts = read_experts(text, 8, text["norm_topk_prob"].flag_or(false));
}

void read_qwen3_5(const Json& text, ModelSettings& model) {
  if (text["num_experts"].truthy()) model.experts = read_experts(text, 8, true);
  read_hybrid(text, model, model.experts ? 2 : 4, 0.25);
}

void read_qwen4_exp(const Json& text, ModelSettings& model) {
  model.experts = read_experts(text, 10, text["norm_topk_prob"].flag_or(true));
  read_hybrid(text, model, 2, 1);
  model.streams = {text["hc_count"].dimension_or(4), text["hc_lowrank"].dimension_or(320)};
  if (!std::ranges::all_of(model.layers, &LayerSettings::is_delta_net)) {
    model.indexer = read_indexer(text, model.rope);
  }
  const std::string gate = text["output_gate_type"].text_or("silu");
  if (gate != "sigmoid" && gate != "silu") text["output_gate_type"].reject("sigmoid or silu");
  if (gate == "sigmoid") model.delta_net_gate = kernels::Gate::kSigmoid;
}

NgramSettings read_ngrams(const Json& text, TableSpec table) {
  const Json end = text["eos_token_id"];
  return {.layer = *read_ple_layer(text),
          .table = std::move(table),
          .taps = text["ple_conv_kernel_size"].dimension_or(4),
          .end_of_text = (end.is_array() && end.truthy() ? end.elements().front() : end).integer()};
}

using Reader = void (*)(const Json& text, ModelSettings& model);

Reader reader_for(std::string_view family) {
  static constexpr std::pair<std::string_view, Reader> kReaders[] = {
      {"llama", read_llama},        {"mistral", read_mistral},     {"qwen2", read_qwen2},
      {"qwen3", read_qwen3},        {"qwen3_moe", read_qwen3_moe}, {"qwen3_5", read_qwen3_5},
      {"qwen4_exp", read_qwen4_exp}};
  for (const auto& [name, reader] : kReaders) {
    if (name == family) return reader;
  }
  return nullptr;
}

}  // namespace

bool has_forward_pass(std::string_view family) { return reader_for(family) != nullptr; }

void lack(const Json& config, const std::string& feature) {
  fail(code::kUnsupportedModel, {.message = "there is no forward pass for " + feature,
                                 .files = {config.file()},
                                 .fix = "try the directory in the engine itself"});
}

ModelSettings read_settings(const ModelConfig& config) {
  const Json& text = config.text;
  const std::string_view family = family_of(config).name;
  const Reader read_family = reader_for(family);
  if (read_family == nullptr) lack(text, fmt::format("the {} family", family));
  const std::string activation = text["hidden_act"].text_or("silu");
  if (activation != "silu" && activation != "swish") lack(text, "the activation " + activation);
  // This also holds every size to its limit.
  Schema schema = make_schema(config);

  const double epsilon = text["rms_norm_eps"].number_or(1e-6);
  if (std::isnan(epsilon) || epsilon < 0 || epsilon > 1) text["rms_norm_eps"].reject("from 0 to 1");
  ModelSettings model{.vocabulary = text["vocab_size"].dimension(),
                      .hidden = text["hidden_size"].dimension(),
                      .tied_head = text["tie_word_embeddings"].flag_or(false),
                      .epsilon = static_cast<float>(epsilon),
                      .layers = std::vector<LayerSettings>(text["num_hidden_layers"].dimension())};
  read_family(text, model);
  if (!model.experts) model.dense_width = text["intermediate_size"].dimension();
  if (const TableSpec* table = schema.ple()) model.ngrams = read_ngrams(text, *table);
  return model;
}

}  // namespace checkpoint::inference
