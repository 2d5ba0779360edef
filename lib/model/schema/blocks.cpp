#include "model/schema/blocks.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/limits.h"

namespace checkpoint {
namespace {

std::uint64_t hidden_size(const SchemaBuilder& builder) {
  return builder.config().text["hidden_size"].dimension();
}

Shape vocabulary_shape(const SchemaBuilder& builder) {
  return {builder.config().text["vocab_size"].dimension(), hidden_size(builder)};
}

}  // namespace

std::string layer_module(std::uint64_t layer) { return fmt::format("model.layers.{}", layer); }

Heads read_heads(const Json& text, HeadDefaults defaults) {
  // An explicit null asks for the derived value even where the class has a default.
  const auto read = [&](std::string_view key, std::uint64_t usual, std::uint64_t derived) {
    return text[key].dimension_or(text[key].is_absent() && usual != 0 ? usual : derived);
  };
  const std::uint64_t query = text["num_attention_heads"].dimension();
  const Heads heads{query, read("num_key_value_heads", defaults.key_value, query),
                    read("head_dim", defaults.width, text["hidden_size"].dimension() / query)};
  if (heads.width == 0) text["num_attention_heads"].reject("at most hidden_size");
  limit::enforce(query * heads.width, limit::kDimension, "the attention's width", text.file());
  return heads;
}

void add_attention(SchemaBuilder& builder, const std::string& module, const Attention& attention) {
  const Heads& heads = attention.heads;
  const std::uint64_t query_width = heads.query * heads.width;
  add_linear(builder, {module + ".qkv_proj",
                       {{module + ".q_proj", query_width * (attention.gated ? 2 : 1)},
                        {module + ".k_proj", heads.key_value * heads.width},
                        {module + (attention.keys_are_values ? ".k_proj" : ".v_proj"),
                         heads.key_value * heads.width}},
                       hidden_size(builder),
                       attention.qkv_bias});
  add_linear(builder, module + ".o_proj", hidden_size(builder), query_width, attention.output_bias);
  if (attention.qk_norm) {
    builder.copy(module + ".q_norm.weight", {heads.width});
    builder.copy(module + ".k_norm.weight", {heads.width});
  }
}

std::uint64_t read_expert_count(const Json& text) {
  return text["num_local_experts"].or_else(text["num_experts"]).dimension();
}

void refuse_attention_bias(const SchemaBuilder& builder) {
  if (builder.config().text["attention_bias"].truthy()) {
    builder.refuse("FreeToken has no place for the biases that attention_bias asks for");
  }
}

void add_tower_qkv(SchemaBuilder& builder, const std::string& module, std::uint64_t hidden) {
  add_unquantized(
      builder,
      {module + ".qkv",
       {{module + ".q_proj", hidden}, {module + ".k_proj", hidden}, {module + ".v_proj", hidden}},
       hidden,
       Bias::kPresent});
}

void add_gated_mlp(SchemaBuilder& builder, const std::string& module, std::uint64_t width) {
  add_linear(builder, {module + ".gate_up_proj",
                       {{module + ".gate_proj", width}, {module + ".up_proj", width}},
                       hidden_size(builder)});
  add_linear(builder, module + ".down_proj", hidden_size(builder), width);
}

void add_layer_norms(SchemaBuilder& builder, const std::string& layer) {
  builder.copy(layer + ".input_layernorm.weight", {hidden_size(builder)});
  builder.copy(layer + ".post_attention_layernorm.weight", {hidden_size(builder)});
}

void add_embedding(SchemaBuilder& builder) {
  builder.copy("model.embed_tokens.weight", vocabulary_shape(builder));
}

void add_output_head(SchemaBuilder& builder) {
  add_output_head(builder, builder.config().text["tie_word_embeddings"].flag_or(false));
}

void add_output_head(SchemaBuilder& builder, bool tied) {
  const Shape shape = vocabulary_shape(builder);
  if (tied) {
    // Some tied releases store it anyway. The engine's converter keeps it; its loader ignores it.
    builder.copy("lm_head.weight", shape).optional = true;
  } else {
    add_linear(builder, "lm_head", shape[0], shape[1]);
  }
}

void drop_speculative_head(SchemaBuilder& builder) {
  builder.drop_modules("speculative head (MTP), which the engine does not serve",
                       {"mtp.", "model.mtp."});
}

void copy_with_bias(SchemaBuilder& builder, const std::string& module, const Shape& shape) {
  builder.copy(module + ".weight", shape);
  builder.copy(module + ".bias", {shape.front()});
}

void add_stream_mixers(SchemaBuilder& builder, const std::string& layer, std::uint64_t streams,
                       std::uint64_t hidden) {
  // A weight into the block and one out of it for each stream, and one for each pair of streams.
  const std::uint64_t mixes = builder.product({2 + streams, streams});
  for (const char* block : {".hc_attn", ".hc_ffn"}) {
    builder.copy(layer + block + "_fn", {mixes, builder.product({streams, hidden})});
    builder.copy(layer + block + "_base", {mixes});
    builder.copy(layer + block + "_scale", {3});
  }
}

bool is_wrapped(const SchemaBuilder& builder) {
  return builder.config().architecture.ends_with("ForConditionalGeneration");
}

void map_text_model(SchemaBuilder& builder, const std::string& wrapped) {
  if (is_wrapped(builder)) {
    builder.map_prefix("model.", wrapped);
    builder.also_spelled(wrapped, "language_model.");
    builder.also_spelled(wrapped, "model.");
  } else {
    builder.also_spelled("model.", wrapped);
    builder.also_spelled("model.", "language_model.");
  }
}

void add_tower(SchemaBuilder& builder, const Json& vision, bool built,
               std::vector<std::string> prefixes, const TowerMaker& add_tensors) {
  if (!vision) {
    builder.drop_prefixed("vision tower of a text-only config", std::move(prefixes));
    return;
  }
  builder.set_part(Part::kVision);
  builder.set_optional(!built);
  add_tensors(builder, vision);
  builder.set_optional(false);
  builder.set_part(Part::kDense);
}

std::vector<bool> read_layer_kinds(const Json& list, std::uint64_t layers, std::string_view kind) {
  std::vector<bool> matches;
  for (const Json& entry : list.elements()) matches.push_back(entry.text() == kind);
  if (matches.size() != layers) list.reject(fmt::format("one for each of the {} layers", layers));
  return matches;
}

std::uint64_t count_leading_dense(const SchemaBuilder& builder, const std::vector<bool>& routed) {
  const auto first = std::find(routed.begin(), routed.end(), true);
  if (first == routed.end() || std::find(first, routed.end(), false) != routed.end()) {
    builder.refuse("FreeToken needs the dense layers to come first, and experts in all the others");
  }
  return static_cast<std::uint64_t>(first - routed.begin());
}

}  // namespace checkpoint
