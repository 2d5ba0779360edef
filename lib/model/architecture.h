// A decoder as plain values: what each layer computes, and the names of the tensors it uses.
//
// A family reads its config into an Architecture once. Two things follow from that value, and both
// take their sizes and module names from it:
//
// - the tensors that a checkpoint must have (model/schema/architecture_tensors.h)
// - the forward pass (inference/model.h)
//
// An Architecture does not depend on how the weights are quantized; the schema adds that. Names
// are the engine's. A "module" is the prefix that a layer's tensors share: the module
// "model.norm" has the tensor "model.norm.weight".
//
// Every layer holds its own sizes and settings, so layers may differ freely. A new kind of block
// is a new alternative in Mixer, FeedForward or Connection, and the compiler then points at the two
// places that must handle it. A variation of an existing kind is a new field.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/dtype.h"
#include "base/findings.h"
#include "model/ple_spec.h"
#include "model/rope.h"

namespace checkpoint {

// A small tensor that is never quantized, such as a norm's weights or a convolution's kernel.
struct Parameter {
  std::string name;
  Shape shape;
  DTypeSet types = kFloats;
};

// x / sqrt(mean(x^2) + epsilon) * (weight_offset + weight)
struct RmsNorm {
  Parameter weight;
  float epsilon = 0;
  float weight_offset = 0;  // 1 in families that store each weight minus one
};

enum class Bias { kNone, kPresent };

// A linear layer of the download, such as q_proj.
struct LinearPart {
  std::string module;
  std::uint64_t rows = 0;
};

// A linear layer of the engine, such as qkv_proj: the rows of one or more parts, stacked in order.
struct Linear {
  std::string module;
  std::vector<LinearPart> parts;
  std::uint64_t columns = 0;
  Bias bias = Bias::kNone;
  std::uint64_t row_multiple = 1;  // the stored matrix is padded with zero rows to a multiple of it

  // Without the padding.
  [[nodiscard]] std::uint64_t rows() const;
  [[nodiscard]] std::string weight_name() const { return module + ".weight"; }
  [[nodiscard]] std::string bias_name() const { return module + ".bias"; }
};

// Mixers: the blocks that carry information between tokens.

struct Heads {
  std::uint64_t query = 0;      // number of query heads
  std::uint64_t key_value = 0;  // number of key heads, and of value heads
  std::uint64_t width = 0;      // values in each head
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
};

// Causal softmax attention, in which several query heads may share a key and value head.
struct Attention {
  Heads heads;
  Linear query_key_value;
  Linear output;
  // If present, applied to each head before RoPE.
  std::optional<RmsNorm> query_norm;
  std::optional<RmsNorm> key_norm;
  // If set, each query head is followed by as many gate values, whose sigmoids scale its output.
  bool gated = false;
  std::uint64_t window = 0;  // how many positions a token sees, its own included; 0 for all
  Rope rope;
  std::optional<BlockIndexer> indexer;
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

using Mixer = std::variant<Attention, DeltaNet>;

// Feed-forward blocks: those that transform each token by itself.

// down(silu(gate(x)) * up(x))
struct GatedMlp {
  Linear gate_up;
  Linear down;
};

// One layer's routed experts: `count` gated MLPs of the same size. The engine stores them as two
// banks, each of which holds one matrix for every expert.
struct Experts {
  std::string module;
  std::uint64_t count = 0;
  std::uint64_t hidden = 0;  // of an expert's input and output
  std::uint64_t width = 0;   // of its inner layer
  // What the download calls each expert's three matrices.
  std::string_view gate = "gate_proj";
  std::string_view up = "up_proj";
  std::string_view down = "down_proj";

  // The two banks, as the schema's StoredForm::module identifies them.
  [[nodiscard]] std::string gate_up_bank() const { return module + ".gate_up_proj"; }
  [[nodiscard]] std::string down_bank() const { return module + ".down_proj"; }
};

// Takes the softmax of the router's scores, and sends each token to its most probable experts.
struct SoftmaxRouting {
  std::uint64_t experts_per_token = 0;
  bool renormalize = true;  // whether the chosen experts' weights are scaled to add up to one
};

// An MLP that every token goes through. Its output is scaled by the sigmoid of `gate`'s one value.
struct SharedExpert {
  GatedMlp mlp;
  Linear gate;
};

struct MixtureOfExperts {
  Linear router;  // one score for each expert
  SoftmaxRouting routing;
  Experts experts;
  std::optional<SharedExpert> shared;
};

using FeedForward = std::variant<GatedMlp, MixtureOfExperts>;

// Connections: how a block gets its input from the residual, and how its output returns there.

// residual += block(input_norm(residual))
struct NormConnection {
  RmsNorm input_norm;
};

// For a residual of several parallel streams. The block reads a gated mean of the normalized
// streams, and each stream receives the block's output times a weight of its own.
struct HyperConnection {
  std::uint64_t rank = 0;  // of the two projections that compute the gates
  RmsNorm norm;            // with separate weights for each stream
  // `rank` rows for the gates, then one row per stream that weighs the block's output. The
  // connection before the output head has only the `rank` rows.
  Linear down;
  Linear up;
};

using Connection = std::variant<NormConnection, HyperConnection>;

// The PLE (per-layer embedding) block. It hashes the n-grams that end at each token to rows of a
// very large table, and adds a gated projection of those rows to every stream of the residual.
struct NgramEmbedding {
  TableSpec table;
  std::uint64_t end_of_text = 0;  // the token that n-grams do not reach back across
  // The hash: a multiplier for each position in an n-gram, and each head's range of table rows.
  Parameter hash_multipliers;
  Parameter head_sizes;
  Parameter head_offsets;
  Linear key;
  Linear value;
  RmsNorm key_norm;
  RmsNorm query_norm;
  RmsNorm convolution_norm;
  Parameter convolution;  // [channels, 1, taps]
};

// The members run in this order.
struct Layer {
  std::optional<NgramEmbedding> ngram_embedding;
  Connection mixer_connection;
  Mixer mixer;
  Connection feed_forward_connection;
  FeedForward feed_forward;
};

struct OutputHead {
  Linear linear;
  bool tied = false;  // if set, the embedding matrix is used and `linear` need not be stored
};

struct Architecture {
  std::uint64_t vocabulary = 0;
  std::uint64_t hidden = 0;
  std::uint64_t streams = 1;  // of the residual, each `hidden` wide
  Linear embedding;           // one row for each token; never quantized
  std::vector<Layer> layers;
  Connection head_connection;
  OutputHead head;

  // Set if the config has a setting that the forward pass does not implement, or an invalid value
  // in a key that only the forward pass needs. Such a model still converts: all names and shapes
  // above are right. Its other settings are incomplete, so it must not be run.
  std::optional<Failure> inference_fault;

  // Over all layers.
  [[nodiscard]] std::uint64_t routed_expert_count() const;
};

}  // namespace checkpoint
