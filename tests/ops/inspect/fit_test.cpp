// Expected values come from the engine's budget code (fixtures/engine/budget.py), and from the logs
// of its users that docs/fit.md cites.
#include <algorithm>
#include <cmath>
#include <sstream>

#include "checkpoint/inspect.h"
#include "fixtures/description.h"
#include "ops/inspect/assess_fit.h"
#include "ops/inspect/describe.h"
#include "ops/inspect/memory_budget.h"
#include "support/catch.h"
#include "support/edits.h"
#include "support/loopback_hub.h"
#include "support/reports.h"
#include "support/watched_file_system.h"
#include "support/workbench.h"

#include <nlohmann/json.hpp>

namespace checkpoint::test {
namespace {

constexpr std::uint64_t kFitGib = std::uint64_t{1} << 30;

// A folder with the fixture's config and sidecars, and no weights.
Path config_only(const Path& folder, const std::string& fixture, const std::string& patch = "{}") {
  const fixtures::Description description = fixtures::describe_fixture(fixture, patch);
  write_bytes(folder / "config.json", description["config"].dump());
  const fixtures::Description sidecars = description.value("sidecars", fixtures::Description());
  for (const auto& [name, content] : sidecars.items()) write_bytes(folder / name, content.dump());
  return folder;
}

FitEstimate fit_on(const Path& folder, std::uint64_t vram_gib, std::uint64_t ram_gib = 128) {
  return inspect({.path = folder, .fit = FitOptions{vram_gib * kFitGib, ram_gib * kFitGib}})
      .inspection.value()
      .fit.value();
}

std::uint64_t share_named(const std::vector<FitShare>& shares, const std::string& name) {
  const auto found = std::ranges::find(shares, name, &FitShare::name);
  return found == shares.end() ? 0 : found->bytes;
}

std::string options_where(const FitResource& resource, bool FitRemedy::*property = nullptr) {
  std::string options;
  for (const FitRemedy& remedy : resource.remedies) {
    if (property == nullptr || remedy.*property) options += remedy.option + ";";
  }
  return options;
}

bool is_near(std::uint64_t ours, std::uint64_t theirs, double tolerance) {
  const auto expected = static_cast<double>(theirs);
  UNSCOPED_INFO(ours << " against " << theirs);
  return std::abs(static_cast<double>(ours) - expected) <= tolerance * expected;
}

class FullDisk : public WatchedFileSystem {
 public:
  explicit FullDisk(std::uint64_t free_bytes)
      : WatchedFileSystem(real_file_system(), [](const Call&) {}), free_bytes_(free_bytes) {}
  Volume volume(const std::string& /*path*/) override { return {free_bytes_}; }

 private:
  std::uint64_t free_bytes_;
};

FitResource disk_with(const Path& folder, std::uint64_t free_bytes) {
  FullDisk disk(free_bytes);
  const OpenedInput input = open_input(classify(disk, folder));
  return assess_fit(disk, input, describe_input(input, {}), {141 * kFitGib, 128 * kFitGib})
      .resources.at(2);
}

}  // namespace

TEST_CASE("each family's weights and caches cost what the engine charges for them") {
  std::istringstream lines(read_bytes(fixtures::fixtures_folder() / "expected/budgets.txt"));
  std::size_t models = 0;
  for (std::string name; lines >> name; ++models) {
    const TempDir work;
    const Schema schema =
        make_schema(read_config(real_file_system(), config_only(work.path(), name)));
    for (const ServeSettings& settings :
         {ServeSettings{},
          ServeSettings{.requests = 1, .serves_images = false, .overlaps_prefill = false}}) {
      std::uint64_t weights = 0;
      std::uint64_t keys = 0;
      std::uint64_t states = 0;
      std::uint64_t experts = 0;
      REQUIRE(lines >> weights >> keys >> states >> experts);
      const std::vector<FitShare> shares = MemoryBudget(schema, 0, settings).gpu_shares();
      CAPTURE(name, settings.requests);
      // DeepSeek keeps small tensors in F32 that a config does not show. A tiny model feels them.
      const bool is_deepseek = name.starts_with("deepseek");
      CHECK(is_near(share_named(shares, "weights"), weights, is_deepseek ? 0.12 : 0.01));
      CHECK(is_near(share_named(shares, "kv_cache"), keys, is_deepseek ? 0.01 : 0));
      CHECK(share_named(shares, "state_cache") == states);
      CHECK(is_near(share_named(shares, "expert_cache"), experts, 0.01));
    }
  }
  CHECK(models > 30);
}

TEST_CASE("Flash-Next falls short of a 12 GB card by what the engine reported on one") {
  const TempDir work;
  const FitEstimate fit = fit_on(config_only(work.path(), "flash-full"), 12);
  const FitResource& gpu = fit.resources.at(0);
  CHECK(fit.verdict == "short");
  CHECK(fit.kv_tokens == 0);
  // Its least plan took 3,046,637,568 bytes of a budget of -1,868,787,708, before it served images.
  const std::uint64_t reported_gap = (std::uint64_t{3'046'637'568} + 1'868'787'708) * 10 / 9;
  const auto text_only = std::ranges::find(gpu.remedies, "--text-model-only", &FitRemedy::option);
  REQUIRE(text_only != gpu.remedies.end());
  CHECK(is_near(gpu.needed_bytes - text_only->saved_bytes, 12 * kFitGib + reported_gap, 0.01));
  // The tower has 27 blocks of 15,239,504 values.
  CHECK(share_named(fit.resources.at(1).shares, "vision") == std::uint64_t{27} * 15'239'504 * 2);
  CHECK(options_where(gpu, &FitRemedy::suffices).empty());
  CHECK(options_where(gpu, &FitRemedy::advised) ==
        "--embed-weights host;--max-running-requests 1;--dense fp8;");
}

TEST_CASE("the advice is what gives up least, and none where nothing suffices") {
  const TempDir work;
  const Path flash = config_only(work.path(), "flash-full");
  const FitResource gpu = fit_on(flash, 16).resources.at(0);
  CHECK(options_where(gpu, &FitRemedy::advised) == "--embed-weights host;");
  CHECK(contains(options_where(gpu, &FitRemedy::suffices), "--dense fp8;"));
  CHECK(options_where(fit_on(flash, 4).resources.at(0), &FitRemedy::advised).empty());

  const FitEstimate little_ram = fit_on(flash, 16, 64);
  CHECK(little_ram.resources.at(1).status == "short");
  CHECK(options_where(little_ram.resources.at(1)) == "--text-model-only;");
  CHECK_FALSE(contains(options_where(little_ram.resources.at(0)), "--embed-weights"));
}

TEST_CASE("a card's spare memory goes to experts first, and then to the KV cache") {
  const TempDir work;
  const Schema schema =
      make_schema(read_config(real_file_system(), config_only(work.path(), "flash-full")));
  // What the engine's resolve_moe_cache_auto makes of its own charges, with 0.5 GiB less free.
  const MemoryBudget budget(schema, 0, {.serves_images = false});
  CHECK(budget.split(24 * kFitGib).cached_experts == 3486);
  CHECK(budget.split(24 * kFitGib).kv_tokens == std::uint64_t{128} * 64);
  CHECK(budget.split(141 * kFitGib).cached_experts == 24'576);
  CHECK(is_near(budget.split(141 * kFitGib).kv_tokens, std::uint64_t{33'686} * 64, 0.001));
  const std::uint64_t least = total_of(budget.gpu_shares());
  CHECK(budget.split(least).cached_experts == 1024);
  CHECK(budget.split(least - 1).cached_experts == 0);

  const FitEstimate fit = fit_on(work.path(), 24);
  CHECK(fit.resources.at(0).status == "fits");
  CHECK(fit.resources.at(0).remedies.empty());
  CHECK(is_near(fit.cached_experts, 3486, 0.05));
  CHECK(fit.routed_experts == 24'576);
  CHECK(contains(fit.notes.at(0), "--dense fp8"));
}

TEST_CASE("a config in float32 doubles the weights and the KV cache") {
  const TempDir work;
  const auto shares_in = [&](const std::string& type) {
    const std::string patch = R"({"config": {"dtype": ")" + type + R"("}})";
    return fit_on(config_only(work / type, "llama", patch), 8).resources.at(0).shares;
  };
  for (const char* name : {"weights", "kv_cache"})
    CHECK(share_named(shares_in("float32"), name) == 2 * share_named(shares_in("bfloat16"), name));
}

TEST_CASE("a model that cannot be served says so from its config alone") {
  const auto [patch, verdict, reason] = GENERATE(table<std::string, std::string, std::string>({
      {R"({"architectures": ["MambaForCausalLM"]})", "unsupported", "MambaForCausalLM"},
      {R"({"head_dim": 100})", "unsupported", "100"},
      {R"({"quantization_config": {"quant_method": "awq"}})", "unsupported", "awq"},
      {R"({"hidden_size": "wide"})", "not_checked", "hidden_size"},
  }));
  const TempDir work;
  const FitEstimate fit =
      fit_on(config_only(work.path(), "llama", R"({"config": )" + patch + "}"), 80);
  CHECK(fit.verdict == verdict);
  CHECK(contains(fit.reason, reason));
  CHECK(fit.resources.empty());
}

TEST_CASE("too little disk is mended by --move or hf://, where they apply") {
  const Workbench bench;
  const Path flash = config_only(bench.at("flash"), "flash-full");
  CHECK(disk_with(flash, 250 * kFitGib).status == "fits");
  CHECK(options_where(disk_with(flash, 130 * kFitGib), &FitRemedy::advised) == "hf://;");
  CHECK(options_where(disk_with(flash, 110 * kFitGib), &FitRemedy::advised).empty());

  bench.must(R"(make-fixture -q llama s --patch '{"files": "numbered:8"}')");
  const std::uint64_t needed = disk_with(bench.at("s"), 0).needed_bytes;
  CHECK(disk_with(bench.at("s"), needed).status == "fits");
  const FitResource only_copy = disk_with(bench.at("s"), needed - 1);
  CHECK(only_copy.status == "short");
  CHECK(options_where(only_copy).empty());
  bench.must("hashes s");
  CHECK(options_where(disk_with(bench.at("s"), needed - 1), &FitRemedy::advised) == "--move;");
}

TEST_CASE("a download, its FTW directory and its address on the Hub need the same memory") {
  const Workbench bench;
  LoopbackHub hub;
  hub.publish(fixture_source("qwen3-moe"));
  const auto json_of = [&](const std::string& path) {
    return bench.must("ft-inspect --json --vram-gib 0.5 --ram-gib 8 " + path);
  };
  const std::string download = json_of(fixture_source("qwen3-moe"));
  const std::string directory = json_of(fixture_ftw("qwen3-moe"));
  const std::string remote = json_of("hf://acme/tiny");
  CHECK(json_at(download, "/fit/verdict") == "short");
  CHECK(json_at(download, "/fit/resources/0/available_bytes") == "536870912");
  CHECK(json_at(download, "/fit/resources/1/status") == "fits");
  for (const char* resource : {"/fit/resources/0", "/fit/resources/1"}) {
    CHECK(json_at(directory, resource) == json_at(download, resource));
    CHECK(json_at(remote, resource) == json_at(download, resource));
  }
  CHECK(json_at(remote, "/fit/resources/2/name") == "disk");
  CHECK_FALSE(contains(json_at(directory, "/fit"), "disk"));
  CHECK(bench.run("ft-inspect . --vram-gib -1").exit_code == 2);
}

TEST_CASE("the card is the largest that nvidia-smi shows and CUDA may use") {
  const auto [setup, expected] = GENERATE(table<std::string, std::string>({
      {"", "of 24.0 GiB (GPU 1, Big)"},
      {"", "other programs hold too much of the GPU's memory"},
      {"export CUDA_VISIBLE_DEVICES=0", "of 12.0 GiB (GPU 0, Small)"},
      {"export CUDA_VISIBLE_DEVICES=GPU-aa", "(GPU 0, Small)"},
      {"export CUDA_VISIBLE_DEVICES=", "not checked: CUDA_VISIBLE_DEVICES"},
      {"echo 'Failed to initialize NVML' >cards", "not checked: nvidia-smi gave no card's memory"},
      {"rm bin/nvidia-smi; PATH=bin", "GPU memory not checked; the rest fits"},
      {"rm bin/nvidia-smi; PATH=bin", "not checked: nvidia-smi is not on the PATH"},
  }));
  const Workbench bench;
  config_only(bench.at("model"), "llama");
  write_bytes(bench.at("cards"), "0, GPU-aa11, Small, 12288, 1\n1, GPU-bb22, Big, 24576, 24500\n");
  write_bytes(bench.at("bin/nvidia-smi"), "#!/bin/sh\ncat cards\n");
  const std::string shown = bench.must(
      "chmod +x bin/nvidia-smi; unset CUDA_VISIBLE_DEVICES; tool=$(type -p ft-inspect)\n" + setup +
      "\n\"$tool\" model --ram-gib 8");
  CAPTURE(shown);
  CHECK(contains(shown, expected));
}

TEST_CASE("RAM is what is installed, or the lowest limit of the control groups") {
  const TempDir root;
  const auto capacity = [&] { return platform::ram_capacity(real_file_system(), root.path()); };
  CHECK_FALSE(capacity().bytes.has_value());
  write_bytes(root / "proc/meminfo", "MemTotal:  8388608 kB\nMemAvailable:  6291456 kB\n");
  write_bytes(root / "proc/self/cgroup", "4:memory:/old\n0::/user/job\n");
  write_bytes(root / "sys/fs/cgroup/user/job/memory.max", "max\n");
  CHECK(capacity().bytes == 8 * kFitGib);
  CHECK(capacity().used_bytes == 2 * kFitGib);
  write_bytes(root / "sys/fs/cgroup/user/memory.max", "5000\n");
  CHECK(capacity().bytes == 5000U);
  write_bytes(root / "sys/fs/cgroup/memory/old/memory.limit_in_bytes", "4000\n");
  CHECK(capacity().bytes == 4000U);

  CHECK_FALSE(platform::runs_under_wsl(real_file_system(), root.path()));
  write_bytes(root / "proc/sys/kernel/osrelease", "5.15.167.4-microsoft-standard-WSL2\n");
  CHECK(platform::runs_under_wsl(real_file_system(), root.path()));
}

}  // namespace checkpoint::test
