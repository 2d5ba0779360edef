// The seam between the CUDA back end and the runtime, where tests put an emulator.
#pragma once

#include <stdexcept>

#include "kernels/backend.h"

namespace checkpoint::kernels {

// There is no usable GPU, or a call to it failed.
class GpuError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Every method throws GpuError.
class Gpu : public Processor {
 public:
  virtual void multiply(const Product& product) = 0;
  virtual std::size_t free_bytes() = 0;
};

// The first visible GPU. Throws GpuError with the reason if it cannot run our kernels.
std::unique_ptr<Gpu> open_gpu();

// Holds at most `buffer_bytes` of weights on the GPU, and at most half of what is free there.
std::unique_ptr<Backend> make_gpu_backend(std::unique_ptr<Gpu> gpu, std::size_t buffer_bytes,
                                          Poll poll);

}  // namespace checkpoint::kernels
