// The tensors that the blocks of an Architecture are made of.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/dtype.h"

namespace checkpoint {

// A small tensor that is never quantized, such as a norm's weights or a convolution's kernel.
struct Parameter {
  std::string name;
  Shape shape;
  DTypeSet types = kFloats;
  std::optional<DType> cast_to;  // see TensorSpec::cast_to
  std::string source;            // its name in the download, before any mapping, if that differs
  bool may_be_absent = false;    // zeros stand in for it if a download has none
};

// For the tensors that the engine's converter always widens.
Parameter f32_parameter(std::string name, Shape shape);

// x / sqrt(mean(x^2) + epsilon) * (weight_offset + weight)
struct RmsNorm {
  Parameter weight;  // without a name if the norm has no weights, which then count as zeros
  float epsilon = 0;
  float weight_offset = 0;  // 1 in families that store each weight minus one
};

// Subtracts the mean before `norm`, and adds `bias` after it.
struct LayerNorm {
  RmsNorm norm;
  Parameter bias;
};

enum class Bias { kNone, kPresent };

// A linear layer of the download, such as q_proj.
struct LinearPart {
  std::string module;
  std::uint64_t rows = 0;
  std::string stands_for;  // a layer that the download lacks, but the engine asks the config about
};

// A linear layer of the engine, such as qkv_proj: the rows of one or more parts, stacked in order.
struct Linear {
  std::string module;
  std::vector<LinearPart> parts;
  std::uint64_t columns = 0;
  Bias bias = Bias::kNone;
  std::uint64_t row_multiple = 1;  // the stored matrix is padded with zero rows to a multiple of it
  bool is_bare = false;            // the matrix has the module's own name, without ".weight"

  // Without the padding.
  [[nodiscard]] std::uint64_t rows() const;
  [[nodiscard]] std::string weight_name() const { return is_bare ? module : module + ".weight"; }
  [[nodiscard]] std::string bias_name() const { return module + ".bias"; }
};

}  // namespace checkpoint
