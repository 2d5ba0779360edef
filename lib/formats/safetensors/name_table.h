// An open-addressing hash table from a tensor name to its number. Planning looks up each of a large
// release's 296,475 names three times, and std::unordered_map spent a third of that time on cache
// misses between its nodes.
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
    std::string_view name;  // data() is null while the slot is free
    std::uint32_t hash = 0;
    std::uint32_t number = 0;
  };

  // The index of the slot that holds `name`, or else of the free slot where it belongs.
  [[nodiscard]] std::size_t slot_of(std::string_view name, std::uint32_t hash) const;

  std::vector<Slot> slots_ = std::vector<Slot>(16);  // a power of two, never more than 3/4 full
  std::size_t used_ = 0;
};

}  // namespace checkpoint
