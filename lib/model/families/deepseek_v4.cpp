// DeepSeek-V4: attention over compressed keys, and MXFP4 experts, which the first layers choose by
// the token's id. Its sizes are not read from config.json, but from the settings file of the
// inference code that comes with the release.
#include <fmt/format.h>

#include <algorithm>

#include "model/config.h"
#include "model/families/deepseek_blocks.h"
#include "model/families/registry.h"
#include "model/rope.h"
#include "model/schema/architecture_tensors.h"
#include "model/start/needs.h"

namespace checkpoint::deepseek_v4 {
namespace {

constexpr std::string_view kSettingsName = "inference/config.json";
constexpr std::string_view kOtherSettingsName = "model_args.json";
// A layer with this compression ratio compresses overlapping windows of tokens, which doubles its
// compressor's rows, and has an indexer that chooses among them.
constexpr std::uint64_t kIndexedRatio = 4;

// The sizes of the Flash release, which the engine assumes for absent keys.
DeepSeekShape default_shape() {
  return {.vocabulary = 129280,
          .hidden = 4096,
          .layers = 43,
          .experts = 256,
          .expert_width = 2048,
          .heads = 64,
          .head_width = 512,
          .query_rank = 1024,
          .output_groups = 8,
          .output_rank = 1024,
          .index_heads = 64,
          .index_width = 128,
          .ratios = {0, 0, 4, 128, 4, 128, 4, 0},
          .norm_epsilon = 1e-6};
}

// Returns the settings, and the name of their file.
std::pair<Json, std::string_view> read_settings(const ModelConfig& config) {
  for (const std::string_view name : {kSettingsName, kOtherSettingsName}) {
    if (Json settings = config.read_sidecar(name)) return {settings, name};
  }
  const Path path = parent_of(config.root.file()) / kSettingsName;
  fail(
      code::kConfigMissing,
      {.message = fmt::format("{} is missing", path),
       .details = {"FreeToken takes this model's sizes from it, when converting and when serving."},
       .files = {std::string(kSettingsName)},
       .fix = "restore the file from where the model came"});
}

Compressor make_compressor(const StandardModules& modules, const std::string& module,
                           std::uint64_t ratio, std::uint64_t width) {
  const bool overlaps = ratio == kIndexedRatio;
  const std::uint64_t rows = overlaps ? 2 * width : width;
  return {.width = width,
          .values = make_linear(module + ".wkv", rows, modules.hidden),
          .pooling = {.tokens = ratio,
                      .gates = make_linear(module + ".wgate", rows, modules.hidden),
                      .place_bias = Parameter{module + ".ape", {ratio, rows}},
                      .overlaps = overlaps},
          .norm = modules.norm(module + ".norm", width)};
}

CompressedAttention read_attention(DeepSeekReader& reader, std::uint64_t layer) {
  const DeepSeekShape& shape = reader.shape();
  const StandardModules& modules = reader.modules();
  const std::string module = layer_module(layer) + ".attn";
  const std::uint64_t ratio = shape.ratios[layer];
  CompressedAttention attention = reader.attention(layer);
  attention.head_norm = modules.unit_norm();
  if (ratio != 0)
    attention.compressor =
        make_compressor(modules, module + ".compressor", ratio, shape.head_width);
  if (ratio != kIndexedRatio) return attention;
  attention.indexer = reader.index_queries(module + ".indexer", attention.rope);
  attention.index_keys =
      make_compressor(modules, module + ".indexer.compressor", ratio, shape.index_width);
  return attention;
}

MixtureOfExperts read_mixture(DeepSeekReader& reader, const Json& settings, std::uint64_t layer) {
  MixtureOfExperts mixture = reader.mixture(layer);
  Routing& routing = mixture.routing;
  const std::string& module = mixture.router.module;
  routing.renormalize = routing.scoring != Scoring::kSoftmax;
  if (layer < settings["n_hash_layers"].integer_or(3)) {
    routing.experts_per_token = settings["n_activated_experts"].dimension_or(6);
    routing.experts_by_token = {module + ".tid2eid",
                                {reader.shape().vocabulary, routing.experts_per_token},
                                {DType::kI32, DType::kI64}};
  } else {
    routing.bias = {module + ".bias", {mixture.experts.count}};
  }
  return mixture;
}

Architecture read_architecture(const ModelConfig& config) {
  const Json settings = read_settings(config).first;
  DeepSeekReader reader(settings, default_shape());
  std::vector<Layer> layers;
  for (std::uint64_t number = 0; number < reader.shape().layers; ++number) {
    layers.push_back(reader.layer(number, read_attention(reader, number),
                                  read_mixture(reader, settings, number), StreamInput::kOwnShares));
  }
  return reader.finish(std::move(layers), {reader.streams().of_head("model.hc_head")},
                       "model.head");
}

void add_compressor(SchemaBuilder& builder, const Compressor& compressor) {
  add_tensors(builder, compressor.pooling.place_bias.value());
  add_copied_linear(builder, compressor.values);
  add_copied_linear(builder, compressor.pooling.gates.value());
  add_tensors(builder, compressor.norm);
}

void add_attention_parts(SchemaBuilder& builder, const CompressedAttention& attention) {
  const Linear& output = attention.grouped_output;  // the engine needs it in BF16
  add_dequantized_linear(builder, output.module, output.rows(), output.columns).name =
      output.weight_name();
  if (attention.compressor) add_compressor(builder, *attention.compressor);
  if (!attention.indexer) return;
  add_index_queries(builder, *attention.indexer);
  add_compressor(builder, std::get<Compressor>(attention.index_keys));
}

// A model that takes images has both biases in every layer, though a text needs at most one.
void add_routing(SchemaBuilder& builder, const MixtureOfExperts& mixture, bool takes_images) {
  const Routing& routing = mixture.routing;
  const std::string& module = mixture.router.module;
  if (routing.experts_by_token) add_tensors(builder, *routing.experts_by_token);
  if (takes_images || routing.bias) builder.copy(module + ".bias", {mixture.experts.count});
  if (takes_images) builder.copy(module + ".bias_vl", {mixture.experts.count});
}

// The engine's loader builds a tower if config.json declares one, but its converter keeps one if
// the settings file does. A tower that only the settings declare is therefore optional.
void add_vision(SchemaBuilder& builder, const Json& settings, std::uint64_t hidden) {
  const bool required = builder.config().root["vision_n_layers"].truthy();
  const Json source = required ? builder.config().root : settings;
  add_tower(builder, source["vision_n_layers"].truthy() ? source : Json(), required,
            deepseek_tower_prefixes(), [&](SchemaBuilder& tower, const Json& vision) {
              add_deepseek_tower(tower,
                                 {read_layer_count(vision["vision_n_layers"]),
                                  vision["vision_dim"].dimension_or(1024),
                                  vision["vision_inter_dim"].dimension_or(2816),
                                  vision["vision_patch_size"].dimension_or(14),
                                  vision["vision_downsample_ratio"].dimension_or(3)},
                                 hidden);
              tower.copy("visual.image_pad", {hidden});
            });
}

void add_model(SchemaBuilder& builder, Architecture& architecture) {
  const auto [settings, file] = read_settings(builder.config());
  builder.require_file(std::string(file));
  begin_deepseek(builder, architecture);
  for (const Layer& layer : architecture.layers) {
    add_deepseek_layer(builder, layer);
    add_attention_parts(builder, std::get<CompressedAttention>(layer.mixer));
    add_routing(builder, std::get<MixtureOfExperts>(layer.feed_forward),
                settings["vision_n_layers"].truthy());
  }
  add_tensors(builder, std::get<StreamConnection>(architecture.head_connection).weights.value());
  add_copied_linear(builder, architecture.head.linear);
  add_vision(builder, settings, architecture.hidden);
}

void require_known_ratios(const Json& ratios) {
  for (const Json& ratio : ratios.elements()) {
    if (ratio.integer() != 0 && ratio.integer() != kIndexedRatio && ratio.integer() != 128)
      refuse_value(ratio, "0, 4 or 128");
  }
}

// The engine does not use config.json's lists, but transformers checks them. Unlike in other
// families, they may go on for the speculative layers.
void check_layer_lists(const Json& root) {
  const std::uint64_t layers = root["num_hidden_layers"].integer_or(default_shape().layers);
  const Json types = root["layer_types"];
  if (!types) require_known_ratios(root["compress_ratios"]);
  for (const Json& list : {types.or_else(root["compress_ratios"]), root["mlp_layer_types"]}) {
    if (list && list.elements().size() < layers) require_one_per_layer(list, layers);
  }
  require_layer_kinds(
      types, types.elements().size(),
      {"sliding_attention", "compressed_sparse_attention", "heavily_compressed_attention"});
  require_layer_kinds(root["mlp_layer_types"], root["mlp_layer_types"].elements().size(),
                      {"hash_moe", "moe"});
}

void check_tower(StartNeeds& needs, std::uint64_t hidden) {
  const Json& root = needs.config.root;
  if (!root["vision_n_layers"]) return;
  if (!root["vision_n_layers"].truthy()) {
    needs.flags.push_back(
        {{"--text-model-only"},
         "vision_n_layers is 0 and not left out, so it looks for a vision tower"});
    return;
  }
  require_keys(root, {"vision_dim", "vision_n_heads", "vision_inter_dim", "vision_patch_size",
                      "vision_rope_theta", "vision_downsample_ratio", "vision_max_n_token",
                      "vision_min_pixels", "vision_max_wh_ratio"});
  require_positive(root, {"vision_rope_theta", "vision_max_n_token", "vision_max_wh_ratio"});
  require_tower_heads(root["vision_n_heads"], 16, root["vision_dim"].dimension());
  if (root["hidden_size"].dimension_or(default_shape().hidden) != hidden)
    root["hidden_size"].reject(fmt::format("{}, as in {}", hidden, kSettingsName));
}

void check_start(StartNeeds& needs) {
  const ModelConfig& config = needs.config;
  const Json settings =
      config.read_sidecar(kSettingsName).or_else(config.read_sidecar(kOtherSettingsName));
  const DeepSeekShape defaults = default_shape();
  check_deepseek_start(needs, settings, "encoding/encoding_dsv4.py");
  refuse_nulls(settings, {"n_hash_layers", "compress_ratios", "vision_n_layers"});
  require_known_ratios(settings["compress_ratios"]);
  read_experts_per_token(settings["n_activated_experts"], 6,
                         settings["n_routed_experts"].dimension_or(defaults.experts));
  needs.has_own_layer_lists = true;
  if (needs.loader == ConfigLoader::kTransformers) {
    check_layer_lists(config.root);
    const Json rope = rope_object(config.root);
    require_scaling_keys(rope, rope_type_of(rope).text_or("default"));
  }
  check_tower(needs, settings["dim"].dimension_or(defaults.hidden));
}

}  // namespace

Family family() {
  return {.name = "deepseek_v4",
          .architectures = {"DeepseekV4ForCausalLM"},
          .map_names = map_deepseek_names,
          .read_architecture = read_architecture,
          .add_decoder = add_model,
          .model_types = {"deepseek_v4"},
          .takes_plain_json = true,
          .check_start = check_start,
          .dialects = {dialect::kUnquantized, dialect::kFp8}};
}

}  // namespace checkpoint::deepseek_v4
