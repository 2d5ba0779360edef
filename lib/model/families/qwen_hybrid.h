// What Qwen3.5 and its successors share: gated delta nets between full-attention layers, and
// routed experts beside a shared one.
#pragma once

#include <string>
#include <vector>

#include "model/schema/builder.h"

namespace checkpoint {

// For each layer, whether it is a delta net rather than attention.
std::vector<bool> read_linear_layers(const Json& text, std::uint64_t layers);

struct DeltaNetShape {
  std::uint64_t key_heads = 0;
  std::uint64_t value_heads = 0;
  std::uint64_t key_width = 0;  // of a head
  std::uint64_t value_width = 0;
  std::uint64_t kernel = 0;

  [[nodiscard]] std::uint64_t values() const { return value_heads * value_width; }
  [[nodiscard]] std::uint64_t channels() const { return 2 * key_heads * key_width + values(); }
};

DeltaNetShape read_delta_net_shape(const Json& text);

void add_delta_net(SchemaBuilder& builder, const std::string& module);
void add_experts_with_shared(SchemaBuilder& builder, const std::string& module);

}  // namespace checkpoint
