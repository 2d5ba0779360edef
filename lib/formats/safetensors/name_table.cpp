#include "formats/safetensors/name_table.h"

#include <utility>

namespace checkpoint {
namespace {

std::uint32_t hash_of(std::string_view name) {
  return static_cast<std::uint32_t>(std::hash<std::string_view>()(name));
}

}  // namespace

std::size_t NameTable::slot_of(std::string_view name, std::uint32_t hash) const {
  for (std::size_t place = hash;; ++place) {
    place &= slots_.size() - 1;
    const Slot& slot = slots_[place];
    if (slot.name.data() == nullptr || (slot.hash == hash && slot.name == name)) return place;
  }
}

std::optional<std::uint32_t> NameTable::find(std::string_view name) const {
  const Slot& slot = slots_[slot_of(name, hash_of(name))];
  return slot.name.data() == nullptr ? std::nullopt : std::optional(slot.number);
}

void NameTable::add(std::string_view name, std::uint32_t number) {
  if (4 * ++used_ > 3 * slots_.size()) {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.name.data() != nullptr) slots_[slot_of(slot.name, slot.hash)] = slot;
    }
  }
  const std::uint32_t hash = hash_of(name);
  slots_[slot_of(name, hash)] = {name, hash, number};
}

}  // namespace checkpoint
