// What the GLM families share: latent attention with an indexer, and their feed-forward blocks.
#pragma once

#include "model/schema/blocks.h"

namespace checkpoint {

struct LatentShape {
  std::uint64_t query_rank = 0;
  std::uint64_t key_value_rank = 0;
  std::uint64_t plain_width = 0;  // of a head's query and key, apart from the rotated part
  std::uint64_t rotary_width = 0;
  std::uint64_t value_width = 0;
};

// `usual` stands in for the keys that are absent.
LatentShape read_latent_shape(const Json& text, const LatentShape& usual);
void add_latent_attention(SchemaBuilder& builder, const std::string& module,
                          const LatentShape& shape);
std::uint64_t read_indexer_width(const Json& text);
void add_latent_indexer(SchemaBuilder& builder, const std::string& module,
                        const LatentShape& shape);
// A dense block, or routed experts with shared ones.
void add_glm_feed_forward(SchemaBuilder& builder, const std::string& module, bool routed);
// They are numbered on from the model's own.
void drop_speculative_layers(SchemaBuilder& builder);

}  // namespace checkpoint
