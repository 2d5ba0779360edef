// Large operands that several blocks each need whole, as when a matrix of 25 MB is transposed.
//
// Read for each block anew, such a matrix would cross the bus seven times and be in memory once for
// each thread. Here the threads that want it read a slab each, and then share the one copy.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "pipeline/range_reader.h"

namespace checkpoint {

class SharedOperands {
 public:
  // Neighbouring blocks are made at about the same time, so a few matrices are enough.
  static constexpr std::uint64_t kBudgetBytes = std::uint64_t{80} << 20;

  explicit SharedOperands(std::uint64_t slab_bytes, std::uint64_t budget_bytes = kBudgetBytes)
      : slab_bytes_(slab_bytes), budget_bytes_(budget_bytes) {}

  // The oldest operands make room. That waits while they are in use, so `work` must not ask for
  // another. The budget grows to hold one that is larger.
  void use(const OperandRange& range, RangeReader& reader, const std::function<void(Bytes)>& work);

 private:
  enum class Slab { kUnread, kBeingRead, kRead };

  struct Entry {
    OperandRange range;
    std::uint64_t place = 0;  // in the ring
    std::uint64_t bytes = 0;  // from the start of its first page, so that it can be read in place
    std::vector<Slab> slabs;
    std::size_t users = 0;
  };

  using Lock = std::unique_lock<std::mutex>;

  Entry* find_or_admit(const OperandRange& range);
  void read_slab(const Entry& entry, std::size_t slab, RangeReader& reader) const;
  void fill(Entry& entry, RangeReader& reader, Lock& lock);

  std::uint64_t slab_bytes_;
  std::uint64_t budget_bytes_;
  std::mutex mutex_;
  std::condition_variable changed_;
  // One buffer for all: the allocator would keep what each thread frees, at twice the budget.
  std::optional<AlignedBuffer> ring_;
  std::uint64_t next_place_ = 0;
  std::list<Entry> entries_;
};

}  // namespace checkpoint
