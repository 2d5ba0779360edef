// A small computation between source tensors and output bytes.
//
// Output is made in units of a fixed number of elements. Each operand is cut into as many equal
// parts as there are units, unless it is needed whole. So any run of units can be made on its own,
// which lets a transform of any size stream through fixed blocks.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/bytes.h"
#include "base/dtype.h"
#include "base/findings.h"

namespace checkpoint {

struct Operand {
  DType type = DType::kU8;
  Bytes bytes;  // the parts for this call's units, or the whole tensor

  [[nodiscard]] std::size_t count() const { return bytes.size() / byte_width(type); }
};

struct TransformCall {
  std::span<const Operand> operands;
  std::uint64_t first_unit = 0;
  std::uint64_t units = 0;
  DType type = DType::kU8;  // of the output
  MutableBytes out;
};

// What a transform throws at a value that no sound checkpoint has. The pipeline, which knows the
// operand's file, adds that to the message.
class BadValue : public Failure {
 public:
  BadValue(std::size_t operand, std::string cause)
      : Failure(code::kTensorBadValue, {.message = std::move(cause)}), operand_(operand) {}
  [[nodiscard]] std::size_t operand() const { return operand_; }

 private:
  std::size_t operand_;
};

struct Transform {
  std::uint64_t unit_elements = 1;
  // Called from several threads at once.
  std::function<void(const TransformCall&)> apply;
};

using TransformPtr = std::shared_ptr<const Transform>;

}  // namespace checkpoint
