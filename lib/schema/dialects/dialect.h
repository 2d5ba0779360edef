// A quantizer's way of saying, in quantization_config, how each module is stored.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "schema/config.h"
#include "schema/scheme.h"

namespace checkpoint {

class Dialect {
 public:
  virtual ~Dialect() = default;
  [[nodiscard]] virtual std::string_view name() const = 0;
  // `module` as the download names it. Throws unsupported.quantization.
  [[nodiscard]] virtual Scheme scheme_of(std::string_view module) const = 0;
};

// Throws unsupported.quantization.
std::unique_ptr<Dialect> make_dialect(const ModelConfig& config);

std::unique_ptr<Dialect> make_modelopt(const ModelConfig& config);
std::unique_ptr<Dialect> make_block_fp8(const ModelConfig& config);
std::unique_ptr<Dialect> make_compressed_tensors(const ModelConfig& config);

// `what` completes "unsupported quantization: ...". `where` is any value of the file at fault.
[[noreturn]] void refuse_quantization(const Json& where, std::string_view what);

}  // namespace checkpoint
