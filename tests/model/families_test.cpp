// The schemas and architectures that the families derive from configs, without any weights.
#include <nlohmann/json.hpp>
#include <set>

#include "fixtures/description.h"
#include "model/architecture.h"
#include "model/families/registry.h"
#include "model/schema/schema.h"
#include "support/catch.h"
#include "support/manifest.h"
#include "support/reports.h"

namespace checkpoint::test {
namespace {

using fixtures::Description;

// Reads the config and its sidecars straight from the description, without writing any file.
Schema schema_of(const Description& description) {
  ModelConfig config;
  config.root = Json::parse(description.at("config").dump(), "config.json");
  config.text = config.root["text_config"].or_else(config.root);
  config.quantization = config.root["quantization_config"];
  config.architecture = config.root["architectures"].texts().front();
  config.model_type = config.root["model_type"].text_or("");
  config.read_sidecar = [&](std::string_view name) {
    const Description sidecar = description.value("sidecars", Description::object())
                                    .value(std::string(name), Description());
    return sidecar.is_object() ? Json::parse(sidecar.dump(), std::string(name)) : Json();
  };
  return make_schema(config);
}

Description patched(const std::string& fixture, const std::string& config_patch) {
  return fixtures::describe_fixture(fixture, R"({"config": )" + config_patch + "}");
}

bool has_tensor(const Schema& schema, const std::string& name) {
  return std::ranges::count(schema.tensors, name, &TensorSpec::name) > 0;
}

// The first fixture of each family.
std::map<std::string, std::string> fixture_by_family() {
  std::map<std::string, std::string> names;
  for (const std::string& name : fixtures_with_manifest()) {
    const Description description = fixtures::describe_fixture(name);
    names.emplace(schema_of(description).family, name);
  }
  return names;
}

struct Refusal {
  std::string fixture;
  std::string patch;
  std::string code;
  std::string words;
};

}  // namespace

TEST_CASE("every family has a fixture that the engine has judged") {
  const auto fixtures = fixture_by_family();
  for (const Family& family : families()) {
    CAPTURE(family.name);
    CHECK(fixtures.contains(std::string(family.name)));
  }
}

TEST_CASE("a family takes the dialects that it lists, and no others") {
  // For each dialect, a quantization_config that leaves the dense layers unquantized.
  const std::map<std::string_view, std::string> settings = {
      {dialect::kUnquantized, "null"},
      {dialect::kModelOpt,
       R"({"quant_method": "modelopt", "quant_algo": "NVFP4", "ignore": ["*"]})"},
      {dialect::kFp8,
       R"({"quant_method": "fp8", "weight_block_size": [128, 128], "modules_to_not_convert": ["*"]})"},
      {dialect::kCompressedTensors, R"({"quant_method": "compressed-tensors"})"},
      {dialect::kMxfp4, R"({"quant_method": "mxfp4"})"}};
  for (const auto& [name, fixture] : fixture_by_family()) {
    const Family& family = *std::ranges::find(families(), name, &Family::name);
    for (const auto& [dialect, text] : settings) {
      Description description = fixtures::describe_fixture(fixture);
      description["config"]["quantization_config"] = Description::parse(text);
      const std::string outcome = codes_of(report_of([&] { schema_of(description); }));
      CAPTURE(family.name, text);
      CHECK(outcome ==
            (std::ranges::count(family.dialects, dialect) > 0 ? "" : "unsupported.quantization"));
    }
  }
}

TEST_CASE("what FreeToken cannot serve is refused by name") {
  const std::string model = "unsupported.model";
  const std::string quantization = "unsupported.quantization";
  const std::string fp8 =
      R"({"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128])";
  const std::vector<Refusal> refusals = {
      {"glm-dsa", R"({"architectures": ["Glm4MoeForCausalLM"], "model_type": "glm4_moe"})", model,
       "glm4_moe"},
      {"gemma4", R"({"text_config": {"hidden_size_per_layer_input": 256}})", model,
       "per-layer inputs"},
      {"gemma4", R"({"vision_config": {"use_clipped_linears": true}})", model,
       "use_clipped_linears"},
      {"flint", R"({"mlp_only_layers": [1]})", model, "dense layers to come first"},
      {"minimax-m3", R"({"text_config": {"moe_layer_freq": [1, 0]}})", model,
       "dense layers to come first"},
      {"glm5-next", R"({"text_config": {"mhc": false}})", model, "mhc"},
      {"muse-glimmer", R"({"text_config": {"attention_bias": true}})", model, "attention_bias"},
      {"qwen3.5", R"({"text_config": {"attention_bias": true}})", model, "attention_bias"},
      {"qwen4-bf16", R"({"text_config": {"attention_bias": true}})", model, "attention_bias"},
      {"minimax-m2", R"({"attention_bias": true})", model, "attention_bias"},
      {"minimax-m3", R"({"text_config": {"attention_bias": true}})", model, "attention_bias"},
      {"gpt-oss", R"({"quantization_config": {"modules_to_not_convert": ["*.experts"]}})",
       quantization, "only as MXFP4"},
      {"qwen3-vl-moe", fp8 + "}}", quantization, "experts of qwen3_vl only unquantized"},
      {"qwen3-vl", fp8 + R"(, "ignored_layers": ["model.visual"]}})", quantization,
       "only ignored_layers says"},
      {"glm5-next", fp8 + R"(, "modules_to_not_convert": ["kv_b_proj"]}})", quantization,
       "self_attn.q_proj"},
      {"glm-dsa", fp8 + "}}", quantization, "kv_b_proj only unquantized"},
      {"minimax-m2", R"({"quantization_config": {"weight_scale_encoding": "csf_32x2_v1"}})",
       quantization, "csf_32x2_v1"}};
  for (const Refusal& refusal : refusals) {
    const Report report = report_of([&] { schema_of(patched(refusal.fixture, refusal.patch)); });
    CAPTURE(refusal.fixture, refusal.patch, text_of(report));
    CHECK(codes_of(report) == refusal.code);
    CHECK(contains(text_of(report), refusal.words));
  }
}

TEST_CASE("a setting that only the inference needs cannot keep a model from converting") {
  const std::string unsupported = "unsupported.model";
  const std::string invalid = "json.value";
  const std::vector<Refusal> faults = {
      {"llama", R"({"hidden_act": "gelu"})", unsupported, "gelu"},
      {"llama", R"({"rms_norm_eps": "small"})", invalid, "rms_norm_eps"},
      {"llama", R"({"rope_scaling": {"rope_type": "longrope"}})", unsupported, "longrope"},
      {"llama", R"({"rope_scaling": {"rope_type": "yarn"}})", invalid, "factor"},
      // Of two faults, the first that is read is the one that counts.
      {"llama", R"({"hidden_act": "gelu", "rope_theta": -1})", unsupported, "gelu"},
      {"qwen3-moe", R"({"num_experts_per_tok": 6})", invalid, "num_experts_per_tok"},
      {"qwen3.5", R"({"text_config": {"rope_parameters": {"partial_rotary_factor": 2}}})",
       unsupported, "RoPE"},
      {"qwen4-bf16", R"({"text_config": {"indexer_budget": 1}})", invalid, "indexer_budget"},
      {"qwen4-bf16", R"({"text_config": {"output_gate_type": "tanh"}})", invalid, "output_gate"},
      {"qwen4-bf16", R"({"text_config": {"eos_token_id": null}})", invalid, "eos_token_id"}};
  const auto shapes_of = [](const Schema& schema) {
    std::vector<std::pair<std::string, Shape>> shapes;
    for (const TensorSpec& spec : schema.tensors) shapes.emplace_back(spec.name, spec.shape);
    return shapes;
  };
  for (const Refusal& fault : faults) {
    CAPTURE(fault.fixture, fault.patch);
    const Schema intact = schema_of(patched(fault.fixture, "{}"));
    const Schema schema = schema_of(patched(fault.fixture, fault.patch));
    CHECK(shapes_of(schema) == shapes_of(intact));
    CHECK_FALSE(intact.architecture->inference_fault);
    const std::optional<Failure>& failure = schema.architecture->inference_fault;
    REQUIRE(failure);
    CHECK(failure->code().name == fault.code);
    CHECK(contains(failure->what(), fault.words));
  }
}

TEST_CASE("GLM-5.2's indexers follow the list, else the pattern, else the period") {
  const auto indexed = [](const std::string& patch) {
    const Schema schema = schema_of(patched("glm-dsa", patch));
    std::string layers;
    for (const char layer : {'0', '1', '2'}) {
      if (has_tensor(schema, std::string("model.layers.") + layer + ".self_attn.indexer.wk.weight"))
        layers += layer;
    }
    return layers;
  };
  CHECK(
      indexed(R"({"indexer_types": ["full", "shared", "shared"], "index_topk_pattern": "FFS"})") ==
      "0");
  CHECK(indexed(R"({"index_topk_pattern": "FFS"})") == "01");
  CHECK(indexed(R"({"index_topk_freq": 2, "index_skip_topk_offset": null})") == "01");
  CHECK(indexed(R"({"index_topk_freq": null})") == "012");
}

TEST_CASE("DeepSeek's schemas name what the engine reads while it serves") {
  CHECK(schema_of(patched("deepseek-v4", "{}")).served_files ==
        std::vector<std::string>{"inference/config.json"});
  // A real table has more rows than any other tensor may have.
  const Schema schema = schema_of(
      patched("deepseek-v41", R"({"text_config": {"engram_num_embeddings": [384000000]}})"));
  REQUIRE(schema.side_tables.size() == 1);
  const std::vector<Input>& tensors = schema.side_tables.front().tensors;
  CHECK(tensors.at(0).name == "layers.1.engram.embed.weight");
  CHECK(tensors.at(0).shape == Shape{384'000'000, 64});
  CHECK(tensors.at(1).name == "layers.1.engram.embed.scale");
  CHECK(tensors.at(1).shape == Shape{384'000'000, 2});
}

TEST_CASE("no number in a config gives an empty tensor, or anything but a named refusal") {
  for (const auto& [family, fixture] : fixture_by_family()) {
    const Description original = fixtures::describe_fixture(fixture);
    const Description values = original.flatten();
    std::set<std::string> faults;
    for (const auto& value : values.items()) {
      if (!value.value().is_number_integer()) continue;
      for (const std::int64_t number : {0, 1, 1 << 24}) {
        Description description = original;
        description[Description::json_pointer(value.key())] = number;
        const Report report = report_of([&] {
          for (const TensorSpec& spec : schema_of(description).tensors) {
            if (element_count(spec.shape) == 0) throw std::logic_error(spec.name + " is empty");
          }
        });
        if (contains(codes_of(report), "run.failed"))
          faults.insert(value.key() + ": " + text_of(report));
      }
    }
    CAPTURE(fixture, faults);
    CHECK(faults.empty());
  }
}

}  // namespace checkpoint::test
