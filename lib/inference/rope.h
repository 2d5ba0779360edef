// The angles by which attention turns queries and keys, with the scalings for long contexts.
#pragma once

#include <span>
#include <vector>

#include "base/json.h"

namespace checkpoint::inference {

class Rope {
 public:
  Rope() = default;
  // `width` is how many values of a head are turned; `usual_context` is the config class's
  // max_position_embeddings. Throws unsupported.model for a scaling that we lack.
  Rope(const Json& text, std::size_t width, double usual_context);

  [[nodiscard]] std::size_t width() const { return width_; }
  // For `count` positions from `first` in steps of `step`: cosines, then sines, of each.
  // `length` is that of the sequence so far, on which only the dynamic scaling depends.
  [[nodiscard]] std::vector<float> angles(std::size_t first, std::size_t count, std::size_t step,
                                          std::size_t length) const;

 private:
  [[nodiscard]] std::vector<double> plain_frequencies(double base) const;
  void scale_as_llama3(const Json& settings, double trained_context);
  void scale_as_yarn(const Json& settings, double trained_context);

  std::size_t width_ = 0;
  double base_ = 0;
  double context_ = 0;
  double dynamic_factor_ = 0;  // 0 for the other scalings
  double amplitude_ = 1;
  std::vector<double> frequencies_;
};

// A setting from rope_scaling or rope_parameters, or else from the config's top level.
Json rope_setting(const Json& text, std::string_view key);

}  // namespace checkpoint::inference
