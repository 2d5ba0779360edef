#include "model/schema/architecture_tensors.h"

#include "model/schema/banks.h"
#include "model/schema/linear.h"
#include "model/standard_modules.h"

namespace checkpoint {
namespace {

void add_parameter(SchemaBuilder& builder, const Parameter& parameter) {
  builder.copy(parameter.name, parameter.shape, parameter.types);
}

// Has an overload for each alternative of Mixer, FeedForward and Connection.
struct BlockTensors {
  SchemaBuilder& builder;

  void operator()(const Attention& attention) const { add_tensors(builder, attention); }

  void operator()(const DeltaNet& net) const {
    const std::string source = builder.source_name(net.vector_input.parts.front().module);
    if (builder.scheme_of({source}).is_plain()) {
      add_linear(builder, net.input);
    } else {
      add_linear(builder, net.vector_input);
      add_linear(builder, net.scalar_input);
    }
    add_parameter(builder, net.convolution);
    add_parameter(builder, net.log_decay);
    add_parameter(builder, net.step_bias);
    add_tensors(builder, net.output_norm);
    add_linear(builder, net.output);
  }

  void operator()(const GatedMlp& mlp) const { add_tensors(builder, mlp); }

  void operator()(const MixtureOfExperts& mixture) const {
    add_dequantized(mixture.router);
    add_expert_banks(builder, mixture.experts);
    if (!mixture.shared) return;
    add_tensors(builder, mixture.shared->mlp);
    add_dequantized(mixture.shared->gate);
  }

  void operator()(const NormConnection& connection) const {
    add_tensors(builder, connection.input_norm);
  }

  void operator()(const HyperConnection& connection) const {
    add_tensors(builder, connection.norm);
    add_linear(builder, connection.down);
    add_linear(builder, connection.up);
  }

  void add_dequantized(const Linear& linear) const {
    add_dequantized_linear(builder, linear.module, linear.rows(), linear.columns);
  }
};

// Also fills in the table's name in the download, which only the builder knows.
void add_ngram_embedding(SchemaBuilder& builder, NgramEmbedding& ngrams) {
  add_parameter(builder, ngrams.hash_multipliers);
  add_parameter(builder, ngrams.head_sizes);
  add_parameter(builder, ngrams.head_offsets);
  add_linear(builder, ngrams.key);
  add_linear(builder, ngrams.value);
  add_tensors(builder, ngrams.key_norm);
  add_tensors(builder, ngrams.query_norm);
  add_tensors(builder, ngrams.convolution_norm);
  add_parameter(builder, ngrams.convolution);
  ngrams.table.source_module = builder.source_name(ngrams.table.module);
  builder.set_table(ngrams.table);
}

// The order decides where each tensor lies in the shards, so changing it changes the output. A
// layer's two norms both come before its mixer; a hyper-connection comes just before its block.
void add_layer_tensors(SchemaBuilder& builder, Layer& layer) {
  const BlockTensors add_block{builder};
  const bool norms_first = std::holds_alternative<NormConnection>(layer.feed_forward_connection);
  if (layer.ngram_embedding) add_ngram_embedding(builder, *layer.ngram_embedding);
  std::visit(add_block, layer.mixer_connection);
  if (norms_first) std::visit(add_block, layer.feed_forward_connection);
  std::visit(add_block, layer.mixer);
  if (!norms_first) std::visit(add_block, layer.feed_forward_connection);
  std::visit(add_block, layer.feed_forward);
}

}  // namespace

void add_tensors(SchemaBuilder& builder, const RmsNorm& norm) {
  add_parameter(builder, norm.weight);
}

void add_tensors(SchemaBuilder& builder, const Attention& attention) {
  add_linear(builder, attention.query_key_value);
  add_linear(builder, attention.output);
  if (attention.query_norm) add_tensors(builder, *attention.query_norm);
  if (attention.key_norm) add_tensors(builder, *attention.key_norm);
  if (!attention.indexer) return;
  add_linear(builder, attention.indexer->query_key);
  add_tensors(builder, attention.indexer->query_norm);
  add_tensors(builder, attention.indexer->key_norm);
}

void add_tensors(SchemaBuilder& builder, const GatedMlp& mlp) {
  add_linear(builder, mlp.gate_up);
  add_linear(builder, mlp.down);
}

void add_tensors(SchemaBuilder& builder, const OutputHead& head) {
  if (!head.tied) return add_linear(builder, head.linear);
  builder.tie_head(head.linear.weight_name(), std::string(kEmbeddingModule) + ".weight");
  // Some releases store a tied head anyway. The engine's converter keeps it; its loader ignores it.
  builder.copy(head.linear.weight_name(), {head.linear.rows(), head.linear.columns}).optional =
      true;
}

void add_embedding(SchemaBuilder& builder, const Linear& embedding) {
  builder.copy(embedding.weight_name(), {embedding.rows(), embedding.columns}).form =
      StoredForm{embedding.module, embedding.rows(), embedding.columns};
}

void add_architecture(SchemaBuilder& builder, Architecture architecture) {
  add_embedding(builder, architecture.embedding);
  for (Layer& layer : architecture.layers) add_layer_tensors(builder, layer);
  std::visit(BlockTensors{builder}, architecture.head_connection);
  add_tensors(builder, architecture.head);
  builder.set_architecture(std::make_shared<const Architecture>(std::move(architecture)));
}

}  // namespace checkpoint
