// Mixers: the blocks that carry information between tokens.
#pragma once

#include <variant>

#include "model/architecture/modules.h"
#include "model/rope.h"

namespace checkpoint {

struct Heads {
  std::uint64_t query = 0;      // number of query heads
  std::uint64_t key_value = 0;  // number of key heads, and of value heads
  std::uint64_t width = 0;      // values in each head
};

enum class BlockScore {
  kMeanKey,    // of the mean of its tokens' keys, summed over the query heads
  kBestToken,  // of its best token. Each query head chooses for one key head of the attention
};

// Makes attention sparse. It scores blocks of earlier tokens with small query heads and one key
// head of its own, and each token then attends only to its best blocks.
struct BlockIndexer {
  std::uint64_t query_heads = 0;
  std::uint64_t head_width = 0;
  std::uint64_t block_tokens = 0;
  std::uint64_t chosen_blocks = 0;
  Linear query_key;  // the query heads, then the key head
  RmsNorm query_norm;
  RmsNorm key_norm;
  BlockScore score = BlockScore::kMeanKey;
  std::uint64_t recent_blocks = 0;  // how many of the chosen are always the last ones
};

// Causal softmax attention, in which several query heads may share a key and value head.
struct Attention {
  Heads heads;
  Linear query_key_value;
  Linear output;
  // If present, applied to each head before RoPE.
  std::optional<RmsNorm> query_norm;
  std::optional<RmsNorm> key_norm;
  std::optional<RmsNorm> value_norm;
  bool norms_span_heads = false;  // the query and key norms take all heads as one vector
  // If set, each query head is followed by as many gate values, whose sigmoids scale its output.
  bool gated = false;
  std::optional<Linear> gate;  // the same gates, from a projection of their own
  // For each head, a score that takes part in the softmax but has no value.
  std::optional<Parameter> sinks;
  std::optional<float> score_scale;  // by default 1 / sqrt(heads.width)
  std::uint64_t window = 0;          // how many positions a token sees, its own included; 0 for all
  Rope rope;
  std::optional<BlockIndexer> indexer;
};

// Pools each block of `tokens` tokens into one vector. Each value is a mean of the tokens' values,
// weighted by the softmax of their gates.
struct Pooling {
  std::uint64_t tokens = 1;
  std::optional<Linear> gates;          // absent for blocks of one token
  std::optional<Parameter> place_bias;  // added to the gates, by the token's place in its block
  // If set, a token has twice the values and gates, and the first half counts in the next block.
  bool overlaps = false;
};

// The query side of an indexer that reads the attention's own low-rank query. A key's score is the
// sum over the heads of weight * max(0, dot(query, key)).
struct IndexQueries {
  std::uint64_t heads = 0;
  std::uint64_t width = 0;
  Linear queries;
  Linear weights;            // one for each head, from the layer's input
  std::uint64_t budget = 0;  // how many keys are chosen
  Rope rope;
};

// Chooses the tokens, or blocks of them, that latent attention sees.
struct LatentIndexer {
  IndexQueries queries;
  Linear key;
  LayerNorm key_norm;
  Pooling pooling;
};

struct LatentShape {
  std::uint64_t query_rank = 0;
  std::uint64_t key_value_rank = 0;
  std::uint64_t plain_width = 0;  // the values of a query or key head that RoPE does not rotate
  std::uint64_t rotary_width = 0;
  std::uint64_t value_width = 0;
};

// Multi-head latent attention: all keys and values are projections of one small vector for each
// token. The rotated part of the key is the same for all heads.
struct LatentAttention {
  std::uint64_t heads = 0;
  LatentShape shape;
  Linear query_down;
  RmsNorm query_norm;
  Linear query_up;
  Linear key_value_down;  // the latent vector, then the rotated part of the key
  RmsNorm key_value_norm;
  Linear key_value_up;  // for each head, the plain part of its key and then its value
  Linear output;
  Rope rope;
  // Without one, the layer sees what the last indexer before it chose, or everything.
  std::optional<LatentIndexer> indexer;
};

// Makes one summary of each block of tokens.
struct Compressor {
  std::uint64_t width = 0;
  Linear values;
  Pooling pooling;
  RmsNorm norm;
};

// Makes an indexer's keys from the attention's own summaries.
struct SummaryKeys {
  Linear projection;
  RmsNorm norm;
};

// Narrows what later indexers may choose to the best `budget` blocks of `summaries` summaries.
struct Candidates {
  std::uint64_t summaries = 0;
  std::uint64_t budget = 0;
};

// DeepSeek's attention. Its one key head is also the value. A token sees a window of recent tokens,
// and summaries of the blocks before it, of which an indexer may choose some.
struct CompressedAttention {
  Heads heads;
  Linear query_down;
  RmsNorm query_norm;
  Linear query_up;
  std::optional<RmsNorm> head_norm;  // for each query head
  Linear key;
  RmsNorm key_norm;
  Parameter sinks;
  std::uint64_t output_groups = 0;
  Linear grouped_output;  // one matrix for each group of heads, stacked
  Linear output;
  std::uint64_t window = 0;
  Rope rope;

  bool sees_summaries = false;
  // Without one, the layer takes the summaries and index keys of the last layer that has one.
  std::optional<Compressor> compressor;
  std::variant<std::monostate, Compressor, SummaryKeys> index_keys;
  // Without one, the layer sees what the last indexer chose of these summaries, or all of them.
  std::optional<IndexQueries> indexer;
  std::optional<Candidates> candidates;
};

struct DeltaNetShape {
  std::uint64_t key_heads = 0;  // and as many query heads
  std::uint64_t value_heads = 0;
  std::uint64_t head_width = 0;  // the same for queries, keys and values
  std::uint64_t convolution_taps = 0;

  // The width of all value heads together.
  [[nodiscard]] std::uint64_t values() const { return value_heads * head_width; }
  // The width of the convolution: all queries, keys and values.
  [[nodiscard]] std::uint64_t channels() const { return 2 * key_heads * head_width + values(); }
};

enum class GateActivation { kSilu, kSigmoid };

// A gated delta net: linear attention that keeps one state matrix for each head, where softmax
// attention keeps every key and value.
struct DeltaNet {
  DeltaNetShape shape;
  // The input projection gives vectors (queries, keys, values, output gates) and then two scalars
  // for each head (update strengths, time steps). A checkpoint holds it in one of two ways: as
  // `input` if the vectors' rows are unquantized, and else as `vector_input` and `scalar_input`.
  Linear input;
  Linear vector_input;
  Linear scalar_input;
  Parameter convolution;
  Parameter log_decay;
  Parameter step_bias;
  RmsNorm output_norm;
  GateActivation output_gate = GateActivation::kSilu;
  Linear output;
};

// A delta net whose state fades at a rate of its own for each value of a key (Kimi delta
// attention).
struct ChannelDeltaNet {
  DeltaNetShape shape;
  // Queries, keys, values, update strengths, and the low-rank inputs of `steps` and `gates`.
  Linear input;
  Parameter convolution;
  std::vector<std::string> convolution_parts;  // the download's: queries, keys and values
  Linear steps;
  Linear gates;
  Parameter log_decay;
  Parameter step_bias;
  float log_floor = 0;  // the state keeps at least exp(log_floor) of itself at each token
  RmsNorm output_norm;
  Linear output;
};

using Mixer =
    std::variant<Attention, LatentAttention, CompressedAttention, DeltaNet, ChannelDeltaNet>;

}  // namespace checkpoint
