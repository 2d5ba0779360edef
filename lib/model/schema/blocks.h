// The parts that most decoders are made of.
#pragma once

#include <string>

#include "model/schema/linear.h"

namespace checkpoint {

inline constexpr std::uint64_t kColours = 3;  // of an image

std::string layer_module(std::uint64_t layer);  // "model.layers.3"

struct Heads {
  std::uint64_t query = 0;
  std::uint64_t key_value = 0;
  std::uint64_t width = 0;
};

// What transformers' config class assumes for keys that are absent; 0 where it derives them.
struct HeadDefaults {
  std::uint64_t key_value = 0;
  std::uint64_t width = 0;
};

Heads read_heads(const Json& text, HeadDefaults defaults);
std::uint64_t read_expert_count(const Json& text);

struct Attention {
  Heads heads;
  Bias qkv_bias = Bias::kNone;
  bool qk_norm = false;
  bool gated = false;  // q_proj also makes a gate for each output
  Bias output_bias = Bias::kNone;
  bool keys_are_values = false;  // there is no v_proj, and the engine wants k_proj twice
};

void add_attention(SchemaBuilder& builder, const std::string& module, const Attention& attention);
// For families whose attention the engine builds without biases.
void refuse_attention_bias(const SchemaBuilder& builder);
// Joins a vision block's q_proj, k_proj and v_proj, with their biases, as qkv.
void add_tower_qkv(SchemaBuilder& builder, const std::string& module, std::uint64_t hidden);
void add_gated_mlp(SchemaBuilder& builder, const std::string& module, std::uint64_t width);
// input_layernorm and post_attention_layernorm.
void add_layer_norms(SchemaBuilder& builder, const std::string& layer);
void add_embedding(SchemaBuilder& builder);
void add_output_head(SchemaBuilder& builder);
void add_output_head(SchemaBuilder& builder, bool tied);
void drop_speculative_head(SchemaBuilder& builder);
// A layer norm, convolution or unquantized linear layer: a weight, and a bias for each of its rows.
void copy_with_bias(SchemaBuilder& builder, const std::string& module, const Shape& shape);
// The tensors that mix a layer's residual streams before its attention and its feed-forward block.
void add_stream_mixers(SchemaBuilder& builder, const std::string& layer, std::uint64_t streams,
                       std::uint64_t hidden);

// Whether the class has its text model inside a wrapper that also takes images.
bool is_wrapped(const SchemaBuilder& builder);
// To be called first. The download has the engine's "model." as `wrapped`, which even a text-only
// class may have kept.
void map_text_model(SchemaBuilder& builder, const std::string& wrapped);

using TowerMaker = std::function<void(SchemaBuilder&, const Json& vision)>;
// Without a `vision` config, source tensors under `prefixes` are dropped. A tower that the engine
// does not build, but that its converter keeps, is optional.
void add_tower(SchemaBuilder& builder, const Json& vision, bool built,
               std::vector<std::string> prefixes, const TowerMaker& add_tensors);

// For each layer, whether the list has `kind` for it. Throws unless it has one entry a layer.
std::vector<bool> read_layer_kinds(const Json& list, std::uint64_t layers, std::string_view kind);
// The number of layers before the first with experts. Refuses a dense layer after that, or no
// experts.
std::uint64_t count_leading_dense(const SchemaBuilder& builder, const std::vector<bool>& routed);

}  // namespace checkpoint
