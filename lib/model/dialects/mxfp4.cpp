// transformers' quant_method "mxfp4": only the stacked routed experts are quantized.
#include "model/dialects/dialect.h"
#include "model/dialects/module_set.h"

namespace checkpoint {
namespace {

class Mxfp4 : public Dialect {
 public:
  explicit Mxfp4(const Json& settings) : skipped_(settings["modules_to_not_convert"].texts()) {}

  [[nodiscard]] std::string_view name() const override { return dialect::kMxfp4; }

  [[nodiscard]] Scheme scheme_of(std::string_view module) const override {
    if (!module.ends_with(".experts") || skipped_.covers(module)) return {};
    return {.encoding = Encoding::kMxfp4};
  }

 private:
  ModuleSet skipped_;
};

}  // namespace

std::unique_ptr<Dialect> make_mxfp4(const ModelConfig& config) {
  return std::make_unique<Mxfp4>(config.quantization);
}

}  // namespace checkpoint
