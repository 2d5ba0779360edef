#include "model/schema/architecture_tensors.h"

#include <fmt/format.h>

#include "model/schema/banks.h"
#include "model/schema/linear.h"

namespace checkpoint {
namespace {

// Has an overload for each alternative of Mixer, FeedForward and Connection.
struct BlockTensors {
  SchemaBuilder& builder;

  template <typename... Parts>
  void add(const Parts&... parts) const {
    ((*this)(parts), ...);
  }

  template <typename... Linears>
  void add_large(const Linears&... linears) const {
    for (const auto& linear : {std::optional<Linear>(linears)...}) {
      if (linear) add_projection(builder, *linear);
    }
  }

  template <typename Part>
  void operator()(const std::optional<Part>& part) const {
    if (part) add(*part);
  }
  template <typename... Kinds>
  void operator()(const std::variant<Kinds...>& part) const {
    std::visit(*this, part);
  }
  void operator()(const Parameter& parameter) const { add_tensors(builder, parameter); }
  void operator()(const RmsNorm& norm) const { add_tensors(builder, norm); }
  void operator()(const Linear& linear) const { add_linear(builder, linear); }

  void operator()(const BlockIndexer& indexer) const {
    add(indexer.query_key, indexer.query_norm, indexer.key_norm);
  }

  void operator()(const Attention& attention) const {
    add_large(attention.query_key_value, attention.output);
    add(attention.query_norm, attention.key_norm);
    add_large(attention.gate);
    add(attention.sinks, attention.indexer);
  }

  void operator()(const LatentIndexer& indexer) const {
    add(indexer.queries.queries);
    add_dequantized(indexer.key);
    add(indexer.key_norm.norm, indexer.key_norm.bias);
    add_dequantized(indexer.queries.weights);
    if (indexer.pooling.gates) add_copied_linear(builder, *indexer.pooling.gates);
    add(indexer.pooling.place_bias);
  }

  void operator()(const LatentAttention& attention) const {
    const std::string expansion = builder.source_name(attention.key_value_up.module);
    if (!builder.scheme_of({expansion}).is_plain()) {
      refuse_quantization(builder.config().quantization,
                          "FreeToken serves " + expansion + " only unquantized");
    }
    add_large(attention.query_down);
    add(attention.query_norm);
    add_large(attention.query_up, attention.key_value_down);
    add(attention.key_value_norm, attention.key_value_up);
    add_large(attention.output);
    add(attention.indexer);
  }

  void operator()(const CompressedAttention& attention) const { add_tensors(builder, attention); }

  void operator()(const DeltaNet& net) const {
    const std::string source = builder.source_name(net.vector_input.parts.front().module);
    if (builder.scheme_of({source}).is_plain()) {
      add(net.input);
      for (const LinearPart& part : net.vector_input.parts)
        builder.offer_for_rounding({builder.source_name(part.module)});
    } else {
      add(net.vector_input, net.scalar_input);
    }
    add(net.convolution, net.log_decay, net.step_bias, net.output_norm);
    add_large(net.output);
  }

  void operator()(const ChannelDeltaNet& net) const {
    const std::string queries = builder.source_name(net.input.parts.front().module);
    if (builder.scheme_of({queries}).encoding == Encoding::kFp8Block) {
      refuse_quantization(
          builder.config().quantization,
          fmt::format("FreeToken cannot join {} with the layer's other inputs in block FP8",
                      queries));
    }
    add(net.input);
    RepeatedPieces run;
    for (const std::string& part : net.convolution_parts) {
      run.pieces.push_back(copy_of({builder.source_name(part),
                                    kFloats,
                                    {net.shape.values(), 1, net.shape.convolution_taps}}));
    }
    builder.add({.name = net.convolution.name,
                 .shape = net.convolution.shape,
                 .recipes = {{run}},
                 .cast_to = net.convolution.cast_to});
    add(net.steps, net.gates, net.log_decay, net.step_bias, net.output_norm);
    add_large(net.output);
  }

  void operator()(const GatedMlp& mlp) const { add_large(mlp.gate_up, mlp.up, mlp.down); }

  void operator()(const MixtureOfExperts& mixture) const {
    const Linear& router = mixture.router;
    if (router.bias == Bias::kPresent) {
      add_copied_linear(builder, router);
      builder.copy(router.bias_name(), {router.rows()});
    } else if (TensorSpec& weight = add_dequantized(router); mixture.router_type) {
      weight.cast_to = mixture.router_type;
    }
    add(mixture.routing.bias, mixture.routing.expert_scales);
    add_expert_banks(builder, mixture.experts);
    if (!mixture.shared) return;
    add(mixture.shared->mlp);
    if (mixture.shared->gate) add_dequantized(*mixture.shared->gate);
  }

  // The experts' side comes at the layer's end.
  void operator()(const ParallelExperts& block) const { add(block.mlp_input_norm, block.mlp); }

  void operator()(const NormConnection& connection) const { add(connection.input_norm); }

  void operator()(const HyperConnection& connection) const {
    add(connection.norm, connection.down, connection.up);
  }

  void operator()(const StreamConnection& connection) const { add(connection.input_norm); }

  TensorSpec& add_dequantized(const Linear& linear) const {  // NOLINT(modernize-use-nodiscard)
    return add_dequantized_linear(builder, linear.module, linear.rows(), linear.columns);
  }

  void add_stream_weights(const Connection& connection) const {
    const auto* streams = std::get_if<StreamConnection>(&connection);
    if (streams != nullptr && streams->weights) add_tensors(builder, *streams->weights);
  }
};

// Also fills in the table's name in the download, which only the builder knows.
void add_ngram_embedding(SchemaBuilder& builder, NgramEmbedding& ngrams) {
  BlockTensors{builder}.add(ngrams.hash_multipliers, ngrams.head_sizes, ngrams.head_offsets,
                            ngrams.key, ngrams.value, ngrams.key_norm, ngrams.query_norm,
                            ngrams.convolution_norm, ngrams.convolution);
  ngrams.table.source_module = builder.source_name(ngrams.table.module);
  builder.set_table(ngrams.table);
}

std::optional<RmsNorm> output_norm_of(const Connection& connection) {
  const auto* norms = std::get_if<NormConnection>(&connection);
  return norms != nullptr ? norms->output_norm : std::nullopt;
}

// The order decides where each tensor lies in the shards, so changing it changes the output. The
// feed-forward block's connection comes before the mixer, unless it is a hyper-connection or the
// layer has norms after its blocks.
void add_layer_tensors(SchemaBuilder& builder, Layer& layer) {
  const BlockTensors tensors{builder};
  const Connection& second = layer.feed_forward_connection;
  const bool is_early = !std::holds_alternative<HyperConnection>(second) && !output_norm_of(second);
  if (layer.ngram_embedding) add_ngram_embedding(builder, *layer.ngram_embedding);
  tensors.add_stream_weights(layer.mixer_connection);
  tensors.add_stream_weights(second);
  tensors.add(layer.mixer_connection, output_norm_of(layer.mixer_connection));
  if (is_early) tensors.add(second);
  tensors.add(layer.mixer);
  if (!is_early) tensors.add(second);
  tensors.add(layer.feed_forward, output_norm_of(second), layer.output_scale);
  if (const auto* block = std::get_if<ParallelExperts>(&layer.feed_forward)) {
    tensors.add(block->mixture, block->router_norm, block->experts_input_norm,
                block->mlp_output_norm, block->experts_output_norm);
  }
}

void add_head(SchemaBuilder& builder, const OutputHead& head, const Linear& embedding) {
  if (!head.tied) return add_linear(builder, head.linear);
  builder.tie_head(head.linear.weight_name(), embedding.weight_name());
  if (head.drops_copy) {
    builder.drop_prefixed("output head that is tied to the embedding", {head.linear.module + "."});
    return;
  }
  // Some releases store a tied head anyway. The engine's converter keeps it; its loader ignores it.
  builder.copy(head.linear.weight_name(), {head.linear.rows(), head.linear.columns}).optional =
      true;
}

}  // namespace

void add_tensors(SchemaBuilder& builder, const Parameter& parameter) {
  const std::string source = parameter.source.empty() ? parameter.name : parameter.source;
  TensorSpec& spec = builder.copy_from(
      parameter.name, {builder.source_name(source), parameter.types, parameter.shape});
  if (parameter.cast_to) spec.cast_to = parameter.cast_to;
  if (parameter.may_be_absent)
    spec.recipes.push_back({RepeatedPieces{{Piece{element_count(spec.shape)}}}});
}

void add_tensors(SchemaBuilder& builder, const RmsNorm& norm) {
  if (!norm.weight.name.empty()) add_tensors(builder, norm.weight);
}

void add_tensors(SchemaBuilder& builder, const StreamWeights& weights) {
  add_copied_linear(builder, weights.projection).cast_to = weights.bias.cast_to;
  BlockTensors{builder}.add(weights.bias, weights.scales);
}

void add_tensors(SchemaBuilder& builder, const CompressedAttention& attention) {
  BlockTensors{builder}.add(attention.query_down, attention.query_norm, attention.query_up,
                            attention.key, attention.key_norm, attention.sinks, attention.output);
}

void add_decoder_tensors(SchemaBuilder& builder, Architecture& architecture) {
  add_copied_linear(builder, architecture.embedding);
  for (Layer& layer : architecture.layers) add_layer_tensors(builder, layer);
  BlockTensors{builder}.add(architecture.head_connection);
  add_head(builder, architecture.head, architecture.embedding);
}

}  // namespace checkpoint
