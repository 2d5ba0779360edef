// What every block of the model works with: the back end, its memory, and a watch for NaN.
#pragma once

#include <string>
#include <vector>

#include "inference/settings.h"
#include "inference/weight_store.h"
#include "kernels/backend.h"

namespace checkpoint::inference {

using kernels::Dims;
using kernels::Gate;
using kernels::Grid;

// The tokens that go through the model together.
struct Step {
  std::size_t start = 0;  // the first one's position
  std::size_t tokens = 0;
  std::size_t length = 0;  // of the sequence, once the current input is all through
  Grid angles;
};

class Workbench {
 public:
  // A sequence may have up to `capacity` tokens.
  Workbench(const ModelSettings& settings, const WeightStore& store, kernels::Backend& backend,
            std::size_t capacity);

  [[nodiscard]] const ModelSettings& settings() const { return settings_; }
  [[nodiscard]] const WeightStore& store() const { return store_; }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

  // A small weight, as the same floats for every token. Throws smoke.not_finite.
  Grid load(const std::string& name, std::size_t count);
  // Memory that lasts as long as the workbench.
  Grid reserve(std::size_t tokens, std::size_t width);
  // The same, zeroed again for each sequence.
  Grid reserve_state(std::size_t tokens, std::size_t width);
  void clear_state();

  // Gives back, when it ends, the scratch memory taken during its life.
  class Scope {
   public:
    explicit Scope(Workbench& bench) : bench_(bench), taken_(bench.taken_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { bench_.taken_ = taken_; }

   private:
    Workbench& bench_;
    std::size_t taken_;
  };

  Grid scratch(std::size_t tokens, std::size_t width);
  Grid upload(std::span<const float> values, std::size_t width);
  const kernels::Assignment* upload(std::span<const kernels::Assignment> assignments);
  // Both throw smoke.not_finite if anything computed so far was NaN or infinite.
  void check_watch();
  std::vector<float> download(Grid values, std::size_t count);

  void run(const kernels::Operation& operation) { backend_.run(operation); }
  Grid multiply(const Weight& weight, std::size_t tokens, Grid in);
  void copy(Dims dims, Grid in, Grid out) { run(kernels::Blend{dims, in, out}); }
  void add(Dims dims, Grid in, Grid out) { run(kernels::Blend{dims, in, out, true}); }
  // The model's usual norm.
  void normalize(Dims dims, Grid in, Grid weight, Grid out);

  // Where the work is, for messages: "layer 3".
  void enter(std::string place) { place_ = std::move(place); }
  [[noreturn]] void fail_not_finite(const std::string& weight,
                                    std::vector<std::string> files) const;

 private:
  struct Buffer {
    kernels::Memory memory;
    std::size_t bytes = 0;
  };
  struct Watched {
    std::string place;
    std::string weight;
    std::uint64_t offset = 0;
  };

  std::byte* take(std::size_t bytes);

  const ModelSettings& settings_;
  const WeightStore& store_;
  kernels::Backend& backend_;
  std::size_t capacity_;
  std::vector<kernels::Memory> reserved_;
  std::vector<std::span<float>> states_;
  std::vector<Buffer> scratch_;  // a stack, of which `taken_` are in use
  std::size_t taken_ = 0;
  std::string place_;
  std::vector<Watched> watched_;  // the products since the last check
  kernels::Memory first_fault_;   // 0, or which of them it was, from 1
};

bool all_finite(std::span<const float> values);

}  // namespace checkpoint::inference
