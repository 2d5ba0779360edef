// GLM-5.2: latent attention whose layers may reuse the selection of an earlier layer's indexer.
#include <algorithm>

#include "model/config.h"
#include "model/families/glm_blocks.h"
#include "model/families/registry.h"
#include "model/start/needs.h"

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

Architecture read_architecture(const ModelConfig& config) {
  const Json& text = config.text;
  refuse_attention_bias(text);
  const LatentShape shape = read_latent_shape(text, kDefaultShape);
  DecoderReader reader(config, NormWeights::kAsUsed, {kGlmNormEpsilon});
  const std::vector<bool> indexed = read_indexed_layers(text, reader.layer_count());
  const std::uint64_t dense = text["first_k_dense_replace"].integer_or(3);
  if (dense >= reader.layer_count())
    refuse_model(text, "first_k_dense_replace leaves no layer with experts");
  Rope rope;
  Rope index_rope;
  reader.for_inference([&] {
    rope = index_rope = read_rope(text, shape.rotary_width, {});
    rope.is_at_end = true;
    // The engine reads these two keys. transformers always pairs neighbours, as the releases ask.
    rope.pairs_neighbours = text["rope_interleave"].flag_or(true);
    index_rope.pairs_neighbours = text["indexer_rope_interleave"].flag_or(false);
    if (std::ranges::count(indexed, true) > 0)
      rotated_width(text, shape.rotary_width, read_indexer_width(text));
  });
  std::vector<Layer> layers;
  for (std::uint64_t layer = 0; layer < reader.layer_count(); ++layer) {
    LatentAttention attention = read_latent_attention(reader, layer, shape);
    attention.rope = rope;
    if (indexed[layer]) {
      attention.indexer = read_latent_indexer(reader, attention_module(layer) + ".indexer", shape);
      attention.indexer->queries.rope = index_rope;
    }
    layers.push_back(reader.pre_norm_layer(layer, attention,
                                           read_glm_feed_forward(reader, layer, layer >= dense)));
  }
  return reader.finish(std::move(layers));
}

void describe_tensors(SchemaBuilder& builder) {
  const std::vector<bool> indexed =
      read_indexed_layers(builder.config().text, builder.layer_count());
  std::vector<std::string> idle_indexers;
  for (std::uint64_t layer = 0; layer < builder.layer_count(); ++layer) {
    if (!indexed[layer]) idle_indexers.push_back(attention_module(layer) + ".indexer.");
  }
  builder.drop_modules("indexer of a layer that reuses another's selection", idle_indexers);
  drop_speculative_layers(builder);
}

void check_start(StartNeeds& needs) {
  const Json& text = needs.config.text;
  const std::uint64_t rotated = read_latent_shape(text, kDefaultShape).rotary_width;
  require_rope_head(text["qk_rope_head_dim"], rotated);
  require_plain_rope(needs);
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
          .read_architecture = read_architecture,
          .describe_tensors = describe_tensors,
          .model_types = {"glm_moe_dsa"},
          .check_start = check_start};
}

}  // namespace checkpoint::glm_moe_dsa
