#include "inference/workbench.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace checkpoint::inference {
namespace {

[[noreturn]] void fail_at(const std::string& place, const std::string& cause,
                          std::vector<std::string> files) {
  fail(
      code::kSmokeNotFinite,
      {.message = fmt::format("the first NaN or infinity appears in {}, {}", place, cause),
       .details = {"If the checksums hold, the values were already wrong in the download."},
       .files = std::move(files),
       .fix = "check the download with ft-verify, and convert it again or choose another release"});
}

}  // namespace

bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

Workbench::Workbench(const ModelSettings& settings, const WeightStore& store,
                     kernels::Backend& backend, std::size_t capacity)
    : settings_(settings),
      store_(store),
      backend_(backend),
      capacity_(capacity),
      first_fault_(backend.allocate(sizeof(std::uint32_t))) {}

void Workbench::fail_not_finite(const std::string& weight, std::vector<std::string> files) const {
  fail_at(place_, "in " + weight, std::move(files));
}

Grid Workbench::load(const std::string& name, std::size_t count) {
  const std::vector<float> values = store_.floats(name, count);
  if (!all_finite(values)) fail_not_finite(name, {store_.file_at(store_.find(name).offset)});
  float* data = reserve(1, count).data;
  backend_.upload(std::as_bytes(std::span(values)), data);
  return {data};
}

Grid Workbench::reserve(std::size_t tokens, std::size_t width) {
  reserved_.push_back(backend_.allocate(tokens * width * sizeof(float)));
  return {reinterpret_cast<float*>(reserved_.back().get()), width};
}

Grid Workbench::reserve_state(std::size_t tokens, std::size_t width) {
  const Grid state = reserve(tokens, width);
  states_.emplace_back(state.data, tokens * width);
  return state;
}

void Workbench::clear_state() {
  std::vector<std::byte> zeros;
  for (const std::span<float> state : states_) {
    zeros.resize(state.size_bytes());
    backend_.upload(zeros, state.data());
  }
}

std::byte* Workbench::take(std::size_t bytes) {
  if (taken_ == scratch_.size()) scratch_.push_back({backend_.allocate(bytes), bytes});
  Buffer& buffer = scratch_[taken_++];
  if (buffer.bytes < bytes) buffer = {backend_.allocate(bytes), bytes};
  return buffer.memory.get();
}

Grid Workbench::scratch(std::size_t tokens, std::size_t width) {
  return {reinterpret_cast<float*>(take(tokens * width * sizeof(float))), width};
}

Grid Workbench::upload(std::span<const float> values, std::size_t width) {
  const Grid grid = scratch(values.size() / width, width);
  backend_.upload(std::as_bytes(values), grid.data);
  return grid;
}

const kernels::Assignment* Workbench::upload(std::span<const kernels::Assignment> assignments) {
  std::byte* memory = take(assignments.size_bytes());
  backend_.upload(std::as_bytes(assignments), memory);
  return reinterpret_cast<const kernels::Assignment*>(memory);
}

void Workbench::check_watch() {
  std::uint32_t fault = 0;
  backend_.download(first_fault_.get(), std::as_writable_bytes(std::span(&fault, 1)));
  if (fault != 0) {
    const Watched& first = watched_.at(fault - 1);
    fail_at(first.place, "in the product with " + first.weight, {store_.file_at(first.offset)});
  }
  watched_.clear();
}

std::vector<float> Workbench::download(Grid values, std::size_t count) {
  check_watch();
  std::vector<float> copy(count);
  backend_.download(values.data, std::as_writable_bytes(std::span(copy)));
  return copy;
}

// Whatever is computed reaches a product before long, so only those are watched.
Grid Workbench::multiply(const Weight& weight, std::size_t tokens, Grid in) {
  const Grid out = scratch(tokens, weight.matrix.rows);
  backend_.multiply(weight.matrix, tokens, in, out);
  watched_.push_back({place_, weight.name, weight.matrix.codes_at});
  run(kernels::Watch{{tokens, 1, weight.matrix.rows},
                     out,
                     reinterpret_cast<std::uint32_t*>(first_fault_.get()),
                     static_cast<std::uint32_t>(watched_.size())});
  return out;
}

void Workbench::normalize(Dims dims, Grid in, Grid weight, Grid out) {
  run(kernels::Normalize{dims, in, out, weight, settings_.norm_base, settings_.epsilon});
}

}  // namespace checkpoint::inference
