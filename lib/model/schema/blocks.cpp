#include "model/schema/blocks.h"

#include <algorithm>

#include "model/schema/architecture_tensors.h"

namespace checkpoint {
namespace {

StandardModules modules_for(const SchemaBuilder& builder) {
  return {.hidden = builder.config().text["hidden_size"].dimension()};
}

std::uint64_t vocabulary_size(const SchemaBuilder& builder) {
  return builder.config().text["vocab_size"].dimension();
}

}  // namespace

void add_attention(SchemaBuilder& builder, const std::string& module,
                   const AttentionLayout& layout) {
  add_tensors(builder, modules_for(builder).attention(module, layout));
}

void add_tower_qkv(SchemaBuilder& builder, const std::string& module, std::uint64_t hidden) {
  add_unquantized_linear(
      builder,
      {module + ".qkv",
       {{module + ".q_proj", hidden}, {module + ".k_proj", hidden}, {module + ".v_proj", hidden}},
       hidden,
       Bias::kPresent});
}

void add_gated_mlp(SchemaBuilder& builder, const std::string& module, std::uint64_t width) {
  add_tensors(builder, modules_for(builder).gated_mlp(module, width));
}

void add_layer_norms(SchemaBuilder& builder, const std::string& layer) {
  add_tensors(builder, modules_for(builder).mixer_norm(layer));
  add_tensors(builder, modules_for(builder).feed_forward_norm(layer));
}

void add_embedding(SchemaBuilder& builder) {
  add_embedding(builder, modules_for(builder).embedding(vocabulary_size(builder)));
}

void add_final_norm(SchemaBuilder& builder) {
  add_tensors(builder, modules_for(builder).final_norm());
}

void add_output_head(SchemaBuilder& builder) {
  add_output_head(builder, read_tied_head(builder.config().text));
}

void add_output_head(SchemaBuilder& builder, bool tied) {
  add_tensors(builder,
              OutputHead{modules_for(builder).output_head(vocabulary_size(builder)), tied});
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
  // Each stream has a weight in the block's input and a share of its output, and each pair of
  // streams has a weight by which one is mixed into the other.
  const std::uint64_t mixes = builder.product({2 + streams, streams});
  for (const char* block : {".hc_attn", ".hc_ffn"}) {
    builder.copy(layer + block + "_fn", {mixes, builder.product({streams, hidden})});
    builder.copy(layer + block + "_base", {mixes});
    builder.copy(layer + block + "_scale", {3});
  }
}

bool is_wrapped(const SchemaBuilder& builder) { return builder.config().is_wrapped(); }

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

void add_tower(SchemaBuilder& builder, const Json& vision, bool required,
               std::vector<std::string> prefixes, const TowerMaker& add_tower_tensors) {
  if (!vision) {
    builder.drop_prefixed("vision tower of a text-only config", std::move(prefixes));
    return;
  }
  builder.set_part(Part::kVision);
  builder.set_optional(!required);
  add_tower_tensors(builder, vision);
  builder.set_optional(false);
  builder.set_part(Part::kDense);
}

std::uint64_t count_leading_dense(const SchemaBuilder& builder, const std::vector<bool>& routed) {
  const auto first = std::find(routed.begin(), routed.end(), true);
  if (first == routed.end() || std::find(first, routed.end(), false) != routed.end()) {
    builder.refuse("FreeToken needs the dense layers to come first, and experts in all the others");
  }
  return static_cast<std::uint64_t>(first - routed.begin());
}

}  // namespace checkpoint
