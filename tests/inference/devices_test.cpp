#include "inference/model_run.h"

#include "durability/scenarios.h"
#include "inference/expected.h"
#include "kernels/backends.h"
#include "kernels/emulated_gpu.h"
#include "support/catch.h"
#include "support/reports.h"

namespace checkpoint::test {
namespace {

using inference::run_on_device;

TEST_CASE("every back end runs the whole pass with a budget too small to keep most weights") {
  OpenedModel model(fixture_ftw("qwen4-mixed"));
  model.request.prompt.resize(22);  // enough for the indexer to leave a block out
  for (const auto& backend : all_backends(200'000)) {
    CAPTURE(backend->name());
    const auto [result, logits] = run_model(model.request, *backend, {});
    CHECK(distance_from(expected_cases()["qwen4-mixed"], logits, result.vocabulary) <
          kLogitTolerance);
  }
}

// The emulator is slow, so only the exhaustive run gives it every case and enough tokens for the
// indexers to leave something out. Each operation has its own test on it.
TEST_CASE("the emulated GPU gives the expected logits") {
  for (const Json& expected : expected_cases().members()) {
    const std::string name(expected.key());
    if (!is_exhaustive() && name != "gpt-oss" && name != "glm5_next choosing blocks" &&
        name != "deepseek-v41")
      continue;
    CAPTURE(name);
    const TempDir work;
    OpenedModel model(convert_case(name, work));
    if (!is_exhaustive()) model.request.prompt.resize(2);
    Emulation emulation;
    const auto [result, logits] = run_on_device(model.request, {.device = Device::kCuda}, {},
                                                [&] { return make_emulated_gpu(emulation); });
    CHECK(distance_from(expected, logits, result.vocabulary) < kLogitTolerance);
  }
}

TEST_CASE("asking for CUDA is an error exactly where there is no GPU") {
  const SmokeOutcome outcome = smoke(fixture_ftw("llama"), {.device = Device::kCuda});
  CHECK(codes_of(outcome.report) == (has_real_gpu() ? "" : "smoke.no_gpu"));
  CHECK(outcome.report.status() == (has_real_gpu() ? Status::kGood : Status::kUnable));
  CHECK(status_of(outcome.report, "smoke") == (has_real_gpu() ? "passed" : "skipped"));
}

TEST_CASE("the result names the device that really ran") {
  OpenedModel model(fixture_ftw("llama"));
  model.request.prompt.resize(1);
  Emulation emulation{.free_bytes = 4 << 20};
  const auto run = [&](Device device) {
    const auto [result, logits] = run_on_device(model.request, {.device = device, .threads = 3}, {},
                                                [&] { return make_emulated_gpu(emulation); });
    CHECK(distance_from(expected_cases()["llama"], logits, result.vocabulary) < kLogitTolerance);
    return result;
  };

  SECTION("a GPU that works") {
    const SmokeResult result = run(Device::kAuto);
    CHECK(result.device == Device::kCuda);
    CHECK(result.device_name == "emulated GPU");
    CHECK(result.device_reason.empty());
  }
  SECTION("the CPU on request, which leaves the GPU alone") {
    const SmokeResult result = run(Device::kCpu);
    CHECK(result.device == Device::kCpu);
    CHECK(contains(result.device_name, "3 threads"));
    CHECK(emulation.largest_allocation == 0);
  }
  SECTION("a GPU that a server has nearly filled, unless it is asked for") {
    emulation.taken_bytes = 36 << 20;
    CHECK(run(Device::kAuto).device_reason ==
          "the GPU is in use: only 4.0 MiB of 40.0 MiB are free");
    CHECK(emulation.largest_allocation == 0);
    CHECK(run(Device::kCuda).device == Device::kCuda);
  }
  SECTION("a large GPU, of which a small model takes little") {
    emulation.free_bytes = std::size_t{80} << 30;
    run(Device::kAuto);
    CHECK(emulation.largest_allocation <= 64 << 20);
  }
  SECTION("a GPU that computes NaN, which is not the model's fault") {
    emulation.spoils_uploads = true;
    CHECK(contains(run(Device::kAuto).device_reason, "repeated on the CPU"));
    CHECK(codes_of(report_of([&] { run(Device::kCuda); })) == "smoke.not_finite");
  }
  SECTION("an answer that looks wrong on the GPU") {
    model.request.looks_wrong = [](const SmokeResult&) { return true; };
    CHECK(run(Device::kAuto).device == Device::kCpu);
    CHECK(run(Device::kCuda).device == Device::kCuda);
  }
  SECTION("a GPU that fails midway") {
    emulation.launches_left = 12;
    const SmokeResult result = run(Device::kAuto);
    CHECK(result.device == Device::kCpu);
    CHECK(result.device_reason == "the emulated GPU has failed");

    const Report report = report_of([&] { run(Device::kCuda); });
    CHECK(contains(finding_of(report, "smoke.no_gpu").message, "the emulated GPU has failed"));
    CHECK(report.status() == Status::kUnable);
  }
}

}  // namespace
}  // namespace checkpoint::test
