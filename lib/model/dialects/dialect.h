// Each quantization tool has its own format for quantization_config, which we call its dialect.
// A Dialect reads that format, and tells how each module of the download is stored.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "model/config.h"
#include "model/dialects/encoding.h"

namespace checkpoint {

namespace dialect {
inline constexpr std::string_view kUnquantized = "unquantized";
inline constexpr std::string_view kModelOpt = "ModelOpt";
inline constexpr std::string_view kFp8 = "fp8";
inline constexpr std::string_view kCompressedTensors = "compressed-tensors";
inline constexpr std::string_view kMxfp4 = "mxfp4";
}  // namespace dialect

class Dialect {
 public:
  virtual ~Dialect() = default;
  [[nodiscard]] virtual std::string_view name() const = 0;
  // `module` is the download's name for it. Throws unsupported.quantization.
  [[nodiscard]] virtual Scheme scheme_of(std::string_view module) const = 0;
  // Throws unsupported.quantization if the config describes this module with a setting that the
  // engine ignores, so that the engine would expect other tensors than the download has.
  virtual void require_understood(std::string_view /*module*/) const {}
};

// Throws unsupported.quantization.
std::unique_ptr<Dialect> make_dialect(const ModelConfig& config);

std::unique_ptr<Dialect> make_modelopt(const ModelConfig& config);
std::unique_ptr<Dialect> make_block_fp8(const ModelConfig& config);
std::unique_ptr<Dialect> make_compressed_tensors(const ModelConfig& config);
std::unique_ptr<Dialect> make_mxfp4(const ModelConfig& config);

// Throws unsupported.quantization. `what` completes the sentence "unsupported quantization: ...".
// `where` is any value of the file at fault, and gives that file's name.
[[noreturn]] void refuse_quantization(const Json& where, std::string_view what);

}  // namespace checkpoint
