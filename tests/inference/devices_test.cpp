#include "inference/devices.h"

#include "inference/expected.h"
#include "kernels/backends.h"
#include "kernels/emulated_gpu.h"
#include "support/catch.h"
#include "support/reports.h"

namespace checkpoint::test {
namespace {

using inference::run_on_device;

TEST_CASE("every back end runs the whole pass, with most weights passing through") {
  Subject subject(fixture_ftw("qwen4-mixed"));
  subject.trial.prompt.resize(22);  // enough for the indexer to leave a block out
  for (const auto& backend : all_backends(200'000)) {
    CAPTURE(backend->name());
    const auto [result, logits] = run_trial(subject.trial, *backend, {});
    CHECK(distance_from(expected_cases()["qwen4-mixed"], logits, result.vocabulary) <
          kLogitTolerance);
  }
}

TEST_CASE("CUDA gives transformers' logits for every fixture, or says that there is no GPU") {
  if (!has_real_gpu()) {
    const Smoked smoked = smoke(fixture_ftw("llama"), {.device = Device::kCuda});
    CHECK(codes_of(smoked.report) == "smoke.no_gpu");
    CHECK(smoked.report.status() == Status::kUnable);
    CHECK(status_of(smoked.report, "smoke") == "skipped");
    return;
  }
  for (const Json& expected : expected_cases().members()) {
    if (expected["patch"].truthy()) continue;
    CAPTURE(expected.key());
    const Subject subject(fixture_ftw(expected["fixture"].text()));
    const auto [result, logits] = run_on_device(subject.trial, {.device = Device::kCuda}, {});
    CHECK(distance_from(expected, logits, result.vocabulary) < kLogitTolerance);
  }
}

TEST_CASE("the result names the device that really ran") {
  Subject subject(fixture_ftw("llama"));
  subject.trial.prompt.resize(1);
  Emulation emulation{.free_bytes = 4 << 20};
  const auto run = [&](Device device) {
    const auto [result, logits] = run_on_device(subject.trial, {.device = device, .threads = 3}, {},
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
