// Each test stores a fixture's weights in another form. The model is the same, so the output must
// still equal what the engine's converter made of the original fixture.
#include "ops/convert/convert.h"
#include "support/catch.h"
#include "support/edits.h"
#include "support/manifest.h"
#include "support/reports.h"
#include "support/workbench.h"

namespace checkpoint::test {
namespace {

constexpr const char* kAsTheEngine = "converted";

struct Variant {
  Variant(std::string name, const TensorEdit& edit, std::string_view config_patch = "{}")
      : fixture(std::move(name)) {
    copy_folder(fixture_source(fixture), work / "source");
    edit_download(work / "source", edit);
    patch_json(work / "source/config.json", config_patch);
  }

  // Converts with a small, odd block size, so that blocks end in the middle of transforms' units.
  [[nodiscard]] Report converted() const {
    return convert(real_file_system(), {.source = work / "source", .output = work / "out"},
                   {{}, {.block_bytes = kPageBytes * 5}})
        .report;
  }

  // Returns kAsTheEngine if the output equals the engine's. Otherwise the text has the differences
  // or the errors.
  [[nodiscard]] std::string outcome() const {
    const Report report = converted();
    return report.ok() ? kAsTheEngine + differences_from_engine(fixture, work / "out")
                       : text_of(report);
  }

  TempDir work;
  std::string fixture;
};

TensorEdit renaming(const std::string& from, const std::string& to) {
  return [=](RawTensors& tensors) {
    RawTensors renamed;
    std::size_t count = 0;
    for (auto& [old_name, tensor] : tensors) {
      std::string name = old_name;
      if (const std::size_t at = name.find(from); at != std::string::npos) {
        name.replace(at, from.size(), to);
        ++count;
      }
      renamed[name] = std::move(tensor);
    }
    REQUIRE(count > 0);
    tensors = std::move(renamed);
  };
}

void transpose_experts(RawTensors& tensors) {
  for (auto& [name, tensor] : tensors) {
    if (!contains(name, ".experts.")) continue;
    const std::uint64_t rows = tensor.shape[1];
    const std::uint64_t columns = tensor.shape[2];
    const std::uint64_t width = tensor.dtype == "F32" ? 4 : 2;
    std::string turned;
    for (std::uint64_t i = 0; i < tensor.data.size() / width; ++i) {
      const std::uint64_t place = i % (rows * columns);
      turned +=
          tensor.data.substr((i - place + place % rows * columns + place / rows) * width, width);
    }
    tensor = {tensor.dtype, {tensor.shape[0], columns, rows}, turned};
  }
}

// Packs a tensor of scales as CSF. Each row's base is its first scale, so that every smaller scale
// becomes an exception.
void pack_scales(RawTensors& tensors, const std::string& name) {
  const RawTensor scales = tensors.extract(name).mapped();
  const std::uint64_t columns = scales.shape[1];
  std::string runs;
  std::string exceptions;
  const auto offset_at = [&](std::uint64_t at) {
    const int offset = scales.data[at] - scales.data[at - at % columns];
    if (offset >= 0 && offset < 16) return offset;
    exceptions += {static_cast<char>(at), static_cast<char>(at >> 8), static_cast<char>(at >> 16),
                   scales.data[at]};
    return 0;
  };
  for (std::uint64_t first = 0; first < scales.data.size(); first += 16 * columns) {
    for (std::uint64_t row = 0; row < 16; ++row) runs += scales.data[first + row * columns];
    for (std::uint64_t at = first; at < first + 16 * columns; at += 2)
      runs += static_cast<char>(offset_at(at) | offset_at(at + 1) << 4);
  }
  tensors[name + ".nvfp4_csf_fixed"] = {"U8", {scales.shape[0] / 16, 16 + 8 * columns}, runs};
  tensors[name + ".nvfp4_csf_exceptions"] = {"U32", {exceptions.size() / 4}, exceptions};
}

void pack_all_scales(RawTensors& tensors) {
  for (const auto& [name, tensor] : RawTensors(tensors)) {
    if (tensor.dtype == "F8_E4M3" && name.ends_with("_proj.weight_scale"))
      pack_scales(tensors, name);
  }
}

void keep(RawTensors& /*tensors*/) {}

constexpr std::string_view kPacked = R"({"quantization_config": {"weight_scale_encoding": "csf"}})";

}  // namespace

TEST_CASE("scales packed as CSF unpack to the engine's tensors, in banks and in dense layers") {
  CHECK(Variant("minimax-m2", pack_all_scales, kPacked).outcome() == kAsTheEngine);
  CHECK(Variant("gemma4", pack_all_scales, kPacked).outcome() == kAsTheEngine);
}

TEST_CASE("experts whose CSF scales were unpacked beforehand are read as they are") {
  CHECK(Variant("minimax-m2", keep, kPacked).outcome() == kAsTheEngine);
}

// No fixture has rows enough in its router to pack, so the unpacked form stands in for the engine.
TEST_CASE_METHOD(Workbench,
                 "a router whose scales are packed as CSF dequantizes as it does unpacked") {
  const auto [fixture, experts, router] = GENERATE(table<std::string, std::string, std::string>({
      {"minimax-m2", "num_local_experts", "model.layers.1.block_sparse_moe.gate.weight"},
      {"glm-dsa", "n_routed_experts", "model.layers.1.mlp.gate.weight"},
  }));
  const bool is_packed = GENERATE(true, false);
  CAPTURE(fixture, is_packed);
  // With 96 experts the router is longer than a block.
  must("make-fixture -q " + fixture + R"( s --patch '{"config": {")" + experts +
       R"(": 96, "quantization_config": {"ignore":
           ["lm_head", "*.self_attn*", "model.layers.0*", "*.shared_experts*"]}}}')");
  must("ft-checkpoint s plain");
  edit_download(at("s"), [is_packed, scales = router + "_scale"](RawTensors& tensors) {
    REQUIRE(tensors.at(scales).dtype == "F8_E4M3");
    if (is_packed) pack_scales(tensors, scales);
  });
  patch_json(at("s/config.json"), kPacked);
  REQUIRE(codes_of(convert(real_file_system(), {.source = at("s"), .output = at("out")},
                           {{}, {.block_bytes = kPageBytes * 5}})
                       .report)
              .empty());
  CHECK(load_ftw(at("out")).at(router).dtype == "bfloat16");
  CHECK(diff("plain", "out").empty());
}

TEST_CASE("a CSF exception outside its matrix is damage, and no index is written") {
  const Variant variant("qwen4-csf", [](RawTensors& tensors) {
    tensors
        .at("model.language_model.layers.1.mlp.experts.3.up_proj.weight_scale.nvfp4_csf_exceptions")
        .data.replace(4, 3, "\xFF\xFF\xFF");
  });
  const Report report = variant.converted();
  CHECK(report.status() == Status::kDamaged);
  const std::string text = text_of(finding_of(report, "tensor.bad_value"));
  CAPTURE(text);
  CHECK(contains(text, "model.safetensors is damaged: CSF exception 1 is at position 16777215"));
  CHECK(contains(text, "gate_up_scale#L00001"));
  CHECK_FALSE(std::filesystem::exists(variant.work / "out/freetoken_weight.json"));
}

TEST_CASE("more CSF exceptions than scales are refused from the header") {
  const Variant variant("qwen4-csf", [](RawTensors& tensors) {
    constexpr std::uint64_t kTooMany = 256 * 128 / 16 + 1;
    tensors.at(
        "model.language_model.layers.0.mlp.experts.0.up_proj.weight_scale.nvfp4_csf_exceptions") = {
        "U32", {kTooMany}, std::string(4 * kTooMany, '\0')};
  });
  CHECK(codes_of(variant.converted()) == "tensor.mismatch");
}

TEST_CASE("a quantized vision tower gets the engine's names for its scales") {
  const RawTensors source = load_download(fixture_source("qwen4-csf"));
  const RawTensors out = load_ftw(fixture_ftw("qwen4-csf"));
  CHECK(out.at("visual.blocks.0.attn.qkv.weight_scale_inv").data ==
        source.at("model.visual.blocks.0.attn.qkv.weight_scale").data);
  std::string each_row;
  for (int row = 0; row < 96; ++row)
    each_row += source.at("model.visual.blocks.0.mlp.linear_fc1.weight_scale_2").data;
  CHECK(out.at("visual.blocks.0.mlp.linear_fc1.weight_global").data == each_row);
}

TEST_CASE("stacked experts are not transposed again if they were saved the engine's way round") {
  CHECK(Variant("qwen3-vl-moe", transpose_experts).outcome() == kAsTheEngine);
}

TEST_CASE("other spellings of the names change nothing") {
  CHECK(Variant("gemma4", renaming(".linear.", ".")).outcome() == kAsTheEngine);
  CHECK(Variant("muse-glimmer", renaming("model.language_model.", "language_model.")).outcome() ==
        kAsTheEngine);
  CHECK(Variant("minimax-m3", renaming("down_proj.weight_scale_inv", "down_proj.weight_scale"))
            .outcome() == kAsTheEngine);
}

TEST_CASE("a text-only class takes its text model under either prefix") {
  constexpr std::string_view kGemma = R"({"architectures": ["Gemma4UnifiedForCausalLM"]})";
  CHECK(Variant("gemma4-moe", keep, kGemma).outcome() == kAsTheEngine);
  CHECK(Variant("gemma4-moe", renaming("model.language_model.", "model."), kGemma).outcome() ==
        kAsTheEngine);
  constexpr std::string_view kGlm = R"({"architectures": ["Glm5NextForCausalLM"]})";
  CHECK(Variant("glm5-next", keep, kGlm).outcome() == kAsTheEngine);
}

TEST_CASE("an MXFP8 scale that would overflow MiniMax-M3's kernels is refused") {
  const Variant variant("minimax-m3", [](RawTensors& tensors) {
    tensors.at("language_model.model.layers.0.self_attn.k_proj.weight_scale_inv").data.back() =
        '\xF6';
  });
  CHECK(
      contains(finding_of(variant.converted(), "tensor.bad_value").message, "a scale byte is 246"));
}

TEST_CASE("a router bias of the wrong shape is reported, not replaced by zeros") {
  const Variant variant("flint", [](RawTensors& tensors) {
    tensors.at("model.layers.1.mlp.gate.expert_bias") = {"BF16", {1}, "ab"};
  });
  CHECK(codes_of(variant.converted()) == "tensor.mismatch");
}

TEST_CASE("DeepSeek-V4's sizes come from either of its settings files, and need one") {
  const Variant variant("deepseek-v4", keep);
  std::filesystem::rename(variant.work / "source/inference/config.json",
                          variant.work / "model_args.json");
  CHECK(contains(finding_of(variant.converted(), "config.missing").message,
                 "inference/config.json is missing"));
  std::filesystem::rename(variant.work / "model_args.json",
                          variant.work / "source/model_args.json");
  CHECK(variant.outcome() == kAsTheEngine);
}

}  // namespace checkpoint::test
