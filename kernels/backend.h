// The one interface that the model is written over.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "kernels/matrix.h"

namespace checkpoint::kernels {

// Must not outlive whatever allocated it.
using Memory = std::unique_ptr<std::byte, void (*)(std::byte*)>;

// Called often, from any thread. It stops the work by throwing.
using Poll = std::function<void()>;

// A processor and its memory. Work takes effect in the order of the calls, from one thread.
class Processor {
 public:
  virtual ~Processor() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  virtual Memory allocate(std::size_t bytes) = 0;  // zeroed
  virtual void upload(std::span<const std::byte> from, void* to) = 0;
  virtual void download(const void* from, std::span<std::byte> to) = 0;
  virtual void run(const Operation& operation) = 0;
};

// Weights stay in their stored form. A back end keeps as many as its budget allows, and reads
// the others again whenever they are needed. It serves the matrices of one storage.
class Backend : public Processor {
 public:
  virtual void multiply(const Matrix& matrix, std::size_t tokens, Grid in, Grid out) = 0;
};

}  // namespace checkpoint::kernels
