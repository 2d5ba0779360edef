// What Qwen3.5 and its successors share: gated delta nets between the attention layers, and a
// shared expert beside the routed ones.
#pragma once

#include <vector>

#include "model/families/decoder_reader.h"

namespace checkpoint {

class SchemaBuilder;
struct StartNeeds;

// What the family's config class in transformers assumes for absent keys.
struct HybridDefaults {
  std::uint64_t num_key_value_heads = 0;
  double partial_rotary_factor = 1;
};

// The mixer of every layer: a delta net or gated attention.
std::vector<Mixer> read_hybrid_mixers(DecoderReader& reader, const HybridDefaults& defaults);

// As DecoderReader::mixture, with the shared expert.
MixtureOfExperts mixture_with_shared_expert(const DecoderReader& reader, std::uint64_t layer,
                                            std::uint64_t expert_count, const Routing& routing);

// What the engine needs of both families. Returns how many of a head's values RoPE rotates.
std::uint64_t check_hybrid_start(StartNeeds& needs, const HybridDefaults& defaults);

// Describes the tensors outside the decoder: the vision tower and the draft head.
void describe_hybrid_extras(SchemaBuilder& builder);

}  // namespace checkpoint
