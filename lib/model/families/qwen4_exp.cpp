// Qwen3.8-Flash-Next: hyper-connections in place of layer norms, an indexer in each attention
// layer, and one layer that looks n-grams up in the PLE table.
#include <fmt/format.h>

#include "base/limits.h"
#include "model/config.h"
#include "model/families/qwen_hybrid.h"
#include "model/families/qwen_vision.h"
#include "model/families/registry.h"
#include "model/rope.h"
#include "model/start/needs.h"

namespace checkpoint::qwen4_exp {
namespace {

// The engine pads a hyper-connection's joined down projection to a multiple of this many rows.
constexpr std::uint64_t kMixRowMultiple = 16;

constexpr HybridDefaults kDefaults = {.num_key_value_heads = 2, .partial_rotary_factor = 1};
constexpr std::uint64_t kExpertsPerToken = 10;
// The engine's cache has pages of this many tokens, and a page must hold whole indexer blocks.
constexpr std::uint64_t kPageTokens = 64;

// The residual's parallel streams.
struct Streams {
  std::uint64_t count = 0;
  std::uint64_t rank = 0;   // see HyperConnection::rank
  std::uint64_t width = 0;  // of all streams together
};

Streams read_streams(const DecoderReader& reader) {
  const Json& text = reader.text();
  Streams streams{text["hc_count"].dimension_or(4), text["hc_lowrank"].dimension_or(320)};
  streams.width = streams.count * reader.modules().hidden;
  limit::enforce(streams.width, limit::kDimension, "the streams' width", text.file());
  return streams;
}

// The connection before the output head, which reads the streams and writes nothing back.
HyperConnection read_only_connection(const StandardModules& modules, const std::string& module,
                                     const Streams& streams) {
  return {.rank = streams.rank,
          .norm = modules.norm(module + ".hc_norm", streams.width),
          .down = make_linear(module + ".input_mix_weight_down", streams.rank, streams.width),
          .up = make_linear(module + ".input_mix_weight_up", streams.width, streams.rank)};
}

// The connection around a block. The engine appends one row per stream to the down projection;
// these rows weigh the block's output.
HyperConnection block_connection(const StandardModules& modules, const std::string& module,
                                 const Streams& streams) {
  HyperConnection connection = read_only_connection(modules, module, streams);
  connection.down.module += "_block_inject";
  connection.down.parts.push_back({module + ".block_inject_weight", streams.count});
  connection.down.row_multiple = kMixRowMultiple;
  return connection;
}

void check_indexer(const Json& text, std::uint64_t rotated) {
  if (text["indexer_budget"].dimension() % text["indexer_compress_ratio"].dimension() != 0)
    text["indexer_budget"].reject("a multiple of indexer_compress_ratio");
  if (text["indexer_kv_heads"].dimension() != 1) text["indexer_kv_heads"].reject("1");
  if (text["indexer_head_dim"].dimension() < rotated)
    text["indexer_head_dim"].reject(fmt::format("at least RoPE's width, {}", rotated));
}

BlockIndexer read_indexer(DecoderReader& reader, const std::string& module, const Rope& rope) {
  const Json& text = reader.text();
  const StandardModules& modules = reader.modules();
  const std::uint64_t query_heads = text["indexer_n_heads"].dimension();
  const std::uint64_t key_heads = text["indexer_kv_heads"].dimension();
  const std::uint64_t width = text["indexer_head_dim"].dimension();
  BlockIndexer indexer{.query_heads = query_heads,
                       .head_width = width,
                       .query_key = make_linear(module + ".index_qk_proj",
                                                (query_heads + key_heads) * width, modules.hidden),
                       .query_norm = modules.norm(module + ".q_layernorm", width),
                       .key_norm = modules.norm(module + ".k_layernorm", width)};
  reader.for_inference([&] {
    indexer.block_tokens = text["indexer_compress_ratio"].dimension();
    indexer.chosen_blocks = text["indexer_budget"].dimension() / indexer.block_tokens;
    check_indexer(text, rope.width);
  });
  return indexer;
}

GateActivation read_output_gate(const Json& text) {
  const std::string gate = text["output_gate_type"].text_or("silu");
  if (gate != "sigmoid" && gate != "silu") text["output_gate_type"].reject("sigmoid or silu");
  return gate == "sigmoid" ? GateActivation::kSigmoid : GateActivation::kSilu;
}

// Qwen3.5's mixers, with an indexer in each attention and a choice of gate in each delta net.
std::vector<Mixer> read_mixers(DecoderReader& reader) {
  std::vector<Mixer> mixers = read_hybrid_mixers(reader, kDefaults);
  GateActivation gate = GateActivation::kSilu;
  reader.for_inference([&] { gate = read_output_gate(reader.text()); });
  for (std::uint64_t layer = 0; layer < mixers.size(); ++layer) {
    if (auto* attention = std::get_if<Attention>(&mixers[layer])) {
      attention->indexer =
          read_indexer(reader, attention_module(layer) + ".indexer", attention->rope);
    } else {
      std::get<DeltaNet>(mixers[layer]).output_gate = gate;
    }
  }
  return mixers;
}

std::uint64_t read_end_of_text(const Json& text) {
  const Json end = text["eos_token_id"];
  return (end.is_array() && end.truthy() ? end.elements().front() : end).integer();
}

NgramEmbedding read_ngram_embedding(DecoderReader& reader, const std::string& module,
                                    const Streams& streams) {
  const Json& text = reader.text();
  const StandardModules& modules = reader.modules();
  const TableSpec table = read_table_spec(text, module + ".ple_embedding", /*source_module=*/"");
  const std::uint64_t looked_up = table.heads * table.width;
  const std::uint64_t taps = text["ple_conv_kernel_size"].dimension_or(4);
  NgramEmbedding ngrams{
      .table = table,
      .hash_multipliers = {table.module + ".layer_multipliers", {table.ngram_size}, {DType::kI64}},
      .head_sizes = {table.sizes_name(), {table.heads}, {DType::kI64}},
      .head_offsets = {table.offsets_name(), {table.heads}, {DType::kI64}},
      .key = make_linear(module + ".key_proj", streams.width, looked_up),
      .value = make_linear(module + ".value_proj", modules.hidden, looked_up),
      .key_norm = modules.norm(module + ".norm_key", streams.width),
      .query_norm = modules.norm(module + ".norm_query", streams.width),
      .convolution_norm = modules.norm(module + ".norm_conv", streams.width),
      .convolution = {module + ".conv1d.weight", {streams.width, 1, taps}}};
  reader.for_inference([&] { ngrams.end_of_text = read_end_of_text(text); });
  return ngrams;
}

Architecture read_architecture(const ModelConfig& config) {
  const Json& text = config.text;
  refuse_attention_bias(text);
  DecoderReader reader(config, NormWeights::kMinusOne);
  const StandardModules& modules = reader.modules();
  const Streams streams = read_streams(reader);
  const std::uint64_t experts = text["num_experts"].dimension();
  const Routing routing = reader.read_routing(
      experts, {.num_experts_per_tok = kExpertsPerToken, .norm_topk_prob = true});

  std::vector<Layer> layers;
  for (Mixer& mixer : read_mixers(reader)) {
    const std::string module = layer_module(layers.size());
    MixtureOfExperts mixture = mixture_with_shared_expert(reader, layers.size(), experts, routing);
    layers.push_back(
        {.mixer_connection = block_connection(modules, module + ".attn_hyper_connection", streams),
         .mixer = std::move(mixer),
         .feed_forward_connection =
             block_connection(modules, module + ".mlp_hyper_connection", streams),
         .feed_forward = std::move(mixture)});
  }
  if (const std::optional<std::uint64_t> layer = read_ple_layer(text)) {
    if (*layer >= layers.size() || !std::holds_alternative<DeltaNet>(layers[*layer].mixer)) {
      text["ple_layer_ids"].reject("the number, from 1, of a linear_attention layer");
    }
    layers[*layer].ngram_embedding =
        read_ngram_embedding(reader, layer_module(*layer) + ".ple", streams);
  }

  Architecture architecture = reader.finish(std::move(layers));
  architecture.streams = streams.count;
  architecture.head_connection =
      read_only_connection(modules, "model.hyper_connection_mixer", streams);
  return architecture;
}

void check_start(StartNeeds& needs) {
  const Json& text = needs.config.text;
  const std::uint64_t rotated = check_hybrid_start(needs, kDefaults);
  refuse_nulls(rope_object(text), {"partial_rotary_factor"});
  needs.needs_16_bits = rotated != 0;
  check_indexer(text, rotated);
  const Json block = text["indexer_compress_ratio"];
  if (block.dimension() == 1 || kPageTokens % block.dimension() != 0)
    refuse_value(block, fmt::format("the powers of two from 2 to {}", kPageTokens));
  if (text["hc_count"].dimension_or(4) == 1) text["hc_count"].reject("at least 2");
  if (!text["output_gate_type"]) require_implemented(text["hidden_act"], {"silu"});
  read_output_gate(text);
  read_end_of_text(text);
  read_experts_per_token(text["num_experts_per_tok"], kExpertsPerToken,
                         text["num_experts"].dimension());
}

}  // namespace

Family family() {
  return {.name = "qwen4_exp",
          .architectures = {"Qwen4ExpForConditionalGeneration"},
          .map_names = map_qwen_wrapper,
          .read_architecture = read_architecture,
          .describe_tensors = describe_hybrid_extras,
          .model_types = {"qwen4_exp", "qwen4_exp_text"},
          .check_start = check_start};
}

}  // namespace checkpoint::qwen4_exp
