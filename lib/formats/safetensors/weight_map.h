// model.safetensors.index.json: which file holds each tensor.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace checkpoint {

inline constexpr std::string_view kWeightMapName = "model.safetensors.index.json";

using WeightMapVisitor = std::function<void(std::string_view tensor, std::string_view file)>;

// Takes ownership of `text` so that it can free it early, since an index can be very large. `path`
// is for messages.
void parse_weight_map(std::string text, const std::string& path, const WeightMapVisitor& visit);

}  // namespace checkpoint
