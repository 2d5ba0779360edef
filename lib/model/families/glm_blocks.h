// What the GLM families share: latent attention with an indexer, and their feed-forward blocks.
#pragma once

#include "model/schema/blocks.h"

namespace checkpoint {

struct LatentShape {
  std::uint64_t query_rank = 0;
  std::uint64_t key_value_rank = 0;
  std::uint64_t plain_width = 0;  // the values of a query or key head that RoPE does not rotate
  std::uint64_t rotary_width = 0;
  std::uint64_t value_width = 0;
};

// Absent keys are taken from `defaults`.
LatentShape read_latent_shape(const Json& text, const LatentShape& defaults);
void add_latent_attention(SchemaBuilder& builder, const std::string& module,
                          const LatentShape& shape);
std::uint64_t read_indexer_width(const Json& text);
void add_latent_indexer(SchemaBuilder& builder, const std::string& module,
                        const LatentShape& shape);
// Adds routed and shared experts if `routed` is set, and else a dense MLP.
void add_glm_feed_forward(SchemaBuilder& builder, const std::string& module, bool routed);
// What the engine needs of both families' feed-forward blocks; see model/start/needs.h.
void check_glm_feed_forward(const Json& text);
// Drops the multi-token prediction layers, which the download numbers after the model's last layer.
void drop_speculative_layers(SchemaBuilder& builder);

}  // namespace checkpoint
