// From a name to its number. Planning looks up each of a release's 296,475 names three times, and
// std::unordered_map spent a third of that time missing the cache from node to node.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace checkpoint {

class NameTable {
 public:
  [[nodiscard]] std::optional<std::uint32_t> find(std::string_view name) const;
  // `name` must be new, and outlive the table.
  void add(std::string_view name, std::uint32_t number);

 private:
  struct Slot {
    std::string_view name;  // without data while the slot is free
    std::uint32_t hash = 0;
    std::uint32_t number = 0;
  };

  // The slot that has `name`, or else the free one where it belongs.
  [[nodiscard]] std::size_t place_of(std::string_view name, std::uint32_t hash) const;

  std::vector<Slot> slots_ = std::vector<Slot>(16);  // a power of two, never more than 3/4 full
  std::size_t used_ = 0;
};

}  // namespace checkpoint
