// What DeepSeek-V4 and V4.1 share: most of a layer, the vision tower, and how tensors are named.
#pragma once

#include "model/schema/blocks.h"
#include "model/start/needs.h"

namespace checkpoint {

struct DeepSeekShape {
  std::uint64_t vocabulary = 0;
  std::uint64_t hidden = 0;
  std::uint64_t layers = 0;
  std::uint64_t streams = 0;
  std::uint64_t experts = 0;
  std::uint64_t expert_width = 0;
  std::uint64_t heads = 0;
  std::uint64_t head_width = 0;
  std::uint64_t query_rank = 0;
  std::uint64_t output_groups = 0;
  std::uint64_t output_rank = 0;
  std::uint64_t index_heads = 0;
  std::uint64_t index_width = 0;
  // For each layer, how many tokens it compresses into one key; 0 if it has no compressor.
  std::vector<std::uint64_t> ratios;

  // The shape of the tensor wo_a, which stacks one output matrix for each group of heads.
  [[nodiscard]] Shape grouped_output() const {
    return {output_groups * output_rank, heads * head_width / output_groups};
  }
};

// `settings` may use DeepSeek's own keys or transformers'. Absent keys are taken from `defaults`.
DeepSeekShape read_deepseek_shape(const SchemaBuilder& builder, const Json& settings,
                                  const DeepSeekShape& defaults);

// Sets up the download's names, and adds the embedding and the final norm. Call it first.
void begin_deepseek(SchemaBuilder& builder, const DeepSeekShape& shape);
// Adds a layer's tensors, except those in which V4 and V4.1 differ: wo_a, the compressor, the
// indexer and the router's biases.
void add_deepseek_layer(SchemaBuilder& builder, const std::string& layer,
                        const DeepSeekShape& shape);
void add_index_queries(SchemaBuilder& builder, const std::string& indexer,
                       const DeepSeekShape& shape);

// What the engine needs of both families. `script` is the release's file that builds chat prompts.
void check_deepseek_start(StartNeeds& needs, const Json& settings, std::string script);

struct DeepSeekTower {
  std::uint64_t layers = 0;
  std::uint64_t hidden = 0;
  std::uint64_t width = 0;
  std::uint64_t patch = 0;
  std::uint64_t downsampling = 0;
};

// The beginnings of the names of the vision tower's tensors in the download.
std::vector<std::string> deepseek_tower_prefixes();
void add_deepseek_tower(SchemaBuilder& builder, const DeepSeekTower& tower,
                        std::uint64_t text_hidden);

}  // namespace checkpoint
