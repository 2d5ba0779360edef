#include "model/dialects/dialect.h"

#include <fmt/format.h>

#include "base/text.h"

namespace checkpoint {
namespace {

class Unquantized : public Dialect {
 public:
  [[nodiscard]] std::string_view name() const override { return dialect::kUnquantized; }
  [[nodiscard]] Scheme scheme_of(std::string_view /*module*/) const override { return {}; }
};

}  // namespace

std::unique_ptr<Dialect> make_dialect(const ModelConfig& config) {
  const Json& settings = config.quantization;
  if (!settings) return std::make_unique<Unquantized>();
  const std::string method = lowercase(settings["quant_method"].text_or(""));
  if (method == "modelopt" || (method.empty() && settings["quant_algo"].truthy())) {
    return make_modelopt(config);
  }
  if (method == "fp8") return make_block_fp8(config);
  if (method == "compressed-tensors") return make_compressed_tensors(config);
  if (method == "mxfp4") return make_mxfp4(config);
  refuse_quantization(settings, method.empty() ? "one that names no quant_method, as MLX writes"
                                               : fmt::format("the method \"{}\"", method));
}

void refuse_quantization(const Json& where, std::string_view what) {
  fail(code::kUnsupportedQuantization,
       {.message = fmt::format("{}: unsupported quantization: {}", where.file(), what),
        .files = {where.file()},
        .fix = "use an unquantized, ModelOpt, block-FP8 or compressed-tensors release of the model "
               "that FreeToken serves"});
}

}  // namespace checkpoint
