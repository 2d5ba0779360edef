// What every block of the model computes with: the back end, the memory allocated on it, and the
// check for NaN and infinity. inference/model.h has the overview.
#pragma once

#include <string>
#include <vector>

#include "inference/weights/prefetcher.h"
#include "kernels/backend.h"

namespace checkpoint::inference {

using kernels::Dims;
using kernels::Gate;
using kernels::Grid;

// An RmsNorm whose weights are in the back end's memory.
struct LoadedNorm {
  Grid weight;
  float weight_offset = 0;
  float epsilon = 0;
};

// A Linear that is ready to apply. Its matrix is read when it is used.
struct LoadedLinear {
  Weight weight;
  Grid bias;  // with null data if the layer has none
};

class Workspace {
 public:
  // `capacity` is the most tokens that all sequences together may have.
  Workspace(const WeightStore& store, kernels::Backend& backend, std::size_t capacity);

  [[nodiscard]] const WeightStore& store() const { return store_; }
  Prefetcher& prefetcher() { return prefetcher_; }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

  // These read values for use on the host. They throw smoke.not_finite for a NaN or an infinity.
  [[nodiscard]] std::vector<float> read(const Parameter& parameter) const;
  [[nodiscard]] std::vector<float> read_row(const std::string& tensor, std::uint64_t number) const;
  // These copy small tensors to the back end, as grids that give every token the same values. They
  // throw smoke.not_finite if a value is NaN or infinite.
  Grid load(const Parameter& parameter);
  LoadedNorm load(const RmsNorm& norm);
  LoadedLinear load(const Linear& linear);
  template <typename Part>
  auto load(const std::optional<Part>& part) -> std::optional<decltype(load(*part))> {
    if (!part) return std::nullopt;
    return load(*part);
  }
  // For a norm that has separate weights for each group of `group_width` values.
  LoadedNorm load_grouped(const RmsNorm& norm, std::size_t group_width);

  // Allocates zeroed memory that lasts as long as the workspace.
  Grid reserve(std::size_t tokens, std::size_t width);

  // When a Scope ends, the scratch memory taken since it began is free to be reused.
  class Scope {
   public:
    explicit Scope(Workspace& workspace)
        : workspace_(workspace), scratch_in_use_(workspace.scratch_in_use_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { workspace_.scratch_in_use_ = scratch_in_use_; }

   private:
    Workspace& workspace_;
    std::size_t scratch_in_use_;
  };

  // Takes scratch memory, whose content is undefined.
  Grid scratch(std::size_t tokens, std::size_t width);
  // These copy values from the host into scratch memory.
  Grid upload(std::span<const float> values, std::size_t width);
  const kernels::Assignment* upload(std::span<const kernels::Assignment> assignments);
  // Throws smoke.not_finite if any matrix product so far gave a NaN or an infinity.
  void require_finite();
  // Calls `require_finite`, and then copies values to the host.
  std::vector<float> download(Grid values, std::size_t count);

  void run(const kernels::Operation& operation) { backend_.run(operation); }
  // Returns the result in scratch memory.
  Grid apply(const LoadedLinear& linear, std::size_t tokens, Grid in);
  // Multiplies each group of `in` by a matrix of its own, into the same group of `out`.
  void apply_to_groups(std::span<const Weight> weights, std::size_t tokens, Grid in, Grid out);
  void normalize(const LoadedNorm& norm, Dims dims, Grid in, Grid out);
  // The same, into scratch memory.
  Grid normalized(const LoadedNorm& norm, Dims dims, Grid in);
  // values *= activation(gates)
  void apply_gate(Dims dims, Grid values, Gate activation, Grid gates,
                  kernels::GateScope scope = kernels::GateScope::kPerValue);
  void copy(Dims dims, Grid in, Grid out) { run(kernels::ScaleAndGate{dims, in, out}); }
  // values *= factor. A NaN stays one, even with a factor of 0.
  void scale(Dims dims, Grid values, float factor) {
    run(kernels::ScaleAndGate{dims, values, values, kernels::Write::kAssign, factor});
  }
  // out += in
  void add(Dims dims, Grid in, Grid out) {
    run(kernels::ScaleAndGate{dims, in, out, kernels::Write::kAccumulate});
  }

  // Names the part of the model that runs from now on, such as "layer 3", for messages.
  void set_location(std::string location) { location_ = std::move(location); }
  // Throws smoke.not_finite for a stored value of `weight` that the host has read.
  [[noreturn]] void fail_not_finite(const std::string& weight,
                                    std::vector<std::string> files) const;

 private:
  struct Buffer {
    kernels::Memory memory;
    std::size_t bytes = 0;
  };
  // What a message must say if this matrix product turns out not to be finite.
  struct ProductOrigin {
    std::string location;
    std::string weight;
    std::uint64_t offset = 0;
  };

  std::byte* take_scratch(std::size_t bytes);
  void multiply(const Weight& weight, std::size_t tokens, Grid in, Grid out);

  const WeightStore& store_;
  kernels::Backend& backend_;
  std::size_t capacity_;
  bool fits_backend_ = store_.dense_bytes() <= backend_.kept_bytes();
  Prefetcher prefetcher_{store_};
  std::vector<kernels::Memory> reserved_;
  std::vector<Buffer> scratch_;  // a stack, whose first `scratch_in_use_` buffers are taken
  std::size_t scratch_in_use_ = 0;
  std::string location_;
  std::vector<ProductOrigin> unchecked_products_;  // those since the last `require_finite`
  // A uint32 on the back end: the 1-based index in `unchecked_products_` of the first product with
  // a NaN or infinity, or 0.
  kernels::Memory first_bad_product_;
};

bool all_finite(std::span<const float> values);

}  // namespace checkpoint::inference
