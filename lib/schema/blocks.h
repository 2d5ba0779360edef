// The parts that most decoders are made of.
#pragma once

#include <string>

#include "schema/linear.h"

namespace checkpoint {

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

struct Attention {
  Heads heads;
  Bias qkv_bias = Bias::kNone;
  bool qk_norm = false;
  bool gated = false;  // q_proj also makes a gate for each output
};

void add_attention(SchemaBuilder& builder, const std::string& module, const Attention& attention);
void add_gated_mlp(SchemaBuilder& builder, const std::string& module, std::uint64_t width);
// input_layernorm and post_attention_layernorm.
void add_layer_norms(SchemaBuilder& builder, const std::string& layer);
void add_embedding(SchemaBuilder& builder);
void add_output_head(SchemaBuilder& builder);

}  // namespace checkpoint
