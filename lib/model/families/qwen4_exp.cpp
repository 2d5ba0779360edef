// Qwen3.8-Flash-Next: hyper-connections in place of layer norms, an indexer beside each full
// attention, and one layer that looks n-grams up in the PLE table.
#include "base/limits.h"
#include "model/families/qwen_hybrid.h"
#include "model/families/qwen_vision.h"
#include "model/families/registry.h"
#include "model/schema/blocks.h"

namespace checkpoint::family {
namespace {

constexpr std::uint64_t kMixRowMultiple = 16;

struct Streams {
  std::uint64_t hidden = 0;
  std::uint64_t count = 0;
  std::uint64_t rank = 0;

  [[nodiscard]] std::uint64_t width() const { return count * hidden; }
};

// The last one only reads the streams, so it has no injection to join.
void add_hyper_connection(SchemaBuilder& builder, const std::string& module, const Streams& streams,
                          bool injects) {
  builder.copy(module + ".hc_norm.weight", {streams.width()});
  const LinearPart down{module + ".input_mix_weight_down", streams.rank};
  if (injects) {
    add_linear(builder, {.module = down.module + "_block_inject",
                         .parts = {down, {module + ".block_inject_weight", streams.count}},
                         .columns = streams.width(),
                         .row_multiple = kMixRowMultiple});
  } else {
    add_linear(builder, down.module, down.rows, streams.width());
  }
  add_linear(builder, module + ".input_mix_weight_up", streams.width(), streams.rank);
}

void add_indexer(SchemaBuilder& builder, const std::string& module, std::uint64_t hidden) {
  const Json& text = builder.config().text;
  const std::uint64_t heads =
      text["indexer_n_heads"].dimension() + text["indexer_kv_heads"].dimension();
  const std::uint64_t width = text["indexer_head_dim"].dimension();
  add_linear(builder, module + ".index_qk_proj", heads * width, hidden);
  builder.copy(module + ".q_layernorm.weight", {width});
  builder.copy(module + ".k_layernorm.weight", {width});
}

void add_ple(SchemaBuilder& builder, const std::string& module, const Streams& streams) {
  const Json& text = builder.config().text;
  const std::string lookup = module + ".ple_embedding";
  const TableSpec table = read_table_spec(text, lookup, builder.source_name(lookup));
  builder.copy(lookup + ".layer_multipliers", {table.ngram_size}, {DType::kI64});
  builder.copy(table.sizes_name(), {table.heads}, {DType::kI64});
  builder.copy(table.offsets_name(), {table.heads}, {DType::kI64});
  add_linear(builder, module + ".key_proj", streams.width(), table.heads * table.width);
  add_linear(builder, module + ".value_proj", streams.hidden, table.heads * table.width);
  for (const char* norm : {".norm_key.weight", ".norm_query.weight", ".norm_conv.weight"}) {
    builder.copy(module + norm, {streams.width()});
  }
  builder.copy(module + ".conv1d.weight",
               {streams.width(), 1, text["ple_conv_kernel_size"].dimension_or(4)});
  builder.set_table(table);
}

void add_model(SchemaBuilder& builder) {
  refuse_attention_bias(builder);
  const Json& text = builder.config().text;
  const Streams streams{text["hidden_size"].dimension(), text["hc_count"].dimension_or(4),
                        text["hc_lowrank"].dimension_or(320)};
  limit::enforce(streams.width(), limit::kDimension, "the streams' width", text.file());
  const Attention attention{
      .heads = read_heads(text, {.key_value = 2, .width = 256}), .qk_norm = true, .gated = true};
  const std::vector<bool> linear = read_linear_layers(text, builder.layer_count());
  const std::optional<std::uint64_t> ple_layer = read_ple_layer(text);
  if (ple_layer && (*ple_layer >= linear.size() || !linear[*ple_layer])) {
    text["ple_layer_ids"].reject("the number, from 1, of a linear_attention layer");
  }
  map_qwen_wrapper(builder);
  add_embedding(builder);
  for (std::uint64_t number = 0; number < linear.size(); ++number) {
    const std::string layer = layer_module(number);
    if (number == ple_layer) add_ple(builder, layer + ".ple", streams);
    add_hyper_connection(builder, layer + ".attn_hyper_connection", streams, true);
    if (linear[number]) {
      add_delta_net(builder, layer + ".linear_attn");
    } else {
      add_attention(builder, layer + ".self_attn", attention);
      add_indexer(builder, layer + ".self_attn.indexer", streams.hidden);
    }
    add_hyper_connection(builder, layer + ".mlp_hyper_connection", streams, true);
    add_experts_with_shared(builder, layer + ".mlp");
  }
  add_hyper_connection(builder, "model.hyper_connection_mixer", streams, false);
  add_output_head(builder);
  add_qwen_vision(builder);
  drop_speculative_head(builder);
}

}  // namespace

Family qwen4_exp() { return {"qwen4_exp", {"Qwen4ExpForConditionalGeneration"}, add_model}; }

}  // namespace checkpoint::family
