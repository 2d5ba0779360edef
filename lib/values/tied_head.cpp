#include "values/tied_head.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/floats.h"
#include "model/config.h"
#include "pipeline/workers.h"

namespace checkpoint {
namespace {

constexpr std::uint64_t kChunkValues = 1 << 20;

// Returns the index of the first value that differs once both are rounded to BF16, as the engine
// rounds them. So a head saved as F32 beside its BF16 embedding is still a copy.
std::optional<std::uint64_t> first_difference(const TensorMap& map, const MappedTensor& head,
                                              const MappedTensor& embedding,
                                              const Context& context) {
  const std::uint64_t total = element_count(*head.shape);
  for (std::uint64_t first = 0; first < total; first += kChunkValues) {
    check_stop(context);
    const std::uint64_t count = std::min(kChunkValues, total - first);
    const auto read_chunk = [&](const MappedTensor& tensor) {
      return map.read(tensor, first * byte_width(tensor.type), count * byte_width(tensor.type));
    };
    const std::string of_head = read_chunk(head);
    const std::string of_embedding = read_chunk(embedding);
    if (head.type == embedding.type && of_head == of_embedding) continue;
    std::vector<float> left(count);
    std::vector<float> right(count);
    widen(head.type, bytes_of(of_head), left);
    widen(embedding.type, bytes_of(of_embedding), right);
    const auto differing = std::ranges::mismatch(left, right, {}, to_bf16, to_bf16).in1;
    if (differing != left.end())
      return first + static_cast<std::uint64_t>(differing - left.begin());
  }
  return std::nullopt;
}

}  // namespace

void check_tied_head(const TensorMap& map, std::string_view head, std::string_view embedding,
                     const Fix& fix, const Context& context, Report& report) {
  const MappedTensor* left = map.find(head);
  const MappedTensor* right = map.find(embedding);
  if (left == nullptr || right == nullptr || *left->shape != *right->shape ||
      !kFloats.contains(left->type) || !kFloats.contains(right->type))
    return;
  const std::optional<std::uint64_t> index = first_difference(map, *left, *right, context);
  if (!index) return;
  add(report, code::kValuesUntiedHead,
      {.message = fmt::format("{} under {} differs from {}, first in {}, but tie_word_embeddings "
                              "says that they are one matrix",
                              head, map.folder(), embedding,
                              left->describe_position(*index * byte_width(left->type))),
       .details = {"If the head was trained apart, FreeToken would ignore it and serve another "
                   "model."},
       .files = {std::string(kConfigName)},
       .fix = fix});
}

}  // namespace checkpoint
