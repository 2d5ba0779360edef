// CTest shows this file as skipped on a machine without a GPU.
#include "inference/expected.h"
#include "inference/model_run.h"
#include "kernels/backends.h"
#include "support/catch.h"

namespace checkpoint::test {

TEST_CASE("CUDA gives transformers' logits for every fixture") {
  if (!has_real_gpu()) {
    WARN("SKIPPED FOR LACK OF A GPU. The other tests run the CUDA kernels in the emulator only.");
    return;
  }
  for (const Json& expected : expected_cases().members()) {
    CAPTURE(expected.key());
    const TempDir work;
    const OpenedModel model(convert_case(std::string(expected.key()), work));
    const auto [result, logits] =
        inference::run_on_device(model.request, {.device = Device::kCuda}, {});
    CHECK(distance_from(expected, logits, result.vocabulary) < kLogitTolerance);
  }
}

}  // namespace checkpoint::test
