#include "ops/convert/quant_backend.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "base/findings.h"
#include "base/text.h"

namespace checkpoint {
namespace {

using Names = std::set<std::string>;

constexpr std::string_view kNvfp4Experts = "moe.nvfp4";

// The kernels that the engine accepts for `key`, which is either "layer.kind" or just "layer" for
// all of its kinds.
Names kernels_of(std::string_view key) {
  static const std::map<std::string_view, Names> kKernels = {
      {"embedding.gguf", {"ggml"}},
      {"embedding.none", {"indexing"}},
      {"linear.fp8_block", {"dsv4", "triton"}},
      {"linear.fp8_tensor", {"emulation", "torch", "triton"}},
      {"linear.gguf", {"ggml"}},
      {"linear.mxfp8", {"emulation", "triton"}},
      {"linear.none", {"torch"}},
      {"linear.nvfp4", {"b12x", "cublas", "emulation", "marlin", "triton"}},
      {"moe.fp8_block", {"triton"}},
      {"moe.gguf", {"ggml"}},
      {"moe.mxfp4", {"triton", "triton_gptoss"}},
      {"moe.none", {"fused"}},
      {kNvfp4Experts, {"b12x", "marlin", "triton", "w4a4"}},
  };
  Names names;
  for (const auto& [table, kernels] : kKernels) {
    if (table == key || split(table, '.').front() == key)
      names.insert(kernels.begin(), kernels.end());
  }
  return names;
}

}  // namespace

std::string nvfp4_expert_kernel(std::string_view quant_backend) {
  std::string text = lowercase(quant_backend);
  std::erase(text, ' ');
  std::map<std::string_view, std::string> chosen;
  for (const std::string_view item : split(text, ',')) {
    if (item.empty()) continue;
    const std::vector<std::string_view> sides = split(item, '=');
    const Names known = kernels_of(sides.front());
    if (sides.size() != 2 || !known.contains(std::string(sides.back()))) {
      fail(code::kUsageInvalid,
           {.message = fmt::format("--quant-backend: \"{}\" names no kernel of FreeToken", item),
            .fix = known.empty() ? "write it as layer[.kind]=kernel, such as moe.nvfp4=triton"
                                 : "choose one of " + joined({known.begin(), known.end()})});
    }
    chosen[sides.front()] = sides.back();
  }
  const std::string kernel = chosen.contains(kNvfp4Experts) ? chosen[kNvfp4Experts] : chosen["moe"];
  return kernel != "triton" && kernels_of(kNvfp4Experts).contains(kernel) ? kernel : "";
}

}  // namespace checkpoint
