// What the engine needs of a config in order to start. Each verdict is that of FreeToken 0.2.1's
// loader on the same change, or follows from an assertion in its attention back ends.
#include <nlohmann/json.hpp>

#include "fixtures/description.h"
#include "model/schema/schema.h"
#include "model/start/start_check.h"
#include "support/catch.h"
#include "support/memory_file_system.h"
#include "support/reports.h"

namespace checkpoint::test {
namespace {

// A change is a JSON merge patch for the fixture's config, in which the text "null" sets a null.
struct ConfigChange {
  std::string fixture;
  std::string patch;
  std::string words = {};  // that the finding must have
};

std::string in_text(const std::string& members) { return R"({"text_config": {)" + members + "}}"; }

std::string in_tower(const std::string& members) {
  return R"({"vision_config": {)" + members + "}}";
}

Report start_report(const ConfigChange& change, bool has_tower = true) {
  const fixtures::Description description =
      fixtures::describe_fixture(change.fixture, R"({"config": )" + change.patch + "}");
  std::string text = description.at("config").dump();
  for (auto at = text.find(R"("null")"); at != std::string::npos; at = text.find(R"("null")"))
    text.replace(at, 6, "null");
  MemoryFileSystem fs;
  const Path folder = "/model";
  fs.put(folder / "config.json", text);
  fs.put(folder / "own.py", "");
  const fixtures::Description sidecars =
      description.value("sidecars", fixtures::Description::object());
  for (const auto& sidecar : sidecars.items())
    fs.put(folder / sidecar.key(), sidecar.value().dump());

  const ModelConfig config = read_config(fs, folder);
  make_schema(config);
  Report report;
  check_start(config,
              {list_tree(fs, folder), has_tower, [](const std::string& /*name*/) { return ""; }},
              report);
  return report;
}

void check_refused(std::string_view code, const std::vector<ConfigChange>& changes) {
  for (const ConfigChange& change : changes) {
    const Report report = start_report(change);
    CAPTURE(change.fixture, change.patch, text_of(report));
    CHECK(codes_of(report) == code);
    CHECK(contains(text_of(report), change.words));
  }
}

void check_starts(const std::vector<ConfigChange>& changes) {
  for (const ConfigChange& change : changes) {
    CAPTURE(change.fixture, change.patch);
    CHECK(text_of(start_report(change)).empty());
  }
}

}  // namespace

TEST_CASE("the engine starts from every fixture, with no flag") {
  for (const std::string& name : fixtures::fixture_names()) check_starts({{name, "{}"}});
}

TEST_CASE("a head that RoPE rotates has one of four widths") {
  const std::string narrow = R"("head_dim": 32)";
  for (const char* name :
       {"llama", "mistral", "qwen2", "qwen3", "qwen3-moe", "gpt-oss", "flint", "minimax-m2"})
    check_refused("unsupported.model", {{name, "{" + narrow + "}", "head_dim is 32"}});
  for (const char* name :
       {"qwen3-vl", "qwen3.5", "qwen4-bf16", "gemma4", "muse-glimmer", "minimax-m3"})
    check_refused("unsupported.model", {{name, in_text(narrow), "64, 128, 256 or 512"}});
  check_refused("unsupported.model",
                {{"llama", R"({"head_dim": null})", "without head_dim a head is 32 wide"},
                 {"gemma4", in_text(R"("global_head_dim": 96)"), "global_head_dim is 96"},
                 {"gemma4-moe", in_text(R"("per_layer_config": {"1": {"head_dim": 96}})"),
                  "1.head_dim is 96"},
                 {"glm-dsa", R"({"qk_rope_head_dim": 32})", "qk_rope_head_dim is 32"},
                 {"glm-dsa", R"({"index_head_dim": 96})", "index_head_dim is 96"}});
  check_starts({{"llama", R"({"head_dim": 512})"},
                {"qwen3", R"({"head_dim": null})"},
                {"deepseek-v41", in_text(R"("head_dim": 160)")}});
}

TEST_CASE("RoPE has a type that the family implements, with that type's keys") {
  const std::string linear = R"("rope_scaling": {"type": "linear", "factor": 2.0})";
  const std::string yarn = R"("rope_scaling": {"rope_type": "yarn", "factor": 2.0})";
  check_refused(
      "unsupported.model",
      {{"llama", "{" + linear + "}", R"(rope_scaling.type is "linear")"},
       {"gpt-oss", R"({"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}})", "dynamic"},
       {"minimax-m2", "{" + linear + "}", "default, llama3, yarn"},
       {"qwen3.5", in_text(linear), "linear"},
       {"flint", "{" + yarn + "}", "rope_scaling"},
       {"minimax-m3", in_text(yarn), "only default"},
       {"gemma4", in_text(R"("rope_parameters": {"sliding_attention": {"rope_theta": 10.0},
         "full_attention": {"rope_type": "yarn", "factor": 2.0, "rope_theta": 10.0}})"),
        "default, proportional"},
       {"qwen2", R"({"rope_scaling": {"rope_type": "default", "mrope_section": [12, 10, 10]}})",
        "mrope_section"},
       {"minimax-m2", R"({"rotary_dim": 33})", "rotary_dim is 33"},
       {"qwen3.5", in_text(R"("rope_parameters": {"partial_rotary_factor": 0.3})"), "not on 19"},
       {"qwen3-vl", in_text(R"("rope_scaling": {"mrope_section": [2, 15, 15]})"), "interleaved"}});
  check_refused(
      "json.value",
      {{"llama", R"({"rope_scaling": {"rope_type": "yarn"}})", "factor is missing"},
       {"llama", R"({"rope_scaling": {"rope_type": "llama3", "factor": 8.0}})", "low_freq_factor"},
       {"qwen3-moe", R"({"rope_theta": "null"})", "rope_theta is null"},
       {"qwen3-vl", in_text(R"("head_dim": 128)"), "64 rotated pairs"},
       {"gemma4", in_text(R"("rope_parameters": {"rope_theta": 10.0})"), "sliding_attention"}});
  check_starts(
      {{"llama", "{" + yarn + "}"},
       {"llama", R"({"rope_theta": "null", "rope_scaling": "null"})"},
       {"llama", R"({"rope_scaling": {"rope_type": "proportional"}})"},
       {"qwen4-bf16", in_text(R"("rope_parameters": {"rope_type": "yarn", "factor": 4})")}});
}

TEST_CASE("a key that transformers 5.27 saves in another form is named") {
  const std::string saved = R"("rope_parameters": {"rope_type": "default", "rope_theta": 10000.0})";
  check_starts({{"flint", "{" + saved + "}"}});
  check_refused(
      "json.value",
      {{"flint", R"({"rope_theta": null, )" + saved + "}", "10000.0 as in rope_parameters"},
       {"flint", R"({"rope_theta": 5.0, )" + saved + "}", "rope_theta is 5"}});
}

TEST_CASE("an activation is one that the engine computes") {
  check_refused(
      "unsupported.model",
      {{"llama", R"({"hidden_act": "relu"})", R"("relu", but FreeToken takes only silu, gelu)"},
       {"qwen2", R"({"hidden_act": "swish"})", "swish"},
       {"qwen3-vl", in_text(R"("hidden_act": "gelu_pytorch_tanh")"), "gelu_pytorch_tanh"},
       {"flint", R"({"hidden_act": "gelu"})", "gelu"},
       {"flint", R"({"router_score_function": "softmax"})", "sigmoid"},
       {"muse-glimmer", R"({"projector_hidden_act": "silu"})", "projector_hidden_act"},
       {"glm5-next", in_tower(R"("hidden_act": "gelu")"), "vision_config.hidden_act"},
       {"minimax-m3", in_tower(R"("hidden_act": "silu")"), "only gelu"},
       // The engine starts from these two, but computes with another activation.
       {"qwen3-moe", R"({"hidden_act": "gelu"})", "only silu"},
       {"gemma4", in_text(R"("hidden_activation": "silu")"), "hidden_activation"}});
  check_starts(
      {{"llama", R"({"hidden_act": "gelu"})"}, {"qwen3-moe", R"({"hidden_act": "swish"})"}});
}

TEST_CASE("model_type decides which defaults a config has") {
  check_refused(
      "json.value",
      {{"llama", R"({"model_type": null})", "model_type is missing"},
       {"flint", R"({"model_type": null})", "model_type is missing"},
       {"llama", R"({"model_type": "qwen3_vl"})", "for LlamaForCausalLM: llama"},
       {"llama", R"({"model_type": "my_moe"})", "experts"},
       {"llama", R"({"model_type": "mine", "rms_norm_eps": null})", "rms_norm_eps is missing"},
       {"llama", R"({"model_type": "mine", "rope_scaling": {"type": "yarn", "factor": 2}})",
        "rope_type is missing"},
       {"llama", R"({"model_type": "qwen3", "hidden_size": 256, "head_dim": null})",
        "head_dim is missing"},
       {"qwen3.5", R"({"model_type": "qwen3_5_moe"})", "num_experts"},
       {"qwen3.5", R"({"model_type": "qwen3_5_text"})", "has a text_config"},
       {"qwen3-vl", R"({"model_type": "qwen3_vl_moe"})", "qwen3_vl for"},
       {"gemma4-moe", R"({"model_type": "gemma4", "vision_config": {"head_dim": 16}})",
        "gemma4_unified"},
       {"flint", R"({"norm_topk_prob": null})", "norm_topk_prob is missing"}});
  check_starts(
      {{"llama", R"({"model_type": "mine"})"},
       {"mistral", R"({"model_type": "llama"})"},
       {"llama", R"({"rms_norm_eps": null})"},
       {"minimax-m2", R"({"model_type": null, "auto_map": {"AutoConfig": "own.Config"}})"}});
}

TEST_CASE("a value has the type that transformers' class declares") {
  check_refused("json.value",
                {{"llama", R"({"rms_norm_eps": 1})", "with a decimal point"},
                 {"llama", R"({"vocab_size": 384.0})", "without a decimal point"},
                 {"llama", R"({"use_cache": "null"})", "true or false"},
                 {"llama", R"({"eos_token_id": ["</s>"]})", "a list of whole numbers"},
                 {"qwen3", R"({"hidden_size": 256, "head_dim": "null"})", "head_dim is null"},
                 {"glm5-next", in_tower(R"("swiglu_limit": 10)"), "vision_config.swiglu_limit"},
                 {"gemma4", in_text(R"("use_bidirectional_attention": "some")"), "'vision'"},
                 {"llama", R"({"dtype": "auto"})", "bfloat16, float16 or float32"}});
  check_starts({{"llama", R"({"hidden_size": 256, "head_dim": "null", "eos_token_id": [1, 2]})"},
                {"gpt-oss", R"({"swiglu_limit": 7})"}});
}

TEST_CASE("a list of layers has an entry of a known kind for each") {
  const std::string three =
      R"("layer_types": ["full_attention", "full_attention", "full_attention"])";
  const std::string full = R"("layer_types": ["full_attention", "full_attention"])";
  check_refused(
      "json.value",
      {{"qwen3", "{" + three + "}", "one for each of the 2 layers"},
       {"gpt-oss", "{" + three + "}", "layer_types is a list of 3"},
       {"llama", R"({"layer_types": ["full", "full"]})", "layer_types[0]"},
       {"qwen3.5", in_text(R"("layer_types": ["linear_attention", "indexed_attention"])"),
        "layer_types[1]"},
       {"glm-dsa", R"({"mlp_layer_types": ["dense"]})", "mlp_layer_types"},
       {"minimax-m3", in_text(R"("moe_layer_freq": [0, 1, 1])"), "moe_layer_freq"},
       {"muse-glimmer", in_tower(R"("layer_types": ["sliding_attention"])"), "window_attention"},
       {"deepseek-v4", R"({"num_hidden_layers": 2, "compress_ratios": [4]})", "compress_ratios"},
       {"deepseek-v41", in_text(R"("kv_source_layer_ids": [1])"), "compress_ratios[2]"}});
  check_refused("unsupported.model",
                {{"gemma4", in_text(full), "some sliding_attention"},
                 {"muse-glimmer", in_text(full), "layer_rope_theta"},
                 {"flint", R"({"no_rope_layer_indices": [1]})", "no_rope_layer_indices"},
                 {"glm-dsa", R"({"index_topk_pattern": "SFF"})", "first layer"}});
  check_starts({{"qwen3", "{" + full + "}"},
                {"deepseek-v4", R"({"num_hidden_layers": 2, "compress_ratios": [128, 4, 0]})"}});
}

TEST_CASE("a family's settings agree with each other, and with what the engine implements") {
  check_refused(
      "json.value",
      {{"llama", R"({"num_attention_heads": 6})", "a divisor of hidden_size"},
       {"qwen3", R"({"num_key_value_heads": 3})", "a divisor of num_attention_heads"},
       {"gpt-oss", R"({"num_experts_per_tok": 4})", "at most the number of experts, 3"},
       {"gemma4-moe", in_text(R"("top_k_experts": null)"), "top_k_experts"},
       {"qwen4-bf16", in_text(R"("indexer_budget": 17)"), "a multiple of indexer_compress_ratio"},
       {"qwen4-bf16", in_text(R"("hc_count": 1)"), "hc_count"},
       {"qwen4-bf16", in_text(R"("rope_parameters": {"partial_rotary_factor": "null"})"),
        "partial_rotary_factor"},
       {"deepseek-v4", R"({"rope_scaling": {"rope_type": "yarn"}})", "factor"},
       {"glm5-next", in_text(R"("rope_theta": "null")"), "rope_theta"},
       {"qwen4-bf16", in_text(R"("eos_token_id": null)"), "eos_token_id"},
       {"qwen3-vl", in_tower(R"("num_heads": 3)"), "the vision tower's width"},
       {"glm5-next", in_text(R"("num_key_value_heads": null)"), "equal to num_attention_heads"},
       {"glm5-next", in_text(R"("index_topk": 17)"), "a multiple of index_kpool"},
       {"muse-glimmer", R"({"out_hidden_size": null})", "merged width, 128"},
       {"deepseek-v4", R"({"vision_min_pixels": null})", "vision_min_pixels"},
       {"deepseek-v41", in_text(R"("engram_compressed_vocab_size": null)"), "compressed_vocab"}});
  check_refused("unsupported.model",
                {{"qwen3.5", in_tower(R"("deepstack_visual_indexes": [0])"), "an empty list"},
                 {"qwen4-bf16", in_text(R"("indexer_budget": 12, "indexer_compress_ratio": 3)"),
                  "powers of two"},
                 {"glm5-next", in_text(R"("mla_use_nope": null)"), "mla_use_nope"},
                 {"glm5-next", in_text(R"("index_kpool_compress": false)"), "index_kpool_compress"},
                 {"minimax-m3", in_text(R"("sparse_attention_config": {"sparse_topk_blocks": 64})"),
                  "1 to 63"},
                 {"minimax-m3", in_text(R"("sparse_attention_config": {"sparse_index_dim": 128})"),
                  "head_dim"},
                 {"minimax-m3", in_text(R"("scoring_func": "softmax")"), "sigmoid"},
                 {"deepseek-v41", in_text(R"("n_shared_experts": 2)"), "n_shared_experts"}});
}

TEST_CASE("only the module that auto_map names for the config must be there") {
  check_refused("file.missing",
                {{"llama", R"({"auto_map": {"AutoConfig": "lost.Config"}})", "lost.py"}});
  check_refused("json.value", {{"llama", R"({"auto_map": {"AutoConfig": "own"}})", "its class"}});
  check_starts(
      {{"llama", R"({"auto_map": {"AutoConfig": "own.Config", "AutoModel": "lost.Model"}})"},
       {"llama", R"({"auto_map": {"AutoConfig": "acme/base--lost.Config"}})"}});
}

TEST_CASE("an added rope_scaling must not hide a setting in rope_parameters") {
  const auto beside = [](const std::string& hidden, const std::string& repeated = "") {
    return R"("rope_theta": null, "rope_parameters": {)" + hidden +
           R"(}, "rope_scaling": {"rope_type": "yarn", "factor": 4.0)" + repeated + "}";
  };
  const std::string base = R"("rope_theta": 1000000.0)";
  const std::string sections = R"(, "mrope_section": [3, 3, 2], "mrope_interleaved": true)";
  check_refused(
      "json.value",
      {{"qwen3", "{" + beside(base) + "}", "copy rope_theta from"},
       {"gpt-oss", "{" + beside(R"("rope_theta": 10000.0)") + "}", "as 150000"},
       {"qwen3.5", in_text(beside("")), "copy mrope_section, mrope_interleaved from"},
       {"qwen4-bf16", in_text(R"("partial_rotary_factor": null, )" + beside("", sections)),
        "copy partial_rotary_factor from"},
       {"llama", R"({"model_type": "mine", "rope_theta": null, "rope_parameters": {)" + base + "}}",
        "rope_theta is missing"}});
  check_starts({{"qwen3", "{" + beside(base, ", " + base) + "}"},
                {"qwen3", "{" + beside(base) + ", " + base + "}"},
                {"qwen3", "{" + beside(R"("rope_theta": 10000)") + "}"},
                {"minimax-m2", "{" + beside(R"("rope_theta": 5000000)") + "}"},
                {"qwen3.5", in_text(beside("", sections))}});
}

TEST_CASE("a window that the engine ignores limits the sequences, if they could outgrow it") {
  const std::string on = R"({"use_sliding_window": true, "sliding_window": 7)";
  const std::vector<ConfigChange> changes = {
      {"mistral", R"({"sliding_window": 7})", "7"},
      {"mistral", R"({"max_position_embeddings": 32768})", "4096"},
      {"mistral", R"({"rope_scaling": {"rope_type": "yarn", "factor": 2.0}})", "4096"},
      {"qwen2", on + R"(, "max_window_layers": 1})", "7"},
      {"qwen3", on + R"(, "layer_types": ["sliding_attention", "full_attention"]})", "7"},
      {"qwen3-moe", on + "}", "7"}};
  for (const ConfigChange& change : changes) {
    CAPTURE(change.fixture, change.patch);
    const Report report = start_report(change);
    CHECK(codes_of(report, Severity::kWarning) == "config.needs_flag");
    CHECK(report.serve_flags == std::vector<std::string>{"--max-seq-len-override", change.words});
  }
  check_starts({{"mistral", R"({"sliding_window": "null", "max_position_embeddings": 32768})"},
                {"mistral", R"({"sliding_window": 4096})"},
                {"qwen2", R"({"sliding_window": 7, "max_window_layers": 0})"},
                {"qwen2", on + R"(, "max_window_layers": 2})"},
                {"llama", on + "}"},
                {"gpt-oss", R"({"sliding_window": 7})"}});
}

TEST_CASE("a config from which the engine starts only with a flag gets a warning that names it") {
  const std::string no_tower = R"({"vision_config": null})";
  const std::vector<ConfigChange> changes = {
      {"qwen3.5", no_tower, "--text-model-only"},
      {"qwen3-vl", no_tower, "--text-model-only"},
      {"glm5-next", no_tower, "--text-model-only"},
      {"muse-glimmer", no_tower, "--text-model-only"},
      {"minimax-m3", no_tower, "--text-model-only"},
      {"deepseek-v4", R"({"vision_n_layers": 0})", "--text-model-only"},
      {"deepseek-v41", in_tower(R"("max_image_tokens": null)"), "--text-model-only"},
      {"qwen4-bf16", R"({"dtype": "float32"})", "--dtype bfloat16"},
      {"minimax-m3", R"({"torch_dtype": "float32"})", "--dtype bfloat16"}};
  for (const ConfigChange& change : changes) {
    const Report report = start_report(change, /*has_tower=*/false);
    CAPTURE(change.fixture, change.patch, text_of(report));
    CHECK(report.ok());
    CHECK(contains(finding_of(report, "config.needs_flag").message, change.words));
  }
  check_refused("json.value", {{"qwen3.5", no_tower, "the tensors include a vision tower"}});
  check_starts({{"gemma4", no_tower},
                {"qwen3.5", R"({"architectures": ["Qwen3_5ForCausalLM"], "vision_config": null})"},
                {"llama", R"({"dtype": "float32"})"}});
}

}  // namespace checkpoint::test
