#include "schema/blocks.h"

#include <fmt/core.h>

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
                        {module + ".v_proj", heads.key_value * heads.width}},
                       hidden_size(builder),
                       attention.qkv_bias});
  add_linear(builder, module + ".o_proj", hidden_size(builder), query_width);
  if (attention.qk_norm) {
    builder.copy(module + ".q_norm.weight", {heads.width});
    builder.copy(module + ".k_norm.weight", {heads.width});
  }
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
  const Shape shape = vocabulary_shape(builder);
  if (builder.config().text["tie_word_embeddings"].flag_or(false)) {
    // Some tied releases store it anyway. The engine's converter keeps it; its loader ignores it.
    builder.copy("lm_head.weight", shape).optional = true;
  } else {
    add_linear(builder, "lm_head", shape[0], shape[1]);
  }
}

}  // namespace checkpoint
