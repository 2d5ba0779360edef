// GLM-5.2: latent attention whose layers may reuse the selection of an earlier layer's indexer.
#include <algorithm>

#include "model/families/glm_blocks.h"
#include "model/families/registry.h"
#include "model/start/rope_needs.h"
#include "model/unsupported.h"

namespace checkpoint::glm_moe_dsa {
namespace {

constexpr LatentShape kDefaultShape = {2048, 512, 192, 64, 256};

// For each layer, whether it has an indexer of its own. transformers accepts three forms: a list of
// "full" and "shared", a string of F and S, or a period with an offset.
std::vector<bool> read_indexed_layers(const Json& text, std::uint64_t layers) {
  std::vector<bool> indexed;
  const Json listed = text["indexer_types"].or_else(text["index_topk_pattern"]);
  if (listed.is_text()) {
    for (const char kind : listed.text()) indexed.push_back(kind == 'F');
  } else if (listed) {
    for (const std::string& kind : listed.texts()) indexed.push_back(kind == "full");
    if (indexed.empty()) indexed.resize(layers);
  } else {
    const std::uint64_t period = std::max<std::uint64_t>(text["index_topk_freq"].integer_or(1), 1);
    const std::uint64_t offset = text["index_skip_topk_offset"].integer_or(2);
    for (std::uint64_t i = 1; i <= layers; ++i)
      indexed.push_back(i <= offset || (i - offset) % period == 0);
  }
  if (indexed.size() < layers) listed.reject("one for each layer");
  return indexed;
}

void add_model(SchemaBuilder& builder) {
  const Json& text = builder.config().text;
  refuse_attention_bias(text);
  const LatentShape shape = read_latent_shape(text, kDefaultShape);
  const std::vector<bool> indexed = read_indexed_layers(text, builder.layer_count());
  const std::uint64_t dense = text["first_k_dense_replace"].integer_or(3);
  if (dense >= builder.layer_count())
    builder.refuse("first_k_dense_replace leaves no layer with experts");
  std::vector<std::string> idle_indexers;
  add_embedding(builder);
  for (std::uint64_t number = 0; number < builder.layer_count(); ++number) {
    const std::string layer = layer_module(number);
    add_layer_norms(builder, layer);
    add_latent_attention(builder, layer + ".self_attn", shape);
    if (indexed[number]) {
      add_latent_indexer(builder, layer + ".self_attn.indexer", shape);
    } else {
      idle_indexers.push_back(layer + ".self_attn.indexer.");
    }
    add_glm_feed_forward(builder, layer + ".mlp", number >= dense);
  }
  add_final_norm(builder);
  add_output_head(builder);
  builder.drop_modules("indexer of a layer that reuses another's selection", idle_indexers);
  drop_speculative_layers(builder);
}

void check_start(StartNeeds& needs) {
  const Json& text = needs.config.text;
  const std::uint64_t rotated = read_latent_shape(text, kDefaultShape).rotary_width;
  require_rope_head(text["qk_rope_head_dim"], rotated);
  require_plain_rope(text);
  check_glm_feed_forward(text);
  const Json listed = text["indexer_types"].or_else(text["index_topk_pattern"]);
  if (!listed) refuse_nulls(text, {"index_topk_freq", "index_skip_topk_offset"});
  if (listed.is_text() && listed.text().find_first_not_of("FS") != std::string::npos)
    listed.reject("made of the letters F and S");
  if (listed.is_array() && !listed.truthy()) return;  // attention without any indexer
  if (!read_indexed_layers(text, read_layer_count(text["num_hidden_layers"])).front())
    refuse_value(listed.or_else(text["index_skip_topk_offset"]),
                 "models whose first layer has an indexer");
  require_positive(text, {"index_topk"});
  require_rope_head(text["index_head_dim"], read_indexer_width(text));
  require_rotated_part(text["qk_rope_head_dim"], static_cast<double>(rotated),
                       read_indexer_width(text));
}

}  // namespace

Family family() {
  return {.name = "glm_moe_dsa",
          .architectures = {"GlmMoeDsaForCausalLM"},
          .describe_tensors = add_model,
          .model_types = {"glm_moe_dsa"},
          .check_start = check_start};
}

}  // namespace checkpoint::glm_moe_dsa
