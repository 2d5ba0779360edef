#include "inference/workspace.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace checkpoint::inference {
namespace {

[[noreturn]] void fail_not_finite_in(const std::string& location, const std::string& cause,
                                     std::vector<std::string> files) {
  fail(
      code::kSmokeNotFinite,
      {.message = fmt::format("the first NaN or infinity appears in {}, {}", location, cause),
       .details = {"If the checksums hold, the values were already wrong in the download."},
       .files = std::move(files),
       .fix = "check the download with ft-verify, and convert it again or choose another release"});
}

}  // namespace

bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

Workspace::Workspace(const WeightStore& store, kernels::Backend& backend, std::size_t capacity)
    : store_(store),
      backend_(backend),
      capacity_(capacity),
      first_bad_product_(backend.allocate(sizeof(std::uint32_t))) {}

void Workspace::fail_not_finite(const std::string& weight, std::vector<std::string> files) const {
  fail_not_finite_in(location_, "in " + weight, std::move(files));
}

std::vector<float> Workspace::read(const Parameter& parameter) const {
  std::vector<float> values = store_.floats(parameter);
  if (!all_finite(values)) fail_not_finite(parameter.name, {store_.file_of(parameter.name)});
  return values;
}

std::vector<float> Workspace::read_row(const std::string& tensor, std::uint64_t number) const {
  std::vector<float> values = store_.row(tensor, number);
  if (!all_finite(values))
    fail_not_finite(fmt::format("row {} of {}", number, tensor), {store_.file_of(tensor)});
  return values;
}

Grid Workspace::load(const Parameter& parameter) {
  const std::vector<float> values = read(parameter);
  float* data = reserve(1, values.size()).data;
  backend_.upload(std::as_bytes(std::span(values)), data);
  return {data};
}

LoadedNorm Workspace::load(const RmsNorm& norm) {
  return {norm.weight.name.empty() ? Grid() : load(norm.weight), norm.weight_offset, norm.epsilon};
}

LoadedNorm Workspace::load_grouped(const RmsNorm& norm, std::size_t group_width) {
  LoadedNorm loaded = load(norm);
  loaded.weight = loaded.weight.grouped(group_width);
  return loaded;
}

LoadedLinear Workspace::load(const Linear& linear) {
  LoadedLinear loaded{store_.matrix(linear)};
  prefetcher_.expect_later(loaded.weight.matrix);
  // Loading a model that stays in memory is not counted in its speed. A larger one is read while it
  // runs, which overlaps the two.
  if (fits_backend_) backend_.multiply(loaded.weight.matrix, 0, {}, {});
  if (linear.bias == Bias::kPresent) {
    loaded.bias = load(Parameter{linear.bias_name(), {linear.rows()}});
  }
  return loaded;
}

Grid Workspace::reserve(std::size_t tokens, std::size_t width) {
  reserved_.push_back(backend_.allocate(tokens * width * sizeof(float)));
  return {reinterpret_cast<float*>(reserved_.back().get()), width};
}

std::byte* Workspace::take_scratch(std::size_t bytes) {
  if (scratch_in_use_ == scratch_.size()) scratch_.push_back({backend_.allocate(bytes), bytes});
  Buffer& buffer = scratch_[scratch_in_use_++];
  if (buffer.bytes < bytes) buffer = {backend_.allocate(bytes), bytes};
  return buffer.memory.get();
}

Grid Workspace::scratch(std::size_t tokens, std::size_t width) {
  return {reinterpret_cast<float*>(take_scratch(tokens * width * sizeof(float))), width};
}

Grid Workspace::upload(std::span<const float> values, std::size_t width) {
  const Grid grid = scratch(values.size() / width, width);
  backend_.upload(std::as_bytes(values), grid.data);
  return grid;
}

const kernels::Assignment* Workspace::upload(std::span<const kernels::Assignment> assignments) {
  std::byte* memory = take_scratch(assignments.size_bytes());
  backend_.upload(std::as_bytes(assignments), memory);
  return reinterpret_cast<const kernels::Assignment*>(memory);
}

void Workspace::require_finite() {
  std::uint32_t fault = 0;
  backend_.download(first_bad_product_.get(), std::as_writable_bytes(std::span(&fault, 1)));
  if (fault != 0) {
    const ProductOrigin& first = unchecked_products_.at(fault - 1);
    fail_not_finite_in(first.location, "in the product with " + first.weight,
                       {store_.file_at(first.offset)});
  }
  unchecked_products_.clear();
}

std::vector<float> Workspace::download(Grid values, std::size_t count) {
  require_finite();
  std::vector<float> copy(count);
  backend_.download(values.data, std::as_writable_bytes(std::span(copy)));
  return copy;
}

// Only matrix products are checked for NaN and infinity. A bad value from any other operation soon
// becomes the input of a product, and shows there.
void Workspace::multiply(const Weight& weight, std::size_t tokens, Grid in, Grid out) {
  prefetcher_.reached(weight.matrix);
  backend_.multiply(weight.matrix, tokens, in, out);
  unchecked_products_.push_back({location_, weight.name, weight.matrix.codes_at});
  run(kernels::CheckFinite{{tokens, 1, weight.matrix.rows},
                           out,
                           reinterpret_cast<std::uint32_t*>(first_bad_product_.get()),
                           static_cast<std::uint32_t>(unchecked_products_.size())});
}

void Workspace::apply_to_groups(std::span<const Weight> weights, std::size_t tokens, Grid in,
                                Grid out) {
  for (std::size_t group = 0; group < weights.size(); ++group) {
    multiply(weights[group], tokens, in.from_value(group * in.group_stride),
             out.from_value(group * out.group_stride));
  }
}

Grid Workspace::apply(const LoadedLinear& linear, std::size_t tokens, Grid in) {
  const Grid out = scratch(tokens, linear.weight.matrix.rows);
  multiply(linear.weight, tokens, in, out);
  if (linear.bias.data != nullptr) add({tokens, 1, linear.weight.matrix.rows}, linear.bias, out);
  return out;
}

void Workspace::normalize(const LoadedNorm& norm, Dims dims, Grid in, Grid out) {
  run(kernels::Normalize{dims, in, out, norm.weight, norm.weight_offset, norm.epsilon});
}

Grid Workspace::normalized(const LoadedNorm& norm, Dims dims, Grid in) {
  const Grid out = scratch(dims.tokens, dims.groups * dims.width).grouped(dims.width);
  normalize(norm, dims, in, out);
  return out;
}

void Workspace::apply_gate(Dims dims, Grid values, Gate activation, Grid gates,
                           kernels::GateScope scope) {
  run(kernels::ScaleAndGate{dims, values, values, kernels::Write::kAssign, 1, activation, gates, 1,
                            scope});
}

}  // namespace checkpoint::inference
